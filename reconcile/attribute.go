package reconcile

import (
	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/features"
)

func attributeToGlobal(_ Peer, r *api.Resource) {
	r.Labels[api.OriginLabel] = string(api.OriginGlobal)
}

// attributeToZone also derives the name, so that a zone cannot take the name of
// another zone's resource or of the global's.
func attributeToZone(zone Peer, r *api.Resource) {
	r.Labels[api.OriginLabel], r.Labels[api.ZoneLabel] = string(api.OriginZone), zone.Name
	r.Labels[api.DisplayNameLabel] = r.DisplayName()
	if r.Name = zone.Name + "." + r.Name; zone.Features.HasFeature(features.HashSuffix) || len(r.Name) > maxNameLength {
		r.Name = HashedName(r.Mesh, r.DisplayName(), zone.Name, r.Namespace())
	}
	correct := func(tags map[string]string) {
		if _, tagged := tags[meshpb.ZoneTag]; tagged {
			tags[meshpb.ZoneTag] = zone.Name
		}
	}
	switch spec := r.Spec.(type) {
	case *meshpb.Dataplane:
		for _, tags := range spec.TagSets() {
			correct(tags)
		}
	case *meshpb.ZoneIngress:
		spec.Zone = zone.Name
		for _, service := range spec.GetAvailableServices() {
			correct(service.GetTags())
		}
	case *meshpb.ZoneEgress:
		spec.Zone = zone.Name
	}
}
