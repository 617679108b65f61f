package writes

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/presence"
)

func proxyTypeOf(r *api.Resource) string {
	switch spec := r.Spec.(type) {
	case *meshpb.ZoneIngress:
		return "zoneingress"
	case *meshpb.ZoneEgress:
		return "zoneegress"
	case *meshpb.Dataplane:
		if spec.GetNetworking().GetGateway() != nil {
			return "gateway"
		}
		return "sidecar"
	default:
		return ""
	}
}

func (a *admission) admitPresence() {
	// The zone's own values come back in what `get` printed.
	if state, set := a.resource.Labels[api.PresenceLabel]; set && !slices.Contains([]string{api.PresenceAssumed, api.PresenceStarting, api.PresenceDraining, api.PresenceLost}, state) {
		a.refuse(Invalid, "labels."+api.PresenceLabel, "must be %s or absent", api.PresenceAssumed)
	}
	presence.Admit(a.resource, a.tx.Get(a.resource.Key))
}

// admitDataplane tags each inbound with the zone, and holds the proxy to its mesh's constraints.
func (a *admission) admitDataplane(mesh *api.Resource) {
	dataplane := proto.CloneOf(a.resource.Spec.(*meshpb.Dataplane))
	a.resource.Spec = dataplane
	if dataplane.GetNetworking().GetTransparentProxying() != nil {
		a.refuse(Invalid, "networking.transparentProxying", "kds zones do not proxy transparently: their Envoys have no listener for redirected traffic. "+
			"Remove this and list what the application calls under networking.outbound, or keep the proxy in a Kuma zone")
	}
	for _, tags := range dataplane.TagSets() {
		if zone, tagged := tags[meshpb.ZoneTag]; tagged && zone != a.Zone {
			a.refuse(Invalid, "networking", "the tag %s is %q, but this is zone %s", meshpb.ZoneTag, zone, a.Zone)
		}
		// An inbound that is known by its labels alone stays without tags: Kuma takes none without a service.
		if len(tags) > 0 {
			tags[meshpb.ZoneTag] = a.Zone
		}
	}
	if mesh == nil {
		return
	}
	membership := mesh.Spec.(*meshpb.Mesh).GetConstraints().GetDataplaneProxy()
	for _, own := range tagSetsOrNone(dataplane) {
		tags := maps.Clone(a.resource.Labels)
		maps.Copy(tags, own)
		matches := func(rule *meshpb.Constraints_Rule) bool { return inventory.MatchTags(tags, rule.GetTags()) }
		if required := membership.GetRequirements(); len(required) > 0 && !slices.ContainsFunc(required, matches) {
			a.refuse(Invalid, "networking", "the tags %v meet none of the requirements in the constraints of mesh %s", own, mesh.Name)
		}
		if slices.ContainsFunc(membership.GetRestrictions(), matches) {
			a.refuse(Invalid, "networking", "the tags %v meet a restriction in the constraints of mesh %s", own, mesh.Name)
		}
	}
}

// tagSetsOrNone gives a proxy without inbounds one empty set, so that it too is judged.
func tagSetsOrNone(dataplane *meshpb.Dataplane) []map[string]string {
	if sets := dataplane.TagSets(); len(sets) > 0 {
		return sets
	}
	return []map[string]string{nil}
}
