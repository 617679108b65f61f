package policy

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/sni"
)

// Endpoints returns the ready endpoints of a destination, and the topics that they depend on.
// They are the same for every proxy of the mesh. That of a ZoneIngress or ZoneEgress is "".
func (x *Index) Endpoints(mesh string, to plain.Destination) (plain.Endpoints, []Topic) {
	b := x.forAnyProxy(mesh, map[Topic]bool{})
	var endpoints plain.Endpoints
	switch to.Kind {
	case plain.Application:
		if address, err := to.Address(); err == nil {
			endpoints = arrange([]portion{{address: address, weight: 1}})
		}
	case plain.Entering, plain.Leaving:
		// No other proxy may learn the addresses of another mesh.
		if mesh == "" {
			endpoints = b.passageEndpoints(to)
		}
	default:
		if s, found := b.serviceAt(to); found {
			if endpoints = b.endpointsOf(s, to.Placement()); endpoints.IsEmpty() {
				endpoints.Localities = b.lastResort(s, to.Placement())
			}
			b.tagEndpoints(endpoints, s)
		}
	}
	endpoints.Problems = b.result.Problems
	return endpoints, b.sortedDependencies()
}

// forAnyProxy returns a builder for a proxy without name, labels or tags. What it reads goes into topics.
func (x *Index) forAnyProxy(mesh string, topics map[Topic]bool) *builder {
	proxy := &api.Resource{Key: api.Key{Type: api.DataplaneType, Mesh: mesh}, Spec: &meshpb.Dataplane{}}
	return &builder{Index: x, proxy: proxy, topics: topics, clusters: map[plain.Destination]plain.Cluster{}}
}

// portion is an endpoint with its part of the traffic of its priority.
type portion struct {
	address  netip.AddrPort
	zone     string
	priority uint32
	weight   float64
}

func (b *builder) endpointsOf(s service, placement plain.Placement) plain.Endpoints {
	portions := localPortions(b.readyMembers(s), placement.Affinities)
	switch {
	case s.is(api.MeshExternalServiceType):
		portions = b.egressPortions(s, portion{weight: 1})
	case placement.Via == plain.ViaIngress:
		portions = append(portions, b.ingressPortions(s, placement)...)
	case placement.Via == plain.ViaEgress:
		portions = append(portions, b.portionsBehindEgress(s, placement)...)
	case b.tlsTerms(b.proxy.Mesh).Stage < identity.Originating:
		if elsewhere := b.instancesByZone(s); len(elsewhere) > 0 {
			b.problemf("%s is not reached in the zones %v: traffic between zones needs mTLS, and mesh %s has none",
				s.name(), slices.Sorted(maps.Keys(elsewhere)), b.proxy.Mesh)
		}
	}
	endpoints := arrange(portions)
	endpoints.Overprovisioning = placement.Overprovisioning
	return endpoints
}

// isReachable reads other zones only when this one has nothing, since what it reads rebuilds the proxy.
func (b *builder) isReachable(s service, placement plain.Placement) bool {
	return len(b.readyMembers(s)) > 0 || !b.endpointsOf(s, placement).IsEmpty()
}

// readyMembers returns the inbounds of this zone that a service's callers may be sent to.
func (b *builder) readyMembers(s service) []inventory.Member {
	return slices.DeleteFunc(b.members(s), func(m inventory.Member) bool { return !m.IsReady() })
}

func (b *builder) members(s service) []inventory.Member {
	var members []inventory.Member
	if s.resource == nil {
		b.dependOn(Topic{dataplanesWith, inventory.Narrowest(b.proxy.Mesh, inventory.Tag, s.tags)})
		members = slices.Collect(b.dataplanes.Tagged(b.proxy.Mesh, s.tags))
	}
	for _, part := range b.parts(s) {
		// Another zone's selector is about that zone's Dataplanes.
		if b.dependOn(topicOf(part.resource.Key)); part.resource.Source.Peer != "" {
			continue
		}
		b.dependOn(Topic{dataplanesWith, inventory.ServiceTerm(part.resource)})
		for m := range b.dataplanes.Members(part.resource) {
			if slices.ContainsFunc(portsOf(part.resource), func(port api.ServicePort) bool { return port.Port == s.port.Port && m.Serves(port) }) {
				members = append(members, m)
			}
		}
	}
	return members
}

