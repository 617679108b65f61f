package policy

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// builder holds the work on one proxy.
type builder struct {
	*Index
	proxy *api.Resource
	// general is the policies that select the proxy and are not filed by destination.
	general  []*api.Resource
	topics   map[Topic]bool
	clusters map[plain.Destination]plain.Cluster
	result   plain.Proxy
}

// Build returns the configuration of a Dataplane, or nil if there is no such
// Dataplane, and the topics that the result depends on.
func (x *Index) Build(mesh, name string) (*plain.Proxy, []Topic) {
	b := &builder{Index: x, topics: map[Topic]bool{}, clusters: map[plain.Destination]plain.Cluster{}}
	own := b.dependOn(named(theDataplane, mesh, name))
	if b.proxy = x.state.Get(api.Key{Type: api.DataplaneType, Mesh: mesh, Name: name}); b.proxy == nil {
		return nil, []Topic{own}
	}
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
	b.result.Clusters = slices.SortedFunc(maps.Values(b.clusters), func(a, b plain.Cluster) int {
		return cmp.Compare(a.Destination.String(), b.Destination.String())
	})
	return &b.result, slices.Collect(maps.Keys(b.topics))
}

func (b *builder) dependOn(topic Topic) Topic {
	b.topics[topic] = true
	return topic
}

func (b *builder) problemf(format string, args ...any) {
	if problem := fmt.Sprintf(format, args...); !slices.Contains(b.result.Problems, problem) {
		b.result.Problems = append(b.result.Problems, problem)
	}
}

func (b *builder) selecting(topic Topic) []*api.Resource {
	var policies []*api.Resource
	for _, policy := range b.filed[b.dependOn(topic)] {
		if selectsProxy(policy, b.proxy) {
			policies = append(policies, policy)
		}
	}
	return policies
}

// policiesTo returns the policies that select the proxy and may concern a service.
func (b *builder) policiesTo(s service) []*api.Resource {
	return append(b.selecting(named(policiesTo, b.proxy.Mesh, s.name())), b.general...)
}

func socket(address string, port uint32) (netip.AddrPort, error) {
	ip, err := netip.ParseAddr(address)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("%q is not an IP address", address)
	}
	return netip.AddrPortFrom(ip, uint16(port)), nil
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

// addCluster gives a service its cluster, with the timeouts that are meant for that service.
func (b *builder) addCluster(s service, protocol plain.Protocol) plain.Destination {
	to := s.destination(protocol)
	if _, added := b.clusters[to]; !added {
		b.clusters[to] = b.outboundTimeouts(s, nil).cluster(to)
	}
	return to
}
