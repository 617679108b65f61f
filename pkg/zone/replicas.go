package zone

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/insight"
	"github.com/kds-mesh/kds/pkg/internal/presence"
	"github.com/kds-mesh/kds/pkg/internal/replicas"
)

// relaying is a zone that also answers for the proxies of its other replicas.
type relaying struct {
	*zone
}

// AdminOutput implements httpapi.Role.
func (r relaying) AdminOutput(ctx context.Context, query mux.AdminQuery) ([]byte, error) {
	if output, isRelayed, err := r.proxies.Relay(ctx, query); isRelayed {
		return output, err
	}
	return r.zone.AdminOutput(ctx, query)
}

// attending returns the task that says which proxies are present. The only process of a zone runs
// the controller that its server tells. A leader begins each term anew, as a zone does that has just started.
func (z *zone) attending(told *presence.Controller, anew func() *presence.Controller) replicas.Task {
	if z.Replicas == nil {
		return told.Run
	}
	return func(ctx context.Context) error {
		if err := z.closeInsights(ctx); err != nil {
			return err
		}
		present := anew()
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return present.Run(ctx) })
		group.Go(func() error { return z.proxies.Attend(ctx, present, z.recordConnection) })
		return group.Wait()
	}
}

func (z *zone) closeInsights(ctx context.Context) error {
	for _, kind := range api.ProxyKinds() {
		if err := insight.CloseAll(ctx, z.Store, kind.Insight, kind.Type); err != nil {
			return err
		}
	}
	return nil
}
