package reconcile

import (
	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/audience"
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
	return audience.IsLocallyOriginated(here, r)
}

// ZoneProvidedFilter lets pass what a zone sends to the global: its own resources.
func ZoneProvidedFilter(state store.Reader, global Peer, r *api.Resource) bool {
	return state.Types().Get(r.Type).Flow.Has(api.FlowUp) && IsLocallyOriginated(api.OriginZone, r) && !audience.IsSyncDisabled(r) &&
		audience.FeatureLackedFor(global.Features, r.Type) == ""
}

// GlobalProvidedFilter lets pass what the global sends to a zone: its own
// resources and what other zones share, less what is labelled to
// stay, is addressed to other zones, comes from a disabled zone, or needs a feature that the zone lacks.
func GlobalProvidedFilter(state store.Reader, zone Peer, r *api.Resource) bool {
	return audience.IsMeantForZone(state, zone.Name, r) && audience.WithheldBecause(state, zone.Name, zone.Features, r) == ""
}
