package policy

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/hostnames"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/sni"
)

// instancesByZone counts a service's ready instances in the other zones. A MeshService does not say how many it has, and counts as one.
func (b *builder) instancesByZone(s service) map[string]uint32 {
	instances := map[string]uint32{}
	for _, part := range b.parts(s) {
		if r := part.resource; r.Source.Peer != "" {
			if b.dependOn(topicOf(r.Key)); r.Spec.(*api.MeshService).State == api.ServiceAvailable {
				instances[r.Zone()]++
			}
		}
	}
	if s.resource != nil {
		return instances
	}
	offered, name := b.dependOn(named(offeredAs, b.proxy.Mesh, s.name())), b.serverName(s)
	b.dependOn(named(servedAs, "", name))
	for _, d := range b.ingresses {
		var count uint32
		for _, service := range d.services[offered] {
			if inventory.MatchTags(service.GetTags(), s.tags) {
				count += max(service.GetInstances(), 1)
			}
		}
		// An instance's tags are published a moment after they change. The names that it keeps are served throughout.
		if zone, pinned := s.tags[meshpb.ZoneTag]; count == 0 && d.names.Serves(name) && (!pinned || zone == d.zone) {
			count = 1
		}
		// Each ingress of a zone lists all of its instances.
		if count > instances[d.zone] {
			instances[d.zone] = count
		}
	}
	return instances
}

// ingressPortions divides each zone's instances among the addresses of its ingresses.
func (b *builder) ingressPortions(s service, placement plain.Placement) []portion {
	var portions []portion
	instances := b.instancesByZone(s)
	for _, zone := range slices.Sorted(maps.Keys(instances)) {
		priority, allowed := placement.Priority(zone)
		if !allowed {
			continue
		}
		addresses := b.ingressAddresses(s, zone)
		for _, address := range addresses {
			portions = append(portions, portion{address, zone, priority, float64(instances[zone]) / float64(len(addresses))})
		}
	}
	return portions
}

// ingressAddresses returns where another zone takes connections for a service.
func (b *builder) ingressAddresses(s service, zone string) []netip.AddrPort {
	name := b.serverName(s)
	if !sni.IsUsable(name) {
		b.problemf("%s is not reached in zone %s: its server name %s has a wildcard, or more than 255 bytes", s.name(), zone, name)
		return nil
	}
	b.dependOn(named(everyDoor, "", string(api.ZoneIngressType)))
	b.dependOn(named(servedAs, "", name))
	// Any ingress behind an address may get the connection, so all of them must serve the name.
	serving := map[doorway]bool{}
	for _, d := range b.ingresses {
		if all, seen := serving[d.doorway]; d.open && d.zone == zone {
			serving[d.doorway] = (all || !seen) && d.serves(name)
		}
	}
	if len(serving) == 0 {
		b.problemf("%s is not reached in zone %s: it has no running ZoneIngress with an advertised address", s.name(), zone)
		return nil
	}
	if maps.DeleteFunc(serving, func(_ doorway, all bool) bool { return !all }); len(serving) == 0 {
		b.problemf("%s is not reached in zone %s: no ZoneIngress there serves %s", s.name(), zone, name)
		return nil
	}
	ways := b.zoneAddresses(zone)
	if len(ways) == 0 {
		ways = slices.Collect(maps.Keys(serving))
	}
	return b.dial(ways, "the ingress of zone "+zone)
}

// zoneAddresses are a zone's MeshZoneAddresses, which replace the addresses that its ingresses advertise.
func (b *builder) zoneAddresses(zone string) []doorway {
	var ways []doorway
	for r := range b.list(api.MeshZoneAddressType, b.proxy.Mesh) {
		if spec := r.Spec.(*api.MeshZoneAddress); r.Zone() == zone {
			ways = append(ways, doorway{host: spec.Address, port: spec.Port})
		}
	}
	return ways
}

func (b *builder) dial(ways []doorway, whom string) []netip.AddrPort {
	var addresses []netip.AddrPort
	for _, way := range ways {
		if address, err := socket(way.host, way.port); err == nil {
			addresses = append(addresses, address)
			continue
		}
		found := hostnames.Addresses(b.get(hostnames.Key(way.host)))
		if len(found) == 0 {
			b.problemf("%s is left out: this zone has found no address for %q", whom, way.host)
		}
		for _, ip := range found {
			addresses = append(addresses, netip.AddrPortFrom(ip, uint16(way.port)))
		}
	}
	slices.SortFunc(addresses, netip.AddrPort.Compare)
	return slices.Compact(addresses)
}

// portionsBehindEgress lets the egress stand for all other zones. It picks among them itself.
func (b *builder) portionsBehindEgress(s service, placement plain.Placement) []portion {
	wanted := b.ingressPortions(s, placement)
	if len(wanted) == 0 {
		return nil
	}
	all := portion{zone: "egress", priority: min(wanted[0].priority, 1)}
	for _, taken := range b.ingressPortions(s, b.meshWidePlacement(s)) {
		if _, allowed := placement.Priority(taken.zone); !allowed {
			b.problemf("%s is not reached in other zones: the ZoneEgress follows only mesh-wide failover rules, and might pick zone %s", s.name(), taken.zone)
			return nil
		}
		all.weight += taken.weight
	}
	return b.egressPortions(s, all)
}

// egressPortions divides a portion among the egresses that serve a service.
func (b *builder) egressPortions(s service, all portion) []portion {
	name := b.nameAtEgress(s)
	b.dependOn(named(everyDoor, "", string(api.ZoneEgressType)))
	b.dependOn(named(servedAs, "", name))
	var ways []doorway
	running := false
	for _, d := range b.egresses {
		if running = running || d.open; d.open && d.serves(name) {
			ways = append(ways, d.doorway)
		}
	}
	switch {
	case !running:
		b.problemf("%s is reached only through a ZoneEgress, and none is running in this zone", s.name())
	case len(ways) == 0:
		b.problemf("%s is reached only through a ZoneEgress, and none serves it", s.name())
	}
	var portions []portion
	addresses := b.dial(ways, "an egress")
	for _, address := range addresses {
		portions = append(portions, portion{address, all.zone, all.priority, max(all.weight, 1) / float64(len(addresses))})
	}
	return portions
}

// serverName is what a caller asks an ingress for.
func (b *builder) serverName(s service) string {
	if s.resource != nil {
		return sni.OfResource(s.resource, s.port.Port)
	}
	// The protocol picks no instances, and an ingress has no chain for it.
	tags := maps.Clone(s.tags)
	delete(tags, meshpb.ProtocolTag)
	return sni.OfTags(b.proxy.Mesh, tags)
}

func (b *builder) nameAtEgress(s service) string {
	if s.is(api.MeshServiceType) {
		return sni.InZone(b.serverName(s), s.resource.Zone())
	}
	return b.serverName(s)
}

// serviceNamed is the reverse of serverName. A MeshService is that of the zone or, for "", this zone's own.
func (b *builder) serviceNamed(name, zone string) (mesh string, s service, found bool) {
	if mesh, tags := sni.ParseTags(name); tags != nil {
		return mesh, service{tags: tags}, true
	}
	for _, r := range b.filed[b.dependOn(named(resourceNamed, "", name))] {
		if r.Type == api.MeshServiceType && (r.Source.Peer == "" && zone != "" || r.Source.Peer != "" && zone != r.Zone()) {
			continue
		}
		for _, port := range portsOf(r) {
			if sni.OfResource(r, port.Port) == name && (!found || compareCandidates(r, s.resource) < 0) {
				mesh, s, found = r.Mesh, onPort(r, port), true
			}
		}
	}
	return mesh, s, found
}
