package policy

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// zones is what an Index knows of the ways into and out of its zone.
type zones struct {
	// zone is this zone's name, as its proxies are labelled.
	zone string
	// ingresses are those of other zones, and egresses this zone's.
	ingresses, egresses map[api.Key]*door
	// remoteProtocols has the protocol of each service tag that other zones offer.
	remoteProtocols map[Topic]plain.Protocol
	// departed keeps each deleted MeshExternalService, by server name, for as long as an egress lists it.
	departed map[string]*api.Resource
	// systemRoots is read once, when a service first needs it.
	systemRoots []byte
}

func newZones() zones {
	return zones{
		ingresses: map[api.Key]*door{}, egresses: map[api.Key]*door{},
		remoteProtocols: map[Topic]plain.Protocol{}, departed: map[string]*api.Resource{},
	}
}

// door is a ZoneIngress or ZoneEgress as callers see it.
type door struct {
	doorway
	// names is nil for Kuma's, which does not say what it has acknowledged.
	names    *meshpb.ServerNames
	services map[Topic][]*meshpb.ZoneIngress_Service
}

// doorway is the part of a door that concerns every service.
type doorway struct {
	zone, host string
	port       uint32
	// open is false while callers must not be sent to it. started stays true when it is lost.
	open, started bool
}

func doorOf(r *api.Resource) *door {
	if r == nil {
		return &door{}
	}
	d := &door{names: r.Spec.(meshpb.ZoneProxy).GetServerNames(), services: map[Topic][]*meshpb.ZoneIngress_Service{}}
	switch spec := r.Spec.(type) {
	case *meshpb.ZoneIngress:
		d.zone, d.host, d.port = cmp.Or(spec.GetZone(), r.Zone()), spec.GetNetworking().GetAdvertisedAddress(), spec.GetNetworking().GetAdvertisedPort()
		for _, service := range spec.GetAvailableServices() {
			// Those are Kuma's older ExternalServices, which present the identity of an egress.
			if topic := named(offeredAs, service.GetMesh(), service.GetTags()[meshpb.ServiceTag]); !service.GetExternalService() {
				d.services[topic] = append(d.services[topic], service)
			}
		}
	case *meshpb.ZoneEgress:
		d.host, d.port = spec.GetNetworking().GetAddress(), spec.GetNetworking().GetPort()
	}
	d.started = d.names == nil || d.names.GetAcknowledged()
	d.open = d.started && d.host != "" && inventory.IsPresent(r)
	return d
}

func (d *door) serves(name string) bool { return d.names == nil || d.names.Serves(name) }

// updateZones takes in one change, and returns the topics that it touches beyond the resource's own.
func (x *Index) updateZones(old, current *api.Resource) []Topic {
	r := cmp.Or(current, old)
	if _, isProxy := api.ProxyKindOf(r.Type); isProxy && r.Source.Peer == "" {
		x.zone = r.Zone()
	}
	switch {
	case r.Type == api.MeshType && !proto.Equal(routingOf(old), routingOf(current)):
		return []Topic{named(routingIn, r.Name, "")}
	case r.Type == api.MeshMultiZoneServiceType:
		return x.refile(old, current, serviceTopics)
	case r.Type == api.MeshExternalServiceType:
		x.noteDeparture(old, current)
		return x.refile(old, current, serviceTopics)
	case r.Type == api.MeshHTTPRouteType, r.Type == api.MeshTCPRouteType:
		return x.refile(old, current, subsetTopics)
	case r.Type == api.ZoneIngressType && r.Source.Peer != "":
		return x.replaceDoor(x.ingresses, r.Key, current)
	case r.Type == api.ZoneEgressType:
		defer maps.DeleteFunc(x.departed, func(name string, _ *api.Resource) bool { return !x.egressLists(name) })
		return append(x.replaceDoor(x.egresses, r.Key, current), listenerTopics(old, current)...)
	case r.Type == api.ZoneIngressType:
		return listenerTopics(old, current)
	default:
		return nil
	}
}

func routingOf(mesh *api.Resource) *meshpb.Routing {
	if mesh == nil {
		return nil
	}
	return mesh.Spec.(*meshpb.Mesh).GetRouting()
}

func (b *builder) routing() *meshpb.Routing {
	b.dependOn(named(routingIn, b.proxy.Mesh, ""))
	return routingOf(b.state.Get(api.Key{Type: api.MeshType, Name: b.proxy.Mesh}))
}

// replaceDoor touches only the services and names that differ, since one resource lists all of a zone's.
func (x *Index) replaceDoor(doors map[api.Key]*door, key api.Key, current *api.Resource) []Topic {
	before, after, hadAny := cmp.Or(doors[key], &door{}), doorOf(current), anyStarted(doors)
	if doors[key] = after; current == nil {
		delete(doors, key)
	}
	var changed []Topic
	if anyStarted(doors) != hadAny {
		changed = append(changed, named(anyDoor, "", string(key.Type)))
	}
	if before.doorway != after.doorway || (before.names == nil) != (after.names == nil) {
		changed = append(changed, named(everyDoor, "", string(key.Type)))
	}
	for _, sides := range [][2]*door{{before, after}, {after, before}} {
		for _, name := range sides[0].names.GetServed() {
			if !sides[1].names.Serves(name) {
				changed = append(changed, named(servedAs, "", name))
			}
		}
		for topic, services := range sides[0].services {
			if !slices.EqualFunc(services, sides[1].services[topic], func(a, b *meshpb.ZoneIngress_Service) bool { return proto.Equal(a, b) }) {
				changed = append(changed, topic)
			}
		}
	}
	return append(changed, x.updateRemoteProtocols(changed)...)
}

func anyStarted(doors map[api.Key]*door) bool {
	for _, d := range doors {
		if d.started {
			return true
		}
	}
	return false
}

// hasOtherZones reports whether any has an ingress.
func (b *builder) hasOtherZones() bool {
	b.dependOn(named(anyDoor, "", string(api.ZoneIngressType)))
	return anyStarted(b.ingresses)
}

// hasEgress stays true while the egress is down, so that an outage sends nothing around it.
func (b *builder) hasEgress() bool {
	b.dependOn(named(anyDoor, "", string(api.ZoneEgressType)))
	return anyStarted(b.egresses)
}

// updateRemoteProtocols works out what other zones say of the protocol of each service tag that changed.
func (x *Index) updateRemoteProtocols(changed []Topic) (protocols []Topic) {
	for _, offered := range changed {
		if offered.subject != offeredAs {
			continue
		}
		for about, protocolFor := range map[subject]func(string) plain.Protocol{protocolOf: plain.ProtocolOf, grpcOf: grpcOrTCP} {
			var protocol plain.Protocol
			for _, d := range x.ingresses {
				for _, service := range d.services[offered] {
					spoken := protocolFor(service.GetTags()[meshpb.ProtocolTag])
					if protocol = cmp.Or(protocol, spoken); protocol != spoken {
						protocol = plain.TCP
					}
				}
			}
			topic := named(about, offered.Mesh, offered.Value)
			if x.remoteProtocols[topic] != protocol {
				protocols = append(protocols, topic)
			}
			if x.remoteProtocols[topic] = protocol; protocol == "" {
				delete(x.remoteProtocols, topic)
			}
		}
	}
	return protocols
}
