package inventory

import (
	"iter"
	"strconv"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
)

// Member is one inbound of one Dataplane.
type Member struct {
	Dataplane *api.Resource
	Inbound   *meshpb.Inbound
}

// IsReady reports whether callers may be sent to the inbound.
func (m Member) IsReady() bool { return IsPresent(m.Dataplane) && m.isOpen() }

// IsLost reports whether the inbound would be ready, had the zone not lost touch with its proxy.
func (m Member) IsLost() bool {
	return m.Dataplane.Labels[api.PresenceLabel] == api.PresenceLost && m.isOpen()
}

func (m Member) isOpen() bool {
	return m.Inbound.IsReady() && m.Dataplane.Labels[api.StartingPortLabelPrefix+strconv.Itoa(int(m.Inbound.GetPort()))] == ""
}

// IsPresent reports whether callers may be sent to a Dataplane, ZoneIngress or ZoneEgress.
func IsPresent(proxy *api.Resource) bool {
	state := proxy.Labels[api.PresenceLabel]
	return state != api.PresenceStarting && state != api.PresenceDraining && state != api.PresenceLost
}

// Tagged yields the inbounds that have the tags, in no order. Those in the state Ignored belong to nothing.
func (i *Inventory) Tagged(mesh string, tags map[string]string) iter.Seq[Member] {
	return i.members(Narrowest(mesh, Tag, tags), func(m Member) bool { return MatchTags(m.Inbound.GetTags(), tags) })
}

// Members yields the inbounds that a MeshService selects, on any port and in no order.
func (i *Inventory) Members(service *api.Resource) iter.Seq[Member] {
	selector := service.Spec.(*api.MeshService).Selector
	return i.members(ServiceTerm(service), func(m Member) bool {
		switch {
		case selector.DataplaneRef != nil:
			return m.Dataplane.Name == selector.DataplaneRef.Name ||
				m.Dataplane.DisplayName() == selector.DataplaneRef.Name && m.Dataplane.Namespace() == service.Namespace()
		case selector.DataplaneLabels != nil:
			return HasLabels(m.Dataplane, selector.DataplaneLabels.MatchLabels)
		default:
			return selector.DataplaneTags != nil && MatchTags(m.Inbound.GetTags(), selector.DataplaneTags)
		}
	})
}

func (i *Inventory) members(term Term, belongs func(Member) bool) iter.Seq[Member] {
	return func(yield func(Member) bool) {
		for dataplane := range i.With(term) {
			for _, inbound := range dataplane.Spec.(*meshpb.Dataplane).GetNetworking().GetInbound() {
				if m := (Member{dataplane, inbound}); inbound.GetState() != meshpb.Inbound_Ignored && belongs(m) && !yield(m) {
					return
				}
			}
		}
	}
}

// ServiceTerm is true of every Dataplane that a MeshService selects.
func ServiceTerm(service *api.Resource) Term {
	switch selector := service.Spec.(*api.MeshService).Selector; {
	case selector.DataplaneRef != nil:
		return Term{service.Mesh, Name, "", selector.DataplaneRef.Name}
	case selector.DataplaneLabels != nil:
		return Narrowest(service.Mesh, Label, selector.DataplaneLabels.MatchLabels)
	default:
		return Narrowest(service.Mesh, Tag, selector.DataplaneTags)
	}
}

// Serves reports whether the inbound is what a service's port points at.
func (m Member) Serves(port api.ServicePort) bool {
	if port.TargetPort == nil || *port.TargetPort == (api.IntOrString{}) {
		return m.Inbound.GetPort() == port.Port
	}
	target := port.TargetPort.String()
	number := m.Inbound.GetPort()
	if m.Dataplane.Labels[api.PodLabel] != "" {
		number = m.Inbound.GetServicePort() // a Service knows only the application's port
	}
	return target == m.Inbound.GetName() || target == strconv.FormatUint(uint64(number), 10)
}
