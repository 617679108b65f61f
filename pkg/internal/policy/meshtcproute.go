package policy

import (
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// share is a backend of a MeshTCPRoute.
type share struct {
	service
	weight uint32
}

// tcpRoute returns the rule of the strongest MeshTCPRoute towards a service, or one without a policy.
func (b *builder) tcpRoute(called service) entry[[]api.BackendRef] {
	entries := outboundEntries(b, called, nil, func(p *api.MeshTCPRoute) (rules []api.Entry[[]api.BackendRef]) {
		for _, to := range p.To {
			for _, rule := range to.Rules {
				rules = append(rules, api.Entry[[]api.BackendRef]{TargetRef: to.TargetRef, Default: rule.Default.BackendRefs})
			}
		}
		return rules
	})
	if len(entries) == 0 {
		return entry[[]api.BackendRef]{}
	}
	return entries[len(entries)-1]
}

// shares returns where calls to a service go: to the backends of its MeshTCPRoute, or else to itself.
func (b *builder) shares(called service) []share {
	var shares []share
	route := b.tcpRoute(called)
	for _, ref := range route.conf {
		weight := valueOr(ref.Weight, 1)
		if weight == 0 {
			continue
		}
		if backend, ok := b.backend(ref, route.policy); ok {
			shares = append(shares, share{backend, weight})
		}
	}
	if len(shares) == 0 {
		return []share{{called, 1}}
	}
	return shares
}

// sharedHandler serves an outbound that no MeshHTTPRoute applies to. Among HTTP
// services it shares requests, not connections: a turn to TCP would drain the listener.
func (b *builder) sharedHandler(called service) plain.Handler {
	shares, limits := b.shares(called), b.outboundTimeouts(called, nil)
	var backends []plain.Backend
	if called.protocol != plain.TCP && !slices.ContainsFunc(shares, func(s share) bool { return !s.speaksHTTP() }) {
		for _, s := range shares {
			backends = append(backends, plain.Backend{To: b.addHTTPCluster(s.service), Weight: s.weight})
		}
		return plain.Handler{HTTP: limits.http([]plain.Route{b.outboundRoute(plain.Route{Backends: backends}, called, nil)})}
	}
	for _, s := range shares {
		backends = append(backends, plain.Backend{To: b.addCluster(s.service, plain.TCP), Weight: s.weight})
	}
	proxy := &plain.TCPProxy{Backends: backends, IdleTimeout: limits.idle}
	b.applyToTCP(proxy, called)
	return plain.Handler{TCP: proxy}
}

func (s service) speaksHTTP() bool { return s.protocol == plain.HTTP || s.protocol == plain.HTTP2 }
