package global

import (
	"context"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/pkg/internal/insight"
	"github.com/kds-mesh/kds/pkg/internal/replicas"
	"github.com/kds-mesh/kds/store"
)

// mendDelay lets a zone that moves arrive, and the replicas' own records of that meet.
const mendDelay = time.Second

// mendInsights keeps the ZoneInsights true to the links. A replica that is killed leaves its
// subscriptions open, and of two that record a zone's move at once, only one is heard.
func (g *global) mendInsights(ctx context.Context) error {
	for g.Replicas != nil && ctx.Err() == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(mendDelay):
		}
		changed, written := g.links.Changed(), g.Store.Status().Snapshot().Next()
		if _, err := g.Store.Status().Update(ctx, g.mendInsightsIn); err != nil && ctx.Err() == nil {
			g.Logger.Error("cannot bring the zones' insights up to date", "error", err)
		}
		loop.Wake(g.departures)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-written:
		}
	}
	return nil
}

func (g *global) mendInsightsIn(tx store.Tx) error {
	state := g.Store.Snapshot()
	for stored := range tx.List(api.ZoneInsightType, "") {
		if state.Get(zoneKey(stored.Name)) == nil {
			tx.Delete(stored.Key)
			continue
		}
		mended := insight.Disconnected(stored, time.Now())
		if status, _ := g.links.Zone(stored.Name); status.Connected {
			link, spec := replicas.Holder(state, stored.Name), mended.Spec.(*systempb.ZoneInsight)
			isCurrent := func(s *systempb.Subscription) bool { return s.GetId() == link }
			open := g.subscription(link, status)
			if i := slices.IndexFunc(spec.GetSubscriptions(), isCurrent); i >= 0 {
				open = spec.GetSubscriptions()[i]
				open.DisconnectTime = nil
			}
			spec.Subscriptions = insight.With(slices.DeleteFunc(spec.GetSubscriptions(), isCurrent), open)
		}
		if _, err := tx.Put(mended); err != nil {
			return err
		}
	}
	return nil
}
