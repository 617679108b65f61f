package services

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/internal/naming"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
)

// Generator is the value of api.ManagedByLabel on a generated service.
const Generator = "meshservice-generator"

// wanted returns a service as it should be, or nil if it should not be.
func (c *Controller) wanted(key api.Key) *api.Resource {
	current := c.state.Get(key)
	expiries := c.expiries[key]
	delete(c.expiries, key)
	delete(c.unserved, key)
	switch {
	case current != nil && current.Source.Peer != "":
		return current
	case current != nil && current.Labels[api.ManagedByLabel] != Generator:
		return c.observed(current) // a written one wins
	case !AreGeneratedIn(c.state.Get(api.Key{Type: api.MeshType, Name: key.Mesh})):
		return nil
	}
	ports := c.servedPorts(key)
	if current != nil {
		c.keepLeavingPorts(current, ports, expiries)
	}
	if len(ports) == 0 {
		return nil
	}
	return c.observed(c.generate(key, ports))
}

// keepLeavingPorts adds to ports those that the service has lost within the grace.
func (c *Controller) keepLeavingPorts(current *api.Resource, ports map[uint32]api.ServicePort, known portExpiries) {
	expiries := portExpiries{}
	for _, port := range current.Spec.(*api.MeshService).Ports {
		if _, served := ports[port.Port]; served {
			continue
		}
		expiries[port.Port] = cmp.Or(known[port.Port], time.Now().Add(c.grace))
		if !time.Now().Before(expiries[port.Port]) {
			continue
		}
		for _, other := range ports {
			if other.Name == port.Name {
				port.Name = strconv.Itoa(int(port.Port)) // the name has moved to another number
			}
		}
		ports[port.Port] = port
	}
	if len(expiries) > 0 {
		c.expiries[current.Key] = expiries
	}
}

// AreGeneratedIn reports whether zones generate the services of a Mesh, which may be nil.
func AreGeneratedIn(mesh *api.Resource) bool {
	return mesh != nil && mesh.Spec.(*meshpb.Mesh).GetMeshServices().GetMode() != meshpb.MeshServices_Disabled
}

func selectorOf(key api.Key) map[string]string {
	return map[string]string{meshpb.ServiceTag: key.Name}
}

// servedPorts returns the ports of the inbounds that have a service tag.
func (c *Controller) servedPorts(key api.Key) map[uint32]api.ServicePort {
	ports := map[uint32]api.ServicePort{}
	if !naming.IsDNSLabel(key.Name) {
		return ports
	}
	members := slices.Collect(c.dataplanes.Tagged(key.Mesh, selectorOf(key)))
	// Where inbounds disagree about a port, the oldest Dataplane decides: a newcomer changes nothing.
	slices.SortStableFunc(members, func(a, b inventory.Member) int {
		return cmp.Or(a.Dataplane.Created.Compare(b.Dataplane.Created), cmp.Compare(a.Dataplane.Name, b.Dataplane.Name))
	})
	for _, m := range members {
		if number := m.Inbound.GetPort(); ports[number].Port == 0 {
			ports[number] = api.ServicePort{
				Name: m.Inbound.SectionName(), Port: number, TargetPort: &api.IntOrString{Int: int32(number)}, AppProtocol: m.Inbound.AppProtocol(),
			}
		}
	}
	return ports
}

func (c *Controller) generate(key api.Key, ports map[uint32]api.ServicePort) *api.Resource {
	return &api.Resource{
		Key: key,
		Labels: map[string]string{
			api.MeshLabel: key.Mesh, api.OriginLabel: string(api.OriginZone), api.ZoneLabel: c.zone, api.EnvLabel: "universal",
			api.DisplayNameLabel: key.Name, api.ManagedByLabel: Generator,
		},
		Spec: &api.MeshService{
			Selector: api.ServiceSelector{DataplaneTags: selectorOf(key)},
			Ports:    slices.SortedFunc(maps.Values(ports), func(a, b api.ServicePort) int { return cmp.Compare(a.Port, b.Port) }),
		},
	}
}

// observed returns a service with the state and identities that its Dataplanes give it.
func (c *Controller) observed(service *api.Resource) *api.Resource {
	spec := *service.Spec.(*api.MeshService)
	spec.State, spec.Identities = api.ServiceUnavailable, nil
	tags := map[string]bool{}
	for m := range c.dataplanes.Members(service) {
		if !slices.ContainsFunc(spec.Ports, m.Serves) {
			continue
		}
		if m.IsReady() {
			spec.State = api.ServiceAvailable
		}
		if tag := m.Inbound.Service(); tag != "" {
			tags[tag] = true
		}
	}
	for _, tag := range slices.Sorted(maps.Keys(tags)) {
		spec.Identities = append(spec.Identities, api.ServiceIdentity{Type: "ServiceTag", Value: tag})
	}
	if spec.State == api.ServiceAvailable && c.awaitsIngress(service) {
		spec.State, c.unserved[service.Key] = api.ServiceUnavailable, true
	}
	updated := *service
	updated.Spec = &spec
	return &updated
}
