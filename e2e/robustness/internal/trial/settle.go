package trial

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/robustness/internal/history"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/loop"
)

// Settle records the end state: as soon as it has converged, or else when patience is over.
func (t *Trial) Settle(ctx context.Context, patience time.Duration) {
	for deadline := time.Now().Add(patience); ; loop.Rest(ctx, patience/200) {
		isLate := time.Now().After(deadline) || ctx.Err() != nil
		end := history.End{Troubles: t.troubles(ctx)}
		if len(end.Troubles) > 0 && !isLate {
			continue
		}
		for _, place := range t.fleet.Places() {
			if err := t.takeStock(ctx, place, &end); err != nil {
				end.Troubles = append(end.Troubles, err.Error())
			}
		}
		for _, site := range t.fleet.Sites {
			end.Answers = append(end.Answers, t.world.Ask(site))
		}
		if t.end(end); isLate || t.judge(history.Converges) == nil {
			return
		}
	}
}

// troubles returns what keeps the global from saying that its newest revision is live.
func (t *Trial) troubles(ctx context.Context) (troubles []string) {
	global := t.world.Client(history.Global)
	process, err := global.Process(ctx)
	if err != nil {
		return []string{err.Error()}
	}
	behind, err := global.ProxiesBehind(ctx, process.Revision, 0)
	if err != nil {
		return []string{err.Error()}
	}
	for _, one := range behind {
		if one.State != rest.Unknown || !t.lacks(one.Zone, features.Watermark) && !t.lacks(one.Zone, features.Batches) {
			troubles = append(troubles, fmt.Sprintf("revision %d is not live: %+v", process.Revision, one))
		}
	}
	links, err := global.Links(ctx)
	if err != nil {
		return []string{err.Error()}
	}
	for _, link := range links {
		if link.State != rest.Synced {
			troubles = append(troubles, fmt.Sprintf("the link of %s is %s. %s", link.Zone, link.State, link.Error))
		}
		// Without a cursor, many deletions at once look like a wipe, and need an operator.
		if link.State == rest.Held && t.lacks(link.Zone, features.Batches) {
			_ = global.Adopt(ctx, link.Zone) // the next look shows whether it worked
		}
	}
	return troubles
}

func (t *Trial) lacks(zone, feature string) bool {
	return slices.Contains(t.history.Lacks[zone], feature)
}

func (t *Trial) takeStock(ctx context.Context, place string, end *history.End) error {
	types := []api.Type{api.MeshType, api.DataplaneType, api.MeshServiceType, api.MeshHTTPRouteType, api.MeshTimeoutType, api.MeshTrafficPermissionType}
	if place == history.Global {
		types = append(types, api.ZoneType)
	}
	for _, typ := range types {
		listing, err := t.world.Client(place).List(ctx, typ, client.ListOptions{})
		if err != nil {
			return err
		}
		for _, r := range listing.Resources {
			if s, isOurs := sightingOf(place, r.Key, r.Labels); isOurs {
				spec, err := t.types.Get(typ).Marshal(&api.Resource{Key: api.Key{Type: typ}, Spec: r.Spec})
				if err != nil {
					return err
				}
				s.Spec = string(spec)
				end.Holdings = append(end.Holdings, s)
			}
		}
	}
	return nil
}
