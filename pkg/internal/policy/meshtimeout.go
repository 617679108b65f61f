package policy

import (
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// timeouts is the merged MeshTimeout of one inbound, service or route.
type timeouts struct {
	connect, idle                                                 time.Duration
	request, streamIdle, maxStream, maxConnection, requestHeaders time.Duration
}

// The defaults are those of the policy that a new mesh gets.
func outboundDefaults() timeouts {
	return timeouts{connect: 5 * time.Second, idle: time.Hour, request: 15 * time.Second, streamIdle: 30 * time.Minute}
}

func inboundDefaults() timeouts {
	return timeouts{connect: 10 * time.Second, idle: 2 * time.Hour, streamIdle: time.Hour}
}

// DefaultCluster is the cluster of a destination that no policy is known for.
func DefaultCluster(to plain.Destination) plain.Cluster {
	if to.Kind == plain.Application {
		return inboundDefaults().cluster(to)
	}
	return outboundDefaults().cluster(to)
}

func (b *builder) inboundTimeouts(inbound *meshpb.Inbound) timeouts {
	var entries []entry[api.Timeouts]
	for _, policy := range b.general {
		spec, ok := policy.Spec.(*api.MeshTimeout)
		if !ok || !selectsInbound(policy, inbound) {
			continue
		}
		for _, from := range spec.From {
			entries = append(entries, entry[api.Timeouts]{policy: policy, conf: from.Default})
		}
		for _, rule := range spec.Rules {
			if len(rule.Matches) == 0 {
				entries = append(entries, entry[api.Timeouts]{policy: policy, conf: rule.Default})
			}
		}
	}
	return inboundDefaults().merge(entries)
}

// outboundTimeouts returns the timeouts towards a service. For the requests that
// a MeshHTTPRoute matches, route is that policy, and otherwise nil.
func (b *builder) outboundTimeouts(s service, route *api.Resource) timeouts {
	var entries []entry[api.Timeouts]
	for _, policy := range b.policiesTo(s) {
		spec, ok := policy.Spec.(*api.MeshTimeout)
		if !ok {
			continue
		}
		isRoute := func(ref api.TargetRef) bool {
			return ref.Kind == api.KindMeshHTTPRoute && route != nil && isNamedBy(ref, policy, route)
		}
		if target := spec.TargetRef.OrMesh(); target.Kind == api.KindMeshHTTPRoute && !isRoute(target) {
			continue
		}
		for _, to := range spec.To {
			if s.isMeantBy(to.TargetRef, policy) || isRoute(to.TargetRef) {
				entries = append(entries, entry[api.Timeouts]{policy, to.TargetRef, to.Default})
			}
		}
	}
	return outboundDefaults().merge(entries)
}

func (t timeouts) merge(entries []entry[api.Timeouts]) timeouts {
	sortWeakestFirst(entries)
	for _, e := range entries {
		t = timeouts{
			connect:        e.conf.ConnectionTimeout.Or(t.connect),
			idle:           e.conf.IdleTimeout.Or(t.idle),
			request:        e.conf.HTTP.RequestTimeout.Or(t.request),
			streamIdle:     e.conf.HTTP.StreamIdleTimeout.Or(t.streamIdle),
			maxStream:      e.conf.HTTP.MaxStreamDuration.Or(t.maxStream),
			maxConnection:  e.conf.HTTP.MaxConnectionDuration.Or(t.maxConnection),
			requestHeaders: e.conf.HTTP.RequestHeadersTimeout.Or(t.requestHeaders),
		}
	}
	return t
}

func (t timeouts) cluster(to plain.Destination) plain.Cluster {
	if to.Protocol == plain.TCP {
		return plain.Cluster{Destination: to, ConnectTimeout: t.connect}
	}
	return plain.Cluster{Destination: to, ConnectTimeout: t.connect, IdleTimeout: t.idle, MaxStreamDuration: t.maxStream, MaxConnectionDuration: t.maxConnection}
}

func (t timeouts) tcp(to plain.Destination) *plain.TCPProxy {
	return &plain.TCPProxy{To: to, IdleTimeout: t.idle}
}

func (t timeouts) http(routes []plain.Route) *plain.HTTPProxy {
	return &plain.HTTPProxy{RequestHeadersTimeout: t.requestHeaders, Routes: routes}
}

func (t timeouts) route(route plain.Route) plain.Route {
	route.Timeout, route.IdleTimeout = t.request, t.streamIdle
	return route
}
