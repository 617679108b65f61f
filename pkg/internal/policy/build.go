package policy

import (
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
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
	// isEgress is set while it works out what a ZoneEgress does for all callers.
	isEgress bool
	// trail is set only for Provenance.
	trail *trail
	// class is set only for Compose, and sharedTopics are then those of the calls that the proxy shares.
	class        *class
	sharedTopics Topics
	// isPersonal must be set by whatever makes an outbound depend on more of the proxy than its class has.
	isPersonal bool
}

// Build returns the configuration of a proxy, or nil if there is no such
// resource, and the topics that the result depends on.
func (x *Index) Build(key api.Key) (*plain.Proxy, []Topic) {
	b := x.newBuilder(key)
	b.selectGeneral()
	proxy := b.build()
	return proxy, b.dependencies()
}

func (b *builder) selectGeneral() {
	if b.proxy == nil || b.proxy.Type != api.DataplaneType {
		return
	}
	for _, term := range inventory.Terms(b.proxy) {
		b.general = append(b.general, b.selecting(Topic{policiesFor, term})...)
	}
}

func (b *builder) build() *plain.Proxy {
	switch {
	case b.proxy == nil:
		return nil
	case b.proxy.Type == api.DataplaneType:
		b.buildDataplane()
	default:
		b.buildZoneProxy()
	}
	type namedDestination struct {
		name string
		to   plain.Destination
	}
	order := make([]namedDestination, 0, len(b.clusters))
	for to := range b.clusters {
		order = append(order, namedDestination{to.String(), to})
	}
	slices.SortFunc(order, func(x, y namedDestination) int { return strings.Compare(x.name, y.name) })
	b.result.Clusters = slices.Grow(b.result.Clusters, len(order))
	for _, next := range order {
		b.result.Clusters = append(b.result.Clusters, b.clusters[next.to])
	}
	return &b.result
}

func (b *builder) buildDataplane() {
	b.buildSidecar()
	b.applyToProxy()
	b.addEnvoyConfigs()
}

// StandIn returns a cluster for a destination that a proxy holds and no longer needs.
func (x *Index) StandIn(key api.Key, to plain.Destination) plain.Cluster {
	if to.Kind == plain.Application {
		return inboundDefaults().cluster(to)
	}
	if to.Kind == plain.Entering || to.Kind == plain.Leaving {
		return passageCluster(to)
	}
	cluster := outboundDefaults().cluster(to)
	if b := x.newBuilder(key); b.proxy != nil && key.Type == api.DataplaneType && to.Kind != plain.Host {
		// The service may be gone, so its identities are not known.
		if cluster.TLS = b.clientTLS(service{}); cluster.TLS != nil {
			cluster.TLS.Peers = anyoneIn(key.Mesh)
		}
		if s, found := b.serviceAt(to); found {
			b.reachOut(&cluster, s)
		}
	}
	return cluster
}

func (x *Index) newBuilder(key api.Key) *builder {
	b := &builder{Index: x, topics: map[Topic]bool{}, clusters: map[plain.Destination]plain.Cluster{}}
	b.proxy = b.get(key)
	return b
}

func (b *builder) dependencies() []Topic {
	return slices.AppendSeq(make([]Topic, 0, len(b.topics)), maps.Keys(b.topics))
}

// get returns a resource or nil, and makes the result depend on it.
func (b *builder) get(key api.Key) *api.Resource {
	b.dependOn(topicOf(key))
	return b.state.Get(key)
}

// list makes the result depend on all resources of a type in a mesh, or in every mesh for "".
func (b *builder) list(typ api.Type, mesh string) iter.Seq[*api.Resource] {
	b.dependOn(topicOf(api.Key{Type: typ, Mesh: mesh}))
	return b.state.List(typ, mesh)
}

func (b *builder) addSecret(secret plain.Secret) {
	if !slices.ContainsFunc(b.result.Secrets, func(s plain.Secret) bool { return s.Name == secret.Name }) {
		b.result.Secrets = append(b.result.Secrets, secret)
	}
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
		b.isPersonal = b.isPersonal || !selectsByClass(policy.Spec.(api.Policy).Target().OrMesh())
		if selectsProxy(policy, b.proxy) {
			policies = append(policies, policy)
		}
	}
	return policies
}

// policiesTo returns the policies that select the proxy and may concern a service.
func (b *builder) policiesTo(s service) []*api.Resource {
	if own := b.selecting(named(policiesTo, b.proxy.Mesh, s.name())); len(own) > 0 {
		return append(own, b.general...)
	}
	return b.general
}

func socket(address string, port uint32) (netip.AddrPort, error) {
	ip, err := netip.ParseAddr(address)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("%q is not an IP address", address)
	}
	return netip.AddrPortFrom(ip, uint16(port)), nil
}
