package policy

import (
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// lastResort returns the lost proxies of a service that has no others. They may be cut off from the zone alone, and without them every call fails.
func (b *builder) lastResort(s service, placement plain.Placement) []plain.Locality {
	lost := slices.DeleteFunc(b.members(s), func(m inventory.Member) bool { return !m.IsLost() || b.isDisplaced(m) })
	if len(lost) > 0 {
		b.problemf("every proxy of %s is lost; calls still go to them", s.name())
	}
	return arrange(localPortions(lost, placement.Affinities)).Localities
}

// isDisplaced reports whether another Dataplane, of any mesh, may have taken over a lost member's socket, and so would get its calls.
func (b *builder) isDisplaced(lost inventory.Member) bool {
	for _, other := range b.filed[b.dependOn(socketTopic(lost))] {
		isEarlier := other.Labels[api.PresenceLabel] == api.PresenceLost && other.Created.Before(lost.Dataplane.Created)
		if other.Key != lost.Dataplane.Key && !isEarlier {
			return true
		}
	}
	return false
}

func socketTopics(dataplane *api.Resource) []Topic {
	var topics []Topic
	for _, inbound := range dataplane.Spec.(*meshpb.Dataplane).GetNetworking().GetInbound() {
		topics = append(topics, socketTopic(inventory.Member{Dataplane: dataplane, Inbound: inbound}))
	}
	return topics
}

func socketTopic(m inventory.Member) Topic {
	address, _ := addressOf(m) // without one it is no endpoint
	return named(onSocket, "", address.String())
}
