package services

import (
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/sni"
)

// awaitsIngress reports whether a service must not yet become available: Kuma's zones go by that
// alone. One ingress that serves it is enough, so that a stuck one does not hold back the others.
func (c *Controller) awaitsIngress(service *api.Resource) bool {
	stored, mesh := c.state.Get(service.Key), c.state.Get(api.Key{Type: api.MeshType, Name: service.Mesh})
	if stored != nil && stored.Spec.(*api.MeshService).State == api.ServiceAvailable ||
		mesh == nil || mesh.Spec.(*meshpb.Mesh).GetMtls().GetEnabledBackend() == "" {
		return false
	}
	awaits := false
	for ingress := range c.state.List(api.ZoneIngressType, "") {
		names := ingress.Spec.(*meshpb.ZoneIngress).GetServerNames()
		if ingress.Source.Peer != "" || !names.GetAcknowledged() || !inventory.IsPresent(ingress) {
			continue
		}
		if slices.ContainsFunc(service.Spec.(*api.MeshService).Ports, func(port api.ServicePort) bool { return names.Serves(sni.OfResource(service, port.Port)) }) {
			return false
		}
		awaits = true
	}
	return awaits
}
