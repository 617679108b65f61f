package reconcile

import (
	"maps"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// Reconciler keeps one peer in step with the store for some types. Begin with
// Start or Resume, follow with Next, and Settle each delta that was sent before
// asking for another. It is not safe for concurrent use.
type Reconciler struct {
	source store.Store
	// sent is what the peer holds once it has taken every delta so far.
	sent     Snapshot
	rejected rejections
	// unmappable is the resources whose newest version has no item.
	unmappable map[api.Key]mapFailure
	// spared is what the peer held at the start and may be a copy of one of those.
	spared map[ItemID]bool
	// collisions says why a resource is not sent although it has an item.
	collisions map[api.Key]string
}

type mapFailure struct {
	reason string
	// held is the item that the peer still has of the resource, if that is known.
	held *Item
}

// NewReconciler returns a reconciler for types that are all insights or none.
func NewReconciler(generator *SnapshotGenerator, peer Peer, types []api.Type) *Reconciler {
	return &Reconciler{source: storeOf(generator.store, types), sent: generator.GenerateSnapshot(peer, types)}
}

// Revision is the revision that the deltas so far lead to.
func (r *Reconciler) Revision() api.Revision { return r.sent.state.Cursor().Revision }

// entryOf returns the peer's form of a resource, or nil. It notes a collision.
func (r *Reconciler) entryOf(resource *api.Resource) *entry {
	e := r.sent.claim(resource)
	if owner := r.sent.rival(resource, e); owner != nil {
		r.collisions[resource.Key] = describeCollision(e.item.ID, owner, resource)
		return nil
	}
	return e
}

// itemOf returns the item that the peer should hold, or nil. It notes a failure.
func (r *Reconciler) itemOf(resource *api.Resource) *Item {
	e := r.entryOf(resource)
	if e == nil {
		return nil
	}
	if e.err != nil {
		r.unmappable[resource.Key] = mapFailure{reason: e.err.Error()}
	}
	return e.item
}

// Verify returns an empty delta with the digest of what the peer should hold.
func (r *Reconciler) Verify() Delta {
	return Delta{Cursor: r.sent.state.Cursor(), Digest: r.sent.digest()}
}

// Repeat returns a delta with every item so far, for a peer that cannot take a digest.
func (r *Reconciler) Repeat() Delta {
	delta := Delta{Cursor: r.sent.state.Cursor()}
	for item, err := range r.sent.Items() {
		if err == nil && !r.rejected.has(item.ID) {
			delta.Items = append(delta.Items, item)
		}
	}
	return delta
}

// Settle records the peer's verdict on a delta: what is not rejected was taken.
func (r *Reconciler) Settle(delta Delta, rejected []Rejection) { r.rejected.settle(delta, rejected) }

// Retry returns a delta that presents again all that the peer rejected and does not hold back.
func (r *Reconciler) Retry() Delta { return r.rejected.retry(r.sent.state.Cursor()) }

// Rejections returns what the peer has rejected and not taken since, in order.
func (r *Reconciler) Rejections() []Rejection { return r.rejected.list() }

// Failures says, in order, why resources could not be mapped.
func (r *Reconciler) Failures() []string {
	var reasons []string
	for _, failure := range r.unmappable {
		reasons = append(reasons, failure.reason)
	}
	slices.Sort(reasons)
	return reasons
}

// Collisions says, in order, which resources are not sent because an older one has their name on the wire.
func (r *Reconciler) Collisions() []string {
	if len(r.collisions) == 0 {
		return nil // asked after every change, and the iterator would allocate
	}
	return slices.Sorted(maps.Values(r.collisions))
}
