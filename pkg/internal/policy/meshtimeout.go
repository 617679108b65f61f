package policy

import (
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// meshTimeoutApplier leaves out the timeouts that listeners and clusters are made with.
func meshTimeoutApplier() applier {
	return applier{typ: api.MeshTimeoutType, inbound: (*builder).timeRequests, route: (*builder).timeRoute}
}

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

func (b *builder) timeoutAudiences(inbound *meshpb.Inbound) []audience[api.Timeouts] {
	return audiencesOf(inboundEntries(b, inbound, func(p *api.MeshTimeout) []forClients[api.Timeouts] { return clientRules(p.From, p.Rules) }))
}

func (b *builder) inboundTimeouts(inbound *meshpb.Inbound) timeouts {
	return inboundDefaults().merge(everyone(b.timeoutAudiences(inbound)))
}

// timeRequests sets the timeouts of an inbound that can differ by client.
func (b *builder) timeRequests(listener *plain.Listener, inbound *meshpb.Inbound) {
	if listener.HTTP == nil {
		return
	}
	listener.HTTP.Routes = routesFor(b, listener, listener.HTTP.Routes, b.timeoutAudiences(inbound), func(route *plain.Route, a audience[api.Timeouts]) {
		*route = inboundDefaults().merge(a.entries).route(*route)
	})
}

func (b *builder) timeRoute(route *plain.Route, called service, from *api.Resource) {
	*route = b.outboundTimeouts(called, from).route(*route)
}

func (b *builder) outboundTimeouts(s service, route *api.Resource) timeouts {
	return outboundDefaults().merge(outboundEntries(b, s, route, func(p *api.MeshTimeout) []api.TimeoutEntry { return p.To }))
}

func (t timeouts) merge(entries []entry[api.Timeouts]) timeouts {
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
	return &plain.TCPProxy{Backends: []plain.Backend{{To: to, Weight: 1}}, IdleTimeout: t.idle}
}

func (t timeouts) http(routes []plain.Route) *plain.HTTPProxy {
	return &plain.HTTPProxy{RequestHeadersTimeout: t.requestHeaders, Routes: routes}
}

func (t timeouts) route(route plain.Route) plain.Route {
	route.Timeout, route.IdleTimeout = t.request, t.streamIdle
	return route
}
