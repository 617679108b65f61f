package policy

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// buildSidecar gives a Dataplane a listener for each inbound and outbound.
func (b *builder) buildSidecar() {
	for _, term := range inventory.Terms(b.proxy) {
		b.general = append(b.general, b.selecting(Topic{policiesFor, term})...)
	}
	networking := b.proxy.Spec.(*meshpb.Dataplane).GetNetworking()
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
	b.clusters[to] = limits.cluster(to)
	listener := plain.Listener{Address: address, Inbound: true, Service: inbound.Service()}
	b.secureInbound(&listener, inbound)
	if to.Protocol == plain.TCP {
		listener.TCP = limits.tcp(to)
	} else {
		listener.HTTP = limits.http([]plain.Route{limits.route(plain.Route{Backends: []plain.Backend{{To: to, Weight: 1}}})})
	}
	b.result.Listeners = append(b.result.Listeners, listener)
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
	called, err := b.calledService(outbound)
	if err != nil {
		return err
	}
	limits := b.outboundTimeouts(called, nil)
	listener := plain.Listener{Address: address, Service: called.name()}
	if routes := b.httpRoutes(called); routes != nil {
		listener.HTTP = limits.http(routes)
	} else {
		listener.TCP = limits.tcp(b.addCluster(called, plain.TCP))
	}
	b.result.Listeners = append(b.result.Listeners, listener)
	return nil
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
	to := s.destination(protocol)
	if _, added := b.clusters[to]; !added {
		cluster := b.outboundTimeouts(s, nil).cluster(to)
		cluster.TLS = b.clientTLS(s)
		b.clusters[to] = cluster
	}
	return to
}
