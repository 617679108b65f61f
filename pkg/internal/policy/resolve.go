package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// service is something that an outbound or a route sends traffic to: inbounds
// with some tags, or a port of a MeshService.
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

func (s service) destination(protocol plain.Protocol) plain.Destination {
	if s.resource != nil {
		return plain.ToMeshService(protocol, s.resource.Name, s.port.Port)
	}
	return plain.ToTagged(protocol, s.tags)
}

// isMeantBy reports whether a "to" reference in a policy covers the service.
func (s service) isMeantBy(ref api.TargetRef, policy *api.Resource) bool {
	switch {
	case ref.Kind != api.KindMeshService:
		return ref.Kind == api.KindMesh
	case s.resource == nil:
		return ref.Name == s.name()
	}
	if old, ok := parseOldName(ref.Name); ok && ref.SectionName == "" {
		return s.name() == old.name && s.resource.Namespace() == old.namespace && (old.port == 0 || old.port == s.port.Port)
	}
	return isNamedBy(ref, policy, s.resource) && (ref.SectionName == "" || ref.SectionName == s.port.SectionName())
}

// oldName is Kuma's service tag for a Kubernetes Service: <name>_<namespace>_svc[_<port>].
type oldName struct {
	name, namespace string
	port            uint32
}

func parseOldName(text string) (oldName, bool) {
	parts := strings.Split(text, "_")
	if len(parts) < 3 || len(parts) > 4 || parts[2] != "svc" {
		return oldName{}, false
	}
	if len(parts) == 3 {
		return oldName{name: parts[0], namespace: parts[1]}, true
	}
	port, err := strconv.ParseUint(parts[3], 10, 16)
	return oldName{parts[0], parts[1], uint32(port)}, err == nil
}

func (b *builder) tagged(tags map[string]string) service {
	return service{tags: tags, protocol: b.protocol(b.dependOn(named(protocolOf, b.proxy.Mesh, tags[meshpb.ServiceTag])))}
}

// resolve finds the backend that a reference in owner means. As in Kuma, a
// MeshService with a name and no port is a service tag.
func (b *builder) resolve(ref api.BackendRef, owner *api.Resource) (service, error) {
	switch byTag := ref.Port == nil && ref.SectionName == "" && ref.Name != ""; {
	case ref.Kind == api.KindMeshServiceSubset, ref.Kind == api.KindMeshService && byTag:
		return b.tagged(tagsOf(ref.TargetRef)), nil
	case ref.Kind != api.KindMeshService:
		return service{}, fmt.Errorf("kds zones serve no %s", ref.Kind)
	}
	found := b.findService(ref.TargetRef, owner)
	if found == nil {
		return service{}, notFound(ref.TargetRef, owner)
	}
	ports := found.Spec.(*api.MeshService).Ports
	i := slices.IndexFunc(ports, func(port api.ServicePort) bool {
		if ref.SectionName != "" {
			return port.SectionName() == ref.SectionName
		}
		return ref.Port == nil && len(ports) == 1 || ref.Port != nil && port.Port == *ref.Port
	})
	if i < 0 {
		return service{}, fmt.Errorf("MeshService %s has no such port; it has %v", found.DisplayName(), portNames(ports))
	}
	if found.Source.Peer != "" {
		b.problemf("MeshService %s is in zone %s and has no endpoints here: kds zones carry no traffic between zones", found.DisplayName(), found.Zone())
	}
	return service{resource: found, port: ports[i], protocol: plain.ProtocolOf(ports[i].AppProtocol)}, nil
}

// findService takes, of several matches, the zone's own and then the oldest.
func (b *builder) findService(ref api.TargetRef, owner *api.Resource) *api.Resource {
	var matches []*api.Resource
	for _, candidate := range b.filed[b.dependOn(named(servicesCalled, b.proxy.Mesh, cmp.Or(ref.Name, ref.Labels[api.DisplayNameLabel])))] {
		if isNamedBy(ref, owner, candidate) {
			matches = append(matches, candidate)
		}
	}
	if len(matches) == 0 {
		return nil
	}
	return slices.MinFunc(matches, func(x, y *api.Resource) int {
		return cmp.Or(compareSet(x.Source.Peer, y.Source.Peer), x.Created.Compare(y.Created), cmp.Compare(x.Name, y.Name))
	})
}

func notFound(ref api.TargetRef, owner *api.Resource) error {
	switch {
	case ref.Name == "":
		return fmt.Errorf("no MeshService has the labels %v", ref.Labels)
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
