package policy

import (
	"net/http"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

func meshRateLimitApplier() applier {
	return applier{typ: api.MeshRateLimitType, inbound: (*builder).limitInbound}
}

func (b *builder) limitInbound(listener *plain.Listener, inbound *meshpb.Inbound) {
	if listener.Connections = b.connectionRate(inbound); listener.HTTP != nil {
		b.limitRequests(listener, inbound)
	}
}

func (b *builder) rateLimitEntries(inbound *meshpb.Inbound) []entry[forClients[api.RateLimits]] {
	return inboundEntries(b, inbound, func(p *api.MeshRateLimit) []forClients[api.RateLimits] { return clientRules(p.From, p.Rules) })
}

// connectionRate bounds the new connections of an inbound, whatever its protocol.
func (b *builder) connectionRate(inbound *meshpb.Inbound) *plain.Rate {
	limit := valueOr(merged(everyone(audiencesOf(b.rateLimitEntries(inbound)))).Local.TCP, api.ConnectionRateLimit{})
	return new(rate(limit.Disabled, limit.ConnectionRate))
}

// limitRequests gives the clients that a rule names a route with a count of its own. All others share one.
func (b *builder) limitRequests(listener *plain.Listener, inbound *meshpb.Inbound) {
	audiences := audiencesOf(slices.DeleteFunc(b.rateLimitEntries(inbound), func(e entry[forClients[api.RateLimits]]) bool { return e.conf.conf.Local.HTTP == nil }))
	listener.HTTP.Limit = requestLimit(everyone(audiences))
	listener.HTTP.Routes = routesFor(b, listener, listener.HTTP.Routes, audiences, func(route *plain.Route, a audience[api.RateLimits]) {
		if !a.client.IsAnyone() {
			route.Limit = new(requestLimit(a.entries))
		}
	})
}

func requestLimit(entries []entry[api.RateLimits]) plain.RequestLimit {
	settings := valueOr(merged(entries).Local.HTTP, api.RequestLimit{})
	limit := plain.RequestLimit{Rate: rate(settings.Disabled, settings.RequestRate)}
	if limit.Count == 0 {
		return limit
	}
	response := valueOr(settings.OnRateLimit, api.LimitResponse{})
	if limit.Status = http.StatusTooManyRequests; response.Status != nil && envoyproto.IsLimitStatus(*response.Status) {
		limit.Status = *response.Status
	}
	if response.Headers != nil {
		limit.Headers = plain.HeaderEdits{Set: response.Headers.Set, Add: response.Headers.Add}
	}
	return limit
}

func rate(disabled *bool, given *api.Rate) plain.Rate {
	if given == nil || valueOr(disabled, false) {
		return plain.Rate{}
	}
	return plain.Rate{Count: given.Num, Interval: given.Interval.Or(0)}
}
