// Package audience says which zones get a resource, and why the others do not. The filters of
// package reconcile send by these rules, and the status of a change explains by them.
package audience

import (
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/labelset"
	"github.com/kds-mesh/kds/internal/policyrole"
	"github.com/kds-mesh/kds/store"
)

// IsMeantForZone reports whether a resource on the global is of a kind that a
// zone gets. Nothing returns to the zone that it came from.
func IsMeantForZone(state store.Reader, zone string, r *api.Resource) bool {
	flow := state.Types().Get(r.Type).Flow
	if IsLocallyOriginated(api.OriginGlobal, r) {
		return flow.Has(api.FlowDown) && !isPrivateToGlobal(r)
	}
	if _, isPolicy := r.Spec.(api.Policy); isPolicy && r.Labels[api.PolicyRoleLabel] != api.RoleProducer {
		return false
	}
	return flow.Has(api.FlowAcross) && r.Zone() != zone
}

// WithheldBecause says why a zone does not get a resource that is meant for it,
// or returns "" if it does.
func WithheldBecause(state store.Reader, zone string, has features.Features, r *api.Resource) string {
	if IsSyncDisabled(r) {
		return "it is labelled " + api.SyncLabel + ": disabled"
	}
	if feature := missingFeature(has, r); feature != "" {
		return "the zone lacks the feature " + feature
	}
	if !addressesZone(state, zone, r) {
		return "its labels address other zones"
	}
	if IsLocallyOriginated(api.OriginGlobal, r) {
		return ""
	}
	if !IsEnabled(state.Get(ZoneKey(r.Zone()))) {
		return "it comes from a disabled zone"
	}
	if policy, ok := r.Spec.(api.Policy); ok {
		return producerWithheldBecause(zone, r, policy)
	}
	return ""
}

// FeatureLackedFor returns the feature that a link lacks to carry a type of kds's own, or "".
func FeatureLackedFor(has features.Features, typ api.Type) string {
	switch {
	case typ == api.EnvoyConfigType && !has.HasFeature(features.EnvoyConfig):
		return features.EnvoyConfig
	case typ == api.MeshPhaseType && !has.HasFeature(features.Watermark):
		return features.Watermark
	default:
		return ""
	}
}

func missingFeature(has features.Features, r *api.Resource) string {
	if feature := FeatureLackedFor(has, r.Type); feature != "" {
		return feature
	}
	lacks := func(feature string) bool { return !has.HasFeature(feature) }
	policy, isPolicy := r.Spec.(api.Policy)
	switch {
	case isPolicy && r.Source.Peer != "" && lacks(features.ProducerPolicyFlow):
		return features.ProducerPolicyFlow
	case isPolicy && policy.Target() == nil && lacks(features.OptionalTopLevelTargetRef):
		return features.OptionalTopLevelTargetRef
	case selectsMultiZoneServices(r) && lacks(features.HostnameGeneratorMultiZoneSelector):
		return features.HostnameGeneratorMultiZoneSelector
	case IsZoneTokenKey(r) && lacks(features.ZoneToken):
		return features.ZoneToken
	default:
		return ""
	}
}

func selectsMultiZoneServices(r *api.Resource) bool {
	generator, ok := r.Spec.(*api.HostnameGenerator)
	return ok && generator.Selector.MeshMultiZoneService != nil
}

// producerWithheldBecause checks the role again, so that a label alone does not
// let one zone configure the traffic of the others.
func producerWithheldBecause(zone string, r *api.Resource, policy api.Policy) string {
	if !policyrole.IsProducer(r) {
		return "it is labelled a producer, but configures more than calls to its own services"
	}
	if target := policy.Target(); target != nil && target.Kind == api.KindMeshSubset {
		if only, ok := target.Tags[api.ZoneLabel]; ok && only != zone {
			return "it selects proxies of another zone"
		}
	}
	return ""
}

// addressesZone evaluates the labels that name a resource's recipients.
func addressesZone(state store.Reader, zone string, r *api.Resource) bool {
	var hasNames, hasSelector, mismatch bool
	for key, value := range r.Labels {
		if name, ok := strings.CutPrefix(key, api.ToZoneLabelPrefix); ok {
			if hasNames = true; name == zone {
				return true
			}
		}
		if label, ok := strings.CutPrefix(key, api.ToZonesWithLabelPrefix); ok {
			record := state.Get(ZoneKey(zone))
			hasSelector = true
			mismatch = mismatch || record == nil || !labelset.HasAll(record.Labels, map[string]string{label: value})
		}
	}
	if hasSelector {
		return !mismatch
	}
	return !hasNames
}

// ZoneKey is that of the Zone of a name.
func ZoneKey(name string) api.Key { return api.Key{Type: api.ZoneType, Name: name} }

// IsEnabled is true for a zone that has no record.
func IsEnabled(zone *api.Resource) bool { return zone == nil || zone.Spec.(*systempb.Zone).IsEnabled() }

// IsAlikeForZones reports whether these rules give one answer for all zones with the same features, but the one that a resource came from.
func IsAlikeForZones(r *api.Resource) bool {
	for key := range r.Labels {
		if strings.HasPrefix(key, api.ToZoneLabelPrefix) || strings.HasPrefix(key, api.ToZonesWithLabelPrefix) {
			return false
		}
	}
	// A zone's policy may select the proxies of one other zone.
	policy, isPolicy := r.Spec.(api.Policy)
	return !isPolicy || IsLocallyOriginated(api.OriginGlobal, r) || policy.Target().OrMesh().Kind != api.KindMeshSubset
}

// IsSyncDisabled reports whether a resource stays where it was written.
func IsSyncDisabled(r *api.Resource) bool { return r.Labels[api.SyncLabel] == "disabled" }

// IsLocallyOriginated reports whether a resource was written to this process, which is of the given kind.
func IsLocallyOriginated(here api.Origin, r *api.Resource) bool {
	origin, labelled := r.Labels[api.OriginLabel]
	return r.Source.Peer == "" && (!labelled || origin == string(here))
}
