package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/internal/servicetag"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// service is something that an outbound or a route sends traffic to: inbounds
// with some tags, or a port of a MeshService, MeshMultiZoneService or MeshExternalService.
type service struct {
	tags map[string]string

	resource *api.Resource
	port     api.ServicePort

	// protocol is "" for a service tag that no inbound has.
	protocol plain.Protocol
}

// name is what policies call the service.
func (s service) name() string {
	if s.resource != nil {
		return s.resource.DisplayName()
	}
	return s.tags[meshpb.ServiceTag]
}

func (s service) is(typ api.Type) bool { return s.resource != nil && s.resource.Type == typ }

func onPort(r *api.Resource, port api.ServicePort) service {
	return service{resource: r, port: port, protocol: plain.ProtocolOf(port.AppProtocol)}
}

// portsOf returns those of any of the three service resources.
func portsOf(r *api.Resource) []api.ServicePort {
	switch spec := r.Spec.(type) {
	case *api.MeshService:
		return spec.Ports
	case *api.MeshExternalService:
		return []api.ServicePort{{Port: spec.Match.Port, AppProtocol: spec.Match.Protocol}}
	default:
		var ports []api.ServicePort
		for _, port := range r.Spec.(*api.MeshMultiZoneService).Ports {
			ports = append(ports, api.ServicePort{Name: valueOr(port.Name, ""), Port: uint32(port.Port), AppProtocol: port.AppProtocol})
		}
		return ports
	}
}

// parts are the ports of MeshServices that a service consists of, in no order.
func (b *builder) parts(s service) []service {
	if s.is(api.MeshServiceType) {
		return []service{s}
	}
	if !s.is(api.MeshMultiZoneServiceType) {
		return nil
	}
	var parts []service
	labels := s.resource.Spec.(*api.MeshMultiZoneService).Selector.MeshService.MatchLabels
	for _, r := range b.filed[b.dependOn(named(servicesCalled, s.resource.Mesh, labels[api.DisplayNameLabel]))] {
		if r.Type != api.MeshServiceType || !inventory.HasLabels(r, labels) {
			continue
		}
		if i := slices.IndexFunc(portsOf(r), func(port api.ServicePort) bool { return port.Port == s.port.Port }); i >= 0 {
			parts = append(parts, onPort(r, portsOf(r)[i]))
		}
	}
	return parts
}

func destinationKinds() map[api.Type]plain.Kind {
	return map[api.Type]plain.Kind{
		api.MeshServiceType: plain.MeshService, api.MeshMultiZoneServiceType: plain.MultiZone, api.MeshExternalServiceType: plain.External,
	}
}

func (b *builder) destination(s service, protocol plain.Protocol) plain.Destination {
	if s.resource != nil {
		return plain.ToResource(protocol, destinationKinds()[s.resource.Type], s.resource.Name, s.port.Port).Placed(b.placement(s))
	}
	return plain.ToTagged(protocol, s.tags).Placed(b.placement(s))
}

// serviceAt is the reverse of destination.
func (b *builder) serviceAt(to plain.Destination) (service, bool) {
	if to.Kind == plain.Tagged {
		return service{tags: to.Tags()}, b.proxy.Mesh != ""
	}
	name, number := to.ServicePort()
	for typ, kind := range destinationKinds() {
		if kind != to.Kind {
			continue
		}
		if r := b.get(api.Key{Type: typ, Mesh: b.proxy.Mesh, Name: name}); r != nil {
			if i := slices.IndexFunc(portsOf(r), func(port api.ServicePort) bool { return port.Port == number }); i >= 0 {
				return onPort(r, portsOf(r)[i]), true
			}
		}
	}
	return service{}, false
}

// isMeantBy reports whether a "to" reference in a policy covers the service.
// A producer reaches all callers, so a tag must not take it beyond the services of its own zone and namespace.
func (s service) isMeantBy(ref api.TargetRef, policy *api.Resource) bool {
	tag, isTag := servicetag.Parse(ref.Name)
	isProducer := policy.Labels[api.PolicyRoleLabel] == api.RoleProducer
	switch {
	case ref.Kind == api.KindMesh:
		return true
	case s.resource == nil:
		return ref.Kind == api.KindMeshService && ref.Name == s.name() && (!isProducer || tag.Namespace == policy.Namespace())
	case !s.is(api.Type(ref.Kind)):
		return false
	case isTag && ref.SectionName == "":
		return s.name() == tag.Name && s.resource.Namespace() == tag.Namespace && (tag.Port == 0 || tag.Port == s.port.Port) &&
			(!isProducer || tag.Namespace == policy.Namespace() && s.resource.Zone() == policy.Zone())
	default:
		return isServiceNamedBy(ref, policy, s.resource) && (ref.SectionName == "" || ref.SectionName == s.port.SectionName())
	}
}

