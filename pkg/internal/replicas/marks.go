package replicas

import (
	"context"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/pkg/internal/progress"
)

// position is that of a progress.Mark.
type position struct {
	Read, Wrote api.Revision
}

// ShareProgress returns a task for the leader, who runs the controllers, and one for
// every replica, which moves its marks along with the leader's so that waits end there too.
func (g *Group) ShareProgress(marks progress.Controllers) (lead, follow Task) {
	if g == nil {
		return all(), all()
	}
	posts := &topic[[]position]{group: g, name: "progress"}
	var moved broadcast.Signal
	var sources []func() <-chan struct{}
	for _, mark := range marks {
		sources = append(sources, func() <-chan struct{} { _, _, next := mark.Position(); return next })
	}
	lead = all(forwarding(&moved, sources...), posts.publishing(moved.Next, func() *[]position {
		positions := make([]position, len(marks))
		for i, mark := range marks {
			positions[i].Read, positions[i].Wrote, _ = mark.Position()
		}
		return &positions
	}))
	return lead, func(ctx context.Context) error {
		for ctx.Err() == nil {
			changed := g.store.Changed()
			// A leader of another release may have other controllers. What holds for all of them holds for each.
			if posted := posts.ofLeader(); posted != nil && len(*posted.value) > 0 {
				overall := (*posted.value)[0]
				for _, p := range *posted.value {
					overall = position{min(overall.Read, p.Read), max(overall.Wrote, p.Wrote)}
				}
				for _, mark := range marks {
					mark.Advance(overall.Read, overall.Wrote)
				}
			}
			select {
			case <-ctx.Done():
			case <-changed:
			}
		}
		return nil
	}
}
