package services

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
)

// Generator is the value of api.ManagedByLabel on a generated service.
const Generator = "meshservice-generator"

// wanted returns a service as it should be, or nil if it should not be.
func (c *Controller) wanted(key api.Key) *api.Resource {
	current := c.state.Get(key)
	expiry, expiring := c.expiries[key]
	delete(c.expiries, key)
	switch {
	case current != nil && current.Source.Peer != "":
		return current
	case current != nil && current.Labels[api.ManagedByLabel] != Generator:
		return c.observed(current) // a written one wins
	case !c.generatesIn(key.Mesh):
		return nil
	}
	if generated := c.generate(key); generated != nil {
		return c.observed(generated)
	}
	if !expiring {
		expiry = time.Now().Add(c.grace)
	}
	if current == nil {
		return nil
	}
	if c.expiries[key] = expiry; time.Now().Before(expiry) {
		return c.observed(current)
	}
	return nil
}

func (c *Controller) generatesIn(mesh string) bool {
	resource := c.state.Get(api.Key{Type: api.MeshType, Name: mesh})
	return resource != nil && resource.Spec.(*meshpb.Mesh).GetMeshServices().GetMode() != meshpb.MeshServices_Disabled
}

// generate returns the service of a service tag, or nil if no inbound has the tag.
func (c *Controller) generate(key api.Key) *api.Resource {
	selector := map[string]string{meshpb.ServiceTag: key.Name}
	members := slices.Collect(c.dataplanes.Tagged(key.Mesh, selector))
	if len(members) == 0 || !api.IsDNSLabel(key.Name) {
		return nil
	}
	// Where inbounds disagree about a port, the oldest Dataplane decides: a newcomer changes nothing.
	slices.SortStableFunc(members, func(a, b inventory.Member) int {
		return cmp.Or(a.Dataplane.Created.Compare(b.Dataplane.Created), cmp.Compare(a.Dataplane.Name, b.Dataplane.Name))
	})
	ports := map[uint32]api.ServicePort{}
	for _, m := range members {
		if number := m.Inbound.GetPort(); ports[number].Port == 0 {
			ports[number] = api.ServicePort{
				Name: m.Inbound.SectionName(), Port: number, TargetPort: &api.IntOrString{Int: int32(number)}, AppProtocol: m.Inbound.AppProtocol(),
			}
		}
	}
	return &api.Resource{
		Key: key,
		Labels: map[string]string{
			api.MeshLabel: key.Mesh, api.OriginLabel: string(api.OriginZone), api.ZoneLabel: c.zone, api.EnvLabel: "universal",
			api.DisplayNameLabel: key.Name, api.ManagedByLabel: Generator,
		},
		Spec: &api.MeshService{
			Selector: api.ServiceSelector{DataplaneTags: selector},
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
		if m.Inbound.IsReady() {
			spec.State = api.ServiceAvailable
		}
		if tag := m.Inbound.Service(); tag != "" {
			tags[tag] = true
		}
	}
	for _, tag := range slices.Sorted(maps.Keys(tags)) {
		spec.Identities = append(spec.Identities, api.ServiceIdentity{Type: "ServiceTag", Value: tag})
	}
	updated := *service
	updated.Spec = &spec
	return &updated
}
