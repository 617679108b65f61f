package global

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/internal/peerrecord"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/insight"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/store"
)

func zoneKey(name string) api.Key    { return api.Key{Type: api.ZoneType, Name: name} }
func insightKey(name string) api.Key { return api.Key{Type: api.ZoneInsightType, Name: name} }

func (g *global) isConnected(zone string) bool {
	status, _ := g.links.Zone(zone)
	return status.Connected
}

func subscriptionsOf(state store.Reader, zone string) []*systempb.Subscription {
	if stored := state.Get(insightKey(zone)); stored != nil {
		return stored.Spec.(*systempb.ZoneInsight).GetSubscriptions()
	}
	return nil
}

func (g *global) registerZone(ctx context.Context, link string, status mux.Status) error {
	_, err := g.Store.Update(ctx, func(tx store.Tx) error {
		if tx.Get(zoneKey(status.Peer)) != nil {
			return nil
		}
		_, err := tx.Put(&api.Resource{Key: zoneKey(status.Peer), Spec: &systempb.Zone{Enabled: wrapperspb.Bool(true)}})
		return err
	})
	if err == nil && !slices.Contains(status.Features, features.Batches) {
		err = g.writer.AddSigningKey(ctx, api.DefaultMesh)
	}
	if err != nil {
		return err
	}
	return g.recordSubscription(ctx, link, status)
}

func (g *global) noteDeparture(link string, status mux.Status) {
	if err := g.recordSubscription(context.Background(), link, status); err != nil {
		g.Logger.Error("cannot record that a zone has disconnected", "zone", status.Peer, "error", err)
	}
	loop.Wake(g.departures)
}

func (g *global) recordSubscription(ctx context.Context, link string, status mux.Status) error {
	_, err := g.Store.Status().Update(ctx, func(tx store.Tx) error {
		if g.Store.Snapshot().Get(zoneKey(status.Peer)) == nil {
			return nil // deleted meanwhile
		}
		earlier := subscriptionsOf(tx, status.Peer)
		latest := g.subscription(link, status)
		if last := len(earlier) - 1; last >= 0 && earlier[last].GetId() == link {
			latest.ConnectTime = earlier[last].GetConnectTime()
		}
		_, err := tx.Put(&api.Resource{Key: insightKey(status.Peer), Spec: &systempb.ZoneInsight{Subscriptions: insight.With(earlier, latest)}})
		return err
	})
	return err
}

func (g *global) subscription(link string, status mux.Status) *systempb.Subscription {
	subscription := &systempb.Subscription{
		Id: link, GlobalInstanceId: g.InstanceID, ZoneInstanceId: status.Instance, ConnectTime: timestamppb.New(status.Since),
		Version: &systempb.Subscription_Version{KumaCp: &systempb.Subscription_Build{Version: status.Version, KumaCpGlobalCompatible: true}},
		Status: &systempb.Subscription_Status{LastUpdateTime: timestamppb.New(status.LastProgress), Total: &systempb.Subscription_Counts{
			ResponsesSent: status.Responses.Sent, ResponsesAcknowledged: status.Responses.Acknowledged, ResponsesRejected: status.Responses.Rejected,
		}},
	}
	if !status.Connected {
		subscription.DisconnectTime = timestamppb.New(status.Since)
	}
	return subscription
}

// CurrentInsight implements httpapi.Role. What a disconnected zone last said of
// its proxies no longer shows them as online.
func (g *global) CurrentInsight(stored *api.Resource) *api.Resource {
	if stored.Type != api.ZoneInsightType {
		if g.isConnected(stored.Zone()) {
			return stored
		}
		return insight.Disconnected(stored, g.offlineSince(stored.Zone()))
	}
	status, _ := g.links.Zone(stored.Name)
	subscriptions := stored.Spec.(*systempb.ZoneInsight).GetSubscriptions()
	if !status.Connected || len(subscriptions) == 0 {
		return stored
	}
	// The counters of an open link are not stored: they would cost a write per zone and change.
	spec := &systempb.ZoneInsight{Subscriptions: insight.With(subscriptions, g.subscription(subscriptions[len(subscriptions)-1].GetId(), status))}
	if !status.LastHealthCheck.IsZero() {
		spec.HealthCheck = &systempb.ZoneInsight_HealthCheck{Time: timestamppb.New(status.LastHealthCheck)}
	}
	current := *stored
	current.Spec = spec
	return &current
}

// offlineSince is zero for a zone that is connected, or never was.
func (g *global) offlineSince(zone string) time.Time {
	subscriptions := subscriptionsOf(g.Store.Status().Snapshot(), zone)
	if last := len(subscriptions) - 1; last >= 0 && subscriptions[last].GetDisconnectTime() != nil {
		return subscriptions[last].GetDisconnectTime().AsTime()
	}
	return time.Time{}
}

// forgetZone drops the status of a zone whose resources have been deleted.
func (g *global) forgetZone(ctx context.Context, key api.Key) {
	if key.Type != api.ZoneType {
		return
	}
	if err := g.links.Forget(ctx, key.Name); err != nil {
		g.Logger.Error("cannot drop the link of a deleted zone", "zone", key.Name, "error", err)
	}
	if _, err := g.Store.Status().Update(ctx, func(tx store.Tx) error {
		tx.Delete(insightKey(key.Name))
		peerrecord.Forget(tx, key.Name)
		return nil
	}); err != nil {
		g.Logger.Error("cannot drop the insights of a deleted zone", "zone", key.Name, "error", err)
	}
}

// expireZones deletes zones that stay offline. Time that the global itself was down does not count.
func (g *global) expireZones(ctx context.Context) error {
	started := time.Now()
	for g.config.ZoneExpiry > 0 && ctx.Err() == nil {
		var next time.Duration
		for zone := range g.Store.Snapshot().List(api.ZoneType, "") {
			since := g.offlineSince(zone.Name)
			if since.IsZero() || g.isConnected(zone.Name) {
				continue
			}
			left := g.config.ZoneExpiry - min(time.Since(since), time.Since(started))
			if left <= 0 && !g.expire(ctx, zone.Key) {
				left = time.Minute
			}
			if left > 0 && (next == 0 || left < next) {
				next = left
			}
		}
		var due <-chan time.Time
		if next > 0 {
			due = time.After(next)
		}
		select {
		case <-ctx.Done():
		case <-g.departures:
		case <-due:
		}
	}
	return nil
}

func (g *global) expire(ctx context.Context, zone api.Key) bool {
	revision, results, err := g.writer.Delete(ctx, zone, writes.Options{Note: history.Note{Author: "--zone-expiry"}})
	if err != nil {
		g.Logger.Error("cannot delete an expired zone", "zone", zone.Name, "error", err)
		return false
	}
	g.Logger.Warn("deleted a zone that stayed offline, and all that it sent", "zone", zone.Name, "resources", len(results)-1)
	g.Audit.RecordWrite(ctx, auth.Actor{Name: "--zone-expiry"}, zone.String(), string(writes.Deleted), revision)
	return true
}
