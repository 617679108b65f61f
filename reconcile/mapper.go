package reconcile

import (
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/audience"
)

// ResourceMapper returns a resource as peers with the given features are to see
// it. It must not change its argument: see [api.Resource.Clone]. Its result is
// shared by all such peers, and kept for as long as the resource is unchanged.
// If it fails, peers keep the version that they have.
type ResourceMapper func(peerFeatures features.Features, r *api.Resource) (*api.Resource, error)

// NoopResourceMapper returns the resource as it is.
func NoopResourceMapper(_ features.Features, r *api.Resource) (*api.Resource, error) { return r, nil }

// If returns a mapper that applies mapper to the resources that meet condition.
func If(condition func(*api.Resource) bool, mapper ResourceMapper) ResourceMapper {
	return func(peerFeatures features.Features, r *api.Resource) (*api.Resource, error) {
		if !condition(r) {
			return NoopResourceMapper(peerFeatures, r)
		}
		return mapper(peerFeatures, r)
	}
}

// CompositeResourceMapper returns a mapper that applies mappers in order, up to
// the first that fails. It skips nil ones.
func CompositeResourceMapper(mappers ...ResourceMapper) ResourceMapper {
	return func(peerFeatures features.Features, r *api.Resource) (*api.Resource, error) {
		for _, mapper := range mappers {
			if mapper == nil {
				continue
			}
			var err error
			if r, err = mapper(peerFeatures, r); err != nil {
				return nil, err
			}
		}
		return r, nil
	}
}

// GlobalResourceMapper returns the mapper for what the global sends to zones. It
// sets the origin and the display name, strips the status, and adds the hash
// suffix for zones that have that feature.
func GlobalResourceMapper(types *api.Types) ResourceMapper {
	return CompositeResourceMapper(
		func(_ features.Features, r *api.Resource) (*api.Resource, error) {
			r = withOrigin(r, api.OriginGlobal)
			r.Status = nil
			return r, nil
		},
		If(audience.IsZoneTokenKey, audience.ToPublicKey),
		If(func(r *api.Resource) bool { return !types.Get(r.Type).KeepsName },
			func(zoneFeatures features.Features, r *api.Resource) (*api.Resource, error) {
				if zoneFeatures.HasFeature(features.HashSuffix) {
					r = withHashedName(r)
				}
				return r, nil
			}),
	)
}

// ZoneResourceMapper returns the mapper for what a zone sends to the global. It
// sets the origin, the zone and the display name, and adds the hash suffix for a
// global that has that feature.
func ZoneResourceMapper(zone string) ResourceMapper {
	return func(globalFeatures features.Features, r *api.Resource) (*api.Resource, error) {
		r = withOrigin(r, api.OriginZone)
		r.Labels[api.ZoneLabel] = zone
		if _, isProxy := api.ProxyKindOf(r.Type); isProxy && r.Namespace() != "" && r.Name == r.DisplayName() {
			r.Labels[api.PlainNameLabel] = "true"
		}
		r.Spec = withServedNamesOnly(r.Spec)
		if globalFeatures.HasFeature(features.HashSuffix) {
			r = withHashedName(r)
		}
		return r, nil
	}
}

// withServedNamesOnly spares the other zones the steps before and after a name is served.
func withServedNamesOnly(spec api.Spec) api.Spec {
	ingress, ok := spec.(*meshpb.ZoneIngress)
	if !ok || len(ingress.GetServerNames().GetComing())+len(ingress.GetServerNames().GetLeaving()) == 0 {
		return spec
	}
	ingress = proto.CloneOf(ingress)
	ingress.ServerNames.Coming, ingress.ServerNames.Leaving = nil, nil
	return ingress
}

func withOrigin(r *api.Resource, origin api.Origin) *api.Resource {
	r = r.Clone()
	r.Labels[api.OriginLabel], r.Labels[api.DisplayNameLabel] = string(origin), r.DisplayName()
	return r
}

func withHashedName(r *api.Resource) *api.Resource {
	renamed := *r
	renamed.Name = HashedName(r.Mesh, r.DisplayName(), r.Zone(), r.Namespace())
	return &renamed
}