// tagged takes the protocol from the zone's own inbounds, and only without any from those of other zones.
func (b *builder) tagged(tags map[string]string) service {
	topic := b.dependOn(named(protocolOf, b.proxy.Mesh, tags[meshpb.ServiceTag]))
	return service{tags: tags, protocol: cmp.Or(b.protocol(topic), b.remoteProtocols[topic])}
}

// resolve finds the backend that a reference in owner means.
func (b *builder) resolve(ref api.BackendRef, owner *api.Resource) (service, error) {
	s, err := b.lookUp(ref, owner)
	if isRoute := owner.Type == api.MeshHTTPRouteType || owner.Type == api.MeshTCPRouteType; err != nil || !isRoute || s.protocol == "" {
		return s, err
	}
	// A route and the service that it names come from different zones, in either order.
	if placement := b.placement(s); placement.Via != "" && !b.isReachable(s, placement) {
		return service{}, fmt.Errorf("%s has no ready endpoint in any zone that can be reached", b.destination(s, s.protocol).Placed(plain.Placement{}))
	}
	return s, nil
}

// lookUp takes, as Kuma does, a MeshService with a name and no port for a service tag.
func (b *builder) lookUp(ref api.BackendRef, owner *api.Resource) (service, error) {
	if byTag := ref.Port == nil && ref.SectionName == "" && ref.Name != ""; ref.Kind == api.KindMeshServiceSubset || ref.Kind == api.KindMeshService && byTag {
		return b.tagged(tagsOf(ref.TargetRef)), nil
	}
	found := b.findService(ref.TargetRef, owner)
	if found == nil {
		return service{}, notFound(ref.TargetRef, owner)
	}
	ports, number := portsOf(found), valueOr(ref.Port, 0)
	i := slices.IndexFunc(ports, func(port api.ServicePort) bool {
		if ref.SectionName != "" {
			return port.SectionName() == ref.SectionName
		}
		return number == 0 && len(ports) == 1 || port.Port == number
	})
	if i < 0 {
		return service{}, fmt.Errorf("%s %s has no such port; it has %v", found.Type, found.DisplayName(), portNames(ports))
	}
	return onPort(found, ports[i]), nil
}

func (b *builder) findService(ref api.TargetRef, owner *api.Resource) *api.Resource {
	var matches []*api.Resource
	for _, candidate := range b.filed[b.dependOn(named(servicesCalled, b.proxy.Mesh, cmp.Or(ref.Name, ref.Labels[api.DisplayNameLabel])))] {
		if candidate.Type == api.Type(ref.Kind) && isServiceNamedBy(ref, owner, candidate) {
			matches = append(matches, candidate)
		}
	}
	if len(matches) == 0 {
		return nil
	}
	return slices.MinFunc(matches, compareCandidates)
}

// compareCandidates prefers the zone's own, and then the oldest.
func compareCandidates(x, y *api.Resource) int {
	return cmp.Or(compareSet(x.Source.Peer, y.Source.Peer), x.Created.Compare(y.Created), cmp.Compare(x.Name, y.Name))
}

// isServiceNamedBy lets a name in a zone reach a service of the global too, which Kuma does not.
func isServiceNamedBy(ref api.TargetRef, owner, r *api.Resource) bool {
	return isNamedBy(ref, owner, r) ||
		r.Type != api.MeshServiceType && r.Zone() == "" && r.DisplayName() == ref.Name && (ref.Namespace == "" || ref.Namespace == r.Namespace())
}

func notFound(ref api.TargetRef, owner *api.Resource) error {
	switch {
	case ref.Name == "":
		return fmt.Errorf("no %s has the labels %v", ref.Kind, ref.Labels)
	case ref.Kind != api.KindMeshService:
		return fmt.Errorf("there is no %s %s", ref.Kind, ref.Name)
	case owner.Zone() == "":
		return errors.New("a name in a policy of the global does not reach a zone's MeshService; use labels: {" + api.DisplayNameLabel + ": " + ref.Name + "}")
	default:
		return fmt.Errorf("there is no MeshService %s; write one, or set meshServices.mode on the Mesh to have them generated", ref.Name)
	}
}

func portNames(ports []api.ServicePort) []string {
	names := make([]string, len(ports))
	for i, port := range ports {
		if names[i] = strconv.Itoa(int(port.Port)); port.SectionName() != names[i] {
			names[i] += "/" + port.Name
		}
	}
	return names
}
