package reconcile

import (
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// ResourceFilter reports whether a peer is to hold a resource. It runs for each
// peer at the time of sending, so it must be cheap, and it must give the same
// answer for the same arguments. Of state it may read the peer's own Zone, and
// whether other Zones are enabled: a change of those re-evaluates every resource.
// It may be asked about a deleted resource, whose spec is empty.
type ResourceFilter func(state store.Reader, peer Peer, r *api.Resource) bool

// Any is the filter that lets every resource pass.
func Any(store.Reader, Peer, *api.Resource) bool { return true }

// IsLocallyOriginated reports whether a resource was written to this process,
// which is of the given kind, rather than synced to it.
func IsLocallyOriginated(here api.Origin, r *api.Resource) bool {
	origin, labelled := r.Labels[api.OriginLabel]
	return r.Source.Peer == "" && (!labelled || origin == string(here))
}

// ZoneProvidedFilter lets pass what a zone sends to the global: its own resources.
func ZoneProvidedFilter(state store.Reader, global Peer, r *api.Resource) bool {
	return state.Types().Get(r.Type).Flow.Has(api.FlowUp) && IsLocallyOriginated(api.OriginZone, r) && !isSyncDisabled(r) &&
		FeatureLackedFor(global.Features, r.Type) == ""
}

// GlobalProvidedFilter lets pass what the global sends to a zone: its own
// resources and what other zones share, less what [WithheldBecause] explains.
func GlobalProvidedFilter(state store.Reader, zone Peer, r *api.Resource) bool {
	return IsMeantForZone(state, zone.Name, r) && WithheldBecause(state, zone, r) == ""
}

// IsAlikeForZones is the argument of [SnapshotGenerator.ShareVerdicts] for [GlobalProvidedFilter].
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

func isSyncDisabled(r *api.Resource) bool { return r.Labels[api.SyncLabel] == "disabled" }
