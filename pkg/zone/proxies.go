package zone

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/httpapi"
	"github.com/kds-mesh/kds/pkg/internal/insight"
	"github.com/kds-mesh/kds/pkg/internal/xds"
	"github.com/kds-mesh/kds/store"
)

// Proxies implements httpapi.Role. It lists each connection, and each of the zone's own proxies that has none.
func (z *zone) Proxies(mesh string) []rest.Proxy {
	var proxies []rest.Proxy
	connected := map[api.Key]bool{}
	for _, status := range z.proxies.Proxies() {
		if mesh == "" || status.Key.Mesh == mesh {
			connected[status.Key], proxies = true, append(proxies, z.describe(status))
		}
	}
	for _, stored := range insight.ListProxies(z.Store.Snapshot(), mesh) {
		if !connected[stored.Key] && stored.Source.Peer == "" {
			proxies = append(proxies, z.offline(stored))
		}
	}
	slices.SortStableFunc(proxies, func(a, b rest.Proxy) int { return cmp.Or(cmp.Compare(a.Mesh, b.Mesh), cmp.Compare(a.Name, b.Name)) })
	return proxies
}

// AwaitProxy implements httpapi.Role.
func (z *zone) AwaitProxy(ctx context.Context, key api.Key, revision api.Revision) (rest.Proxy, error) {
	if status, connected := z.proxies.AwaitProxy(ctx, key, revision); connected {
		return z.describe(status), nil
	}
	if stored := z.Store.Snapshot().Get(key); stored != nil && stored.Source.Peer == "" {
		return z.offline(stored), nil
	}
	return rest.Proxy{}, nil
}

func (z *zone) offline(stored *api.Resource) rest.Proxy {
	proxy := insight.Proxy(z.Store, stored)
	proxy.State = rest.Offline
	return proxy
}

func (z *zone) describe(status xds.ProxyStatus) rest.Proxy {
	proxy := rest.Proxy{
		Type: status.Key.Type, Mesh: status.Key.Mesh, Name: status.Key.Name, Zone: z.name, State: rest.Pending,
		Since: status.Since, Envoy: status.EnvoyVersion, Transport: status.Transport, Problems: status.Problems,
	}
	if dataplane := z.Store.Snapshot().Get(status.Key); dataplane != nil {
		proxy.Services = insight.Proxy(z.Store, dataplane).Services
	}
	switch {
	case status.BuildError != "":
		proxy.State, proxy.Rejection = rest.Rejected, "no configuration can be built: "+status.BuildError
	case status.Rejection != "":
		proxy.State, proxy.Rejection = rest.Rejected, status.RejectedType+": "+status.Rejection
	case status.Live:
		proxy.State = rest.Synced
	}
	return proxy
}

// ProxiesBehind implements httpapi.Role.
func (z *zone) ProxiesBehind(ctx context.Context, revision api.Revision) ([]rest.Proxy, error) {
	revision, missing := z.watermark.Derive(ctx, revision)
	behind, err := z.proxies.WaitLive(ctx, revision)
	if err != nil && len(behind)+len(missing) == 0 {
		// An empty list would say that the revision is live.
		return nil, errors.New("the zone has not yet worked out whom the revision concerns; ask again")
	}
	var proxies []rest.Proxy
	for _, status := range behind {
		proxies = append(proxies, z.describe(status))
	}
	for _, laggard := range missing {
		proxies = append(proxies, laggard.Proxy())
	}
	return proxies, nil
}

// Tracker implements httpapi.Role.
func (z *zone) Tracker() httpapi.Tracker { return z.watermark }

// CurrentInsight implements httpapi.Role.
func (z *zone) CurrentInsight(stored *api.Resource) *api.Resource { return stored }

// recordConnection writes an insight only when a proxy comes or goes, so that a
// change of configuration sends the global nothing per proxy.
func (z *zone) recordConnection(ctx context.Context, instance string, status xds.ProxyStatus) {
	_, err := z.Store.Status().Update(ctx, func(tx store.Tx) error {
		proxy, key := z.Store.Snapshot().Get(status.Key), insight.KeyOf(status.Key)
		if proxy == nil || proxy.Source.Peer != "" {
			return nil
		}
		earlier := insight.Subscriptions(tx.Get(key))
		_, err := tx.Put(&api.Resource{Key: key, Labels: proxy.Labels, Spec: insight.Spec(proxy.Type, insight.With(earlier, subscriptionOf(instance, status, earlier)))})
		return err
	})
	if err := errors.Join(err, insight.NoteConnected(context.Background(), z.Store, status.Key)); err != nil {
		z.Logger.Error("cannot record a proxy's connection", "proxy", status.Key.Name, "error", err)
	}
}

func subscriptionOf(instance string, status xds.ProxyStatus, earlier []*meshpb.Subscription) *meshpb.Subscription {
	now := timestamppb.New(status.Since)
	subscription := &meshpb.Subscription{
		Id: status.StreamID, ControlPlaneInstanceId: instance, ConnectTime: now,
		Status:  &meshpb.Subscription_Status{LastUpdateTime: now, Total: &meshpb.Subscription_Counts{}},
		Version: &meshpb.Subscription_Version{KumaDp: &meshpb.Subscription_Sidecar{}, Envoy: &meshpb.Subscription_Envoy{Version: status.EnvoyVersion}},
	}
	if !status.Connected {
		subscription.DisconnectTime = now
	}
	if i := slices.IndexFunc(earlier, func(s *meshpb.Subscription) bool { return s.GetId() == status.StreamID }); i >= 0 {
		subscription.ConnectTime = earlier[i].GetConnectTime()
	}
	return subscription
}

func (z *zone) forgetProxy(ctx context.Context, key api.Key) {
	if _, isProxy := api.ProxyKindOf(key.Type); !isProxy {
		return
	}
	if _, err := z.Store.Status().Update(ctx, func(tx store.Tx) error { tx.Delete(insight.KeyOf(key)); return nil }); err != nil {
		z.Logger.Error("cannot drop the insight of a deleted proxy", "proxy", key.Name, "error", err)
	}
}
