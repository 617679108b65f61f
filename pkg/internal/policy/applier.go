package policy

import (
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

//go:generate go run ../../../internal/gather appliers applier

// applier says where in a proxy's configuration one type of policy takes effect. The file
// of that type has a function that returns it, which go generate finds. Any hook may be nil.
// A hook gets its settings from outboundEntries or inboundEntries, which also note what
// the result depends on and which policy set each field.
type applier struct {
	typ api.Type
	// isLast puts it after the other types, which apply in the order of their names.
	isLast bool

	// inbound has its TLS and its handler, and application is the cluster behind it.
	inbound     func(*builder, *plain.Listener, *meshpb.Inbound)
	application func(*builder, *plain.Cluster, *meshpb.Inbound)

	// These three run once for all proxies of a class, so they see only entries under "to".
	// A route comes with the MeshHTTPRoute that it is from, or nil.
	cluster func(*builder, *plain.Cluster, service)
	route   func(*builder, *plain.Route, service, *api.Resource)
	tcp     func(*builder, *plain.TCPProxy, service)

	// outbound is for entries under "to" whose effect differs by proxy, and listener for the settings
	// of a whole proxy. Neither may change what the listener's TCP or HTTP points at, which is shared.
	outbound func(*builder, *plain.Listener, service)
	listener func(*builder, *plain.Listener)

	// proxy comes after all listeners.
	proxy func(*builder)
}

func orderedAppliers() []applier {
	first := slices.DeleteFunc(appliers(), func(a applier) bool { return a.isLast })
	return append(first, slices.DeleteFunc(appliers(), func(a applier) bool { return !a.isLast })...)
}

func (b *builder) applyToInbound(listener *plain.Listener, application *plain.Cluster, inbound *meshpb.Inbound) {
	for _, a := range b.appliers {
		if a.application != nil {
			a.application(b, application, inbound)
		}
		if a.inbound != nil {
			a.inbound(b, listener, inbound)
		}
		if a.listener != nil {
			a.listener(b, listener)
		}
	}
}

func (b *builder) applyToOutbound(listener *plain.Listener, c *call) {
	for _, a := range b.appliers {
		if a.outbound != nil && !slices.Contains(c.unconcerned, a.typ) {
			a.outbound(b, listener, c.called)
		}
		if a.listener != nil {
			a.listener(b, listener)
		}
	}
}

// unconcernedWith returns the types whose outbound hook has nothing to do for a service.
func (b *builder) unconcernedWith(called service) (types []api.Type) {
	policies := b.policiesTo(called)
	for _, a := range b.appliers {
		if a.outbound != nil && !slices.ContainsFunc(policies, func(r *api.Resource) bool { return r.Type == a.typ }) {
			types = append(types, a.typ)
		}
	}
	return types
}

func (b *builder) applyToCluster(cluster *plain.Cluster, s service) {
	for _, a := range b.appliers {
		if a.cluster != nil {
			a.cluster(b, cluster, s)
		}
	}
}

// outboundRoute gives a route the policies that are meant for the service that was called, or for its MeshHTTPRoute.
func (b *builder) outboundRoute(route plain.Route, called service, policy *api.Resource) plain.Route {
	for _, a := range b.appliers {
		if a.route != nil {
			a.route(b, &route, called, policy)
		}
	}
	return route
}

func (b *builder) applyToTCP(proxy *plain.TCPProxy, called service) {
	for _, a := range b.appliers {
		if a.tcp != nil {
			a.tcp(b, proxy, called)
		}
	}
}

func (b *builder) applyToProxy() {
	for _, a := range b.appliers {
		if a.proxy != nil {
			a.proxy(b)
		}
	}
}