// addressOf is what callers dial.
func addressOf(m inventory.Member) (netip.AddrPort, error) {
	networking := m.Dataplane.Spec.(*meshpb.Dataplane).GetNetworking()
	return socket(cmp.Or(networking.GetAdvertisedAddress(), networking.ListenAddress(m.Inbound)), m.Inbound.GetPort())
}

// localPortions weigh as much in all as there are members, however the affinities divide that.
func localPortions(members []inventory.Member, affinities []plain.Affinity) []portion {
	groups := make([][]netip.AddrPort, len(affinities)+1)
	for _, m := range members {
		// One host name would make Envoy reject all the endpoints. Its author was warned.
		if address, err := addressOf(m); err == nil {
			group := 1 + slices.IndexFunc(affinities, func(a plain.Affinity) bool {
				return cmp.Or(m.Inbound.GetTags()[a.Key], m.Dataplane.Labels[a.Key]) == a.Value
			})
			groups[group] = append(groups[group], address)
		}
	}
	var portions []portion
	total := 0.0
	for i, addresses := range groups {
		weight := 1.0
		if i > 0 {
			weight = float64(affinities[i-1].Weight)
		}
		for _, address := range addresses {
			portions, total = append(portions, portion{address: address, weight: weight / float64(len(addresses))}), total+weight/float64(len(addresses))
		}
	}
	for i := range portions {
		portions[i].weight *= float64(len(portions)) / total
	}
	return portions
}

// arrange groups portions by priority and zone, and gives them whole weights.
func arrange(portions []portion) plain.Endpoints {
	slices.SortFunc(portions, func(a, b portion) int {
		return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(a.zone, b.zone), a.address.Compare(b.address), cmp.Compare(b.weight, a.weight))
	})
	// Envoy keeps one endpoint per address.
	seen := map[netip.AddrPort]bool{}
	portions = slices.DeleteFunc(portions, func(s portion) bool {
		again := seen[s.address]
		seen[s.address] = true
		return again
	})
	var localities []plain.Locality
	var scale float64
	for i, s := range portions {
		if i == 0 || s.priority != portions[i-1].priority {
			scale = wholeScale(slices.DeleteFunc(slices.Clone(portions), func(other portion) bool { return other.priority != s.priority }))
		}
		if i == 0 || s.priority != portions[i-1].priority || s.zone != portions[i-1].zone {
			localities = append(localities, plain.Locality{Zone: s.zone, Priority: s.priority})
		}
		last := &localities[len(localities)-1]
		last.Endpoints = append(last.Endpoints, plain.Endpoint{Host: s.address.Addr().String(), Port: s.address.Port(), Weight: uint32(max(math.Round(s.weight*scale), 1))})
	}
	return plain.Endpoints{Localities: localities}
}

// wholeScale returns the smallest factor that makes the weights whole, within a percent.
func wholeScale(portions []portion) float64 {
	const finest, largestSum = 100, 1 << 30
	least, sum := math.Inf(1), 0.0
	for _, s := range portions {
		least, sum = min(least, s.weight), sum+s.weight
	}
	steps := 1.0
	isFraction := func(s portion) bool { return math.Abs(math.Remainder(s.weight*steps/least, 1)) > 1e-6 }
	for steps < finest && slices.ContainsFunc(portions, isFraction) {
		steps++
	}
	return min(steps/least, largestSum/sum)
}

// passageEndpoints are those of a server name: an ingress's own inbounds, or the ingresses that an egress dials.
func (b *builder) passageEndpoints(to plain.Destination) plain.Endpoints {
	name, zone := sni.CutZone(to.ServerName())
	mesh, s, found := b.serviceNamed(name, zone)
	if !found {
		return plain.Endpoints{}
	}
	inMesh := b.forAnyProxy(mesh, b.topics)
	if to.Kind == plain.Entering {
		return arrange(localPortions(inMesh.readyMembers(s), nil))
	}
	placement := inMesh.meshWidePlacement(s)
	endpoints := arrange(inMesh.ingressPortions(s, placement))
	endpoints.Overprovisioning, b.result.Problems = placement.Overprovisioning, inMesh.result.Problems
	return endpoints
}
