package policy

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// Endpoints returns the ready addresses of a destination in order, and the topics that they depend on.
func (x *Index) Endpoints(mesh string, to plain.Destination) ([]netip.AddrPort, []Topic) {
	switch to.Kind {
	case plain.Tagged:
		tags := to.Tags()
		return readyAddresses(x.dataplanes.Tagged(mesh, tags), func(inventory.Member) bool { return true }),
			[]Topic{{dataplanesWith, inventory.Narrowest(mesh, inventory.Tag, tags)}}
	case plain.MeshService:
		return x.serviceEndpoints(mesh, to)
	default:
		if address, err := to.Address(); err == nil {
			return []netip.AddrPort{address}, nil
		}
		return nil, nil
	}
}

func (x *Index) serviceEndpoints(mesh string, to plain.Destination) ([]netip.AddrPort, []Topic) {
	name, number := to.ServicePort()
	key := api.Key{Type: api.MeshServiceType, Mesh: mesh, Name: name}
	resource, topics := x.state.Get(key), []Topic{topicOf(key)}
	// Another zone's selector is about that zone's Dataplanes.
	if resource == nil || resource.Source.Peer != "" {
		return nil, topics
	}
	onPort := func(m inventory.Member) bool {
		return slices.ContainsFunc(resource.Spec.(*api.MeshService).Ports, func(port api.ServicePort) bool { return port.Port == number && m.Serves(port) })
	}
	return readyAddresses(x.dataplanes.Members(resource), onPort), append(topics, Topic{dataplanesWith, inventory.ServiceTerm(resource)})
}

func readyAddresses(members iter.Seq[inventory.Member], wanted func(inventory.Member) bool) []netip.AddrPort {
	var addresses []netip.AddrPort
	for m := range members {
		networking := m.Dataplane.Spec.(*meshpb.Dataplane).GetNetworking()
		// One host name would make Envoy reject all the endpoints. Its author was warned.
		address, err := socket(cmp.Or(networking.GetAdvertisedAddress(), networking.ListenAddress(m.Inbound)), m.Inbound.GetPort())
		if err == nil && m.IsReady() && wanted(m) {
			addresses = append(addresses, address)
		}
	}
	slices.SortFunc(addresses, netip.AddrPort.Compare)
	return slices.Compact(addresses)
}
