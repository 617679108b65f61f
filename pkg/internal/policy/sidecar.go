package policy

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// buildSidecar gives a Dataplane a listener for each inbound and outbound.
func (b *builder) buildSidecar() {
	networking := b.proxy.Spec.(*meshpb.Dataplane).GetNetworking()
	b.result.Listeners = slices.Grow(b.result.Listeners, len(networking.GetInbound())+len(networking.GetOutbound()))
	for i, inbound := range networking.GetInbound() {
		if err := b.addInbound(networking, inbound); err != nil {
			b.problemf("inbound %d has no listener: %v", i, err)
		}
	}
	for i, outbound := range networking.GetOutbound() {
		if err := b.addOutbound(outbound); err != nil {
			b.problemf("outbound %d (port %d) has no listener: %v", i, outbound.GetPort(), err)
		}
	}
}

func (b *builder) isBound(address netip.AddrPort) bool {
	return slices.ContainsFunc(b.result.Listeners, func(l plain.Listener) bool { return l.Address == address })
}

// addListener returns it in its place, which holds until the next is added.
func (b *builder) addListener(listener plain.Listener) *plain.Listener {
	b.result.Listeners = append(b.result.Listeners, listener)
	return &b.result.Listeners[len(b.result.Listeners)-1]
}

func (b *builder) addInbound(networking *meshpb.Networking, inbound *meshpb.Inbound) error {
	address, err := socket(networking.ListenAddress(inbound), inbound.GetPort())
	if err != nil || !networking.IsProxied(inbound) || b.isBound(address) {
		return err
	}
	application, err := socket(networking.Application(inbound))
	if err != nil {
		return err
	}
	limits := b.inboundTimeouts(inbound)
	to := plain.ToApplication(plain.ProtocolOf(inbound.AppProtocol()), application)
	listener := b.addListener(plain.Listener{Address: address, Inbound: true, Service: inbound.Service()})
	b.secureInbound(listener, inbound)
	if to.Protocol == plain.TCP {
		listener.TCP = limits.tcp(to)
	} else {
		listener.HTTP = limits.http([]plain.Route{{Backends: []plain.Backend{{To: to, Weight: 1}}}})
	}
	cluster := limits.cluster(to)
	b.applyToInbound(listener, &cluster, inbound)
	b.clusters[to] = cluster
	return nil
}

func (b *builder) addOutbound(outbound *meshpb.Outbound) error {
	address, err := socket(outbound.ListenAddress(), outbound.GetPort())
	if err != nil {
		return err
	}
	if b.isBound(address) {
		return fmt.Errorf("%s is taken", address)
	}
	c := b.adopt(outbound)
	if c == nil {
		c = &call{}
		if c.called, c.err = b.calledService(outbound); c.err == nil {
			c.handler = b.handler(c.called)
		}
	}
	if c.err != nil {
		return c.err
	}
	b.applyToOutbound(b.addListener(plain.Listener{Address: address, Service: c.called.name(), Handler: c.handler}), c)
	return nil
}

// handler is what an outbound does but for its logs and spans, which name the proxy.
func (b *builder) handler(called service) plain.Handler {
	b.calls.merges++
	if routes := b.httpRoutes(called); routes != nil {
		return plain.Handler{HTTP: b.outboundTimeouts(called, nil).http(routes)}
	}
	return b.sharedHandler(called)
}

func (b *builder) calledService(outbound *meshpb.Outbound) (service, error) {
	ref := outbound.GetBackendRef()
	if ref == nil {
		return b.tagged(outbound.GetTags()), nil
	}
	target := api.TargetRef{Kind: api.Kind(ref.GetKind()), Name: ref.GetName(), Labels: ref.GetLabels()}
	return b.resolve(api.BackendRef{TargetRef: target, Port: new(ref.GetPort())}, b.proxy)
}

// addCluster gives a service its cluster, with the policies that are meant for that service.
func (b *builder) addCluster(s service, protocol plain.Protocol) plain.Destination {
	to := b.destination(s, protocol)
	if _, added := b.clusters[to]; !added {
		cluster := b.outboundTimeouts(s, nil).cluster(to)
		cluster.TLS = b.clientTLS(s)
		b.reachOut(&cluster, s)
		b.applyToCluster(&cluster, s)
		b.clusters[to] = cluster
	}
	return to
}
