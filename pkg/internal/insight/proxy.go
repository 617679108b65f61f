package insight

import (
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/store"
)

// KeyOf returns the key of a proxy's insight.
func KeyOf(proxy api.Key) api.Key {
	kind, _ := api.ProxyKindOf(proxy.Type)
	return api.Key{Type: kind.Insight, Mesh: proxy.Mesh, Name: proxy.Name}
}

// Subscriptions returns the connections in a proxy's insight, which may be nil.
func Subscriptions(stored *api.Resource) []*meshpb.Subscription {
	if stored == nil {
		return nil
	}
	return stored.Spec.(interface{ GetSubscriptions() []*meshpb.Subscription }).GetSubscriptions()
}

// Spec returns the insight of a type of proxy that has these connections.
func Spec(proxy api.Type, subscriptions []*meshpb.Subscription) api.Spec {
	switch proxy {
	case api.ZoneIngressType:
		return &meshpb.ZoneIngressInsight{Subscriptions: subscriptions}
	case api.ZoneEgressType:
		return &meshpb.ZoneEgressInsight{Subscriptions: subscriptions}
	default:
		return &meshpb.DataplaneInsight{Subscriptions: subscriptions}
	}
}

// ListProxies returns the Dataplanes of a mesh or, if that is empty, the proxies of every kind.
func ListProxies(state store.Reader, mesh string) []*api.Resource {
	var proxies []*api.Resource
	for _, kind := range api.ProxyKinds() {
		if mesh == "" || kind.Type == api.DataplaneType {
			proxies = slices.AppendSeq(proxies, state.List(kind.Type, mesh))
		}
	}
	return proxies
}

// Proxy describes a proxy by its insight alone, as online or offline.
func Proxy(s store.Store, stored *api.Resource) rest.Proxy {
	proxy := rest.Proxy{Type: stored.Type, Mesh: stored.Mesh, Name: stored.WrittenName(), Zone: stored.Zone(), State: rest.Offline}
	if dataplane, ok := stored.Spec.(*meshpb.Dataplane); ok {
		for _, tags := range dataplane.TagSets() {
			if service := tags[meshpb.ServiceTag]; service != "" && !slices.Contains(proxy.Services, service) {
				proxy.Services = append(proxy.Services, service)
			}
		}
	}
	for _, subscription := range Subscriptions(s.Status().Snapshot().Get(KeyOf(stored.Key))) {
		if subscription.GetDisconnectTime() == nil {
			proxy.State, proxy.Since = rest.Online, subscription.GetConnectTime().AsTime()
		} else if proxy.State != rest.Online {
			proxy.Since = subscription.GetDisconnectTime().AsTime()
		}
		proxy.Envoy = subscription.GetVersion().GetEnvoy().GetVersion()
	}
	return proxy
}
