package reconcile

import (
	"iter"
	"maps"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// Start returns the delta for a peer that holds the given versions.
func (r *Reconciler) Start(held Versions) Delta {
	var p plan
	surplus := maps.Clone(held)
	items, expected := r.restart()
	if len(held) == 0 {
		p.items, p.writtenAt = make([]*Item, 0, expected), make([]api.Revision, 0, expected)
	}
	for item, revision := range items {
		if delete(surplus, item.ID); held[item.ID] != item.Version {
			p.write(item, revision)
		}
	}
	for id := range surplus {
		r.spared[id] = true
	}
	r.planSpared(&p)
	return p.delta(r.sent.state.Cursor())
}

// Resume returns the delta for a peer that presents only a cursor and the digest
// of its versions. If ok is false, the peer must list them for Start.
func (r *Reconciler) Resume(cursor store.Cursor, heldDigest string) (delta Delta, ok bool) {
	var sum digest
	items, _ := r.restart()
	for item := range items {
		sum.add(item.fingerprint)
	}
	wanted := sum.String()
	if wanted == heldDigest {
		return Delta{Cursor: r.sent.state.Cursor()}, true
	}
	changes, complete := r.sent.state.Changes(cursor.Revision)
	if !complete || !r.source.InLineage(cursor) {
		return Delta{}, false
	}
	p := plan{removedAt: r.deletionsSince(cursor.Revision)}
	for change := range changes {
		if !change.Deleted && slices.Contains(r.sent.types, change.Resource.Type) {
			if item := r.itemOf(change.Resource); item != nil {
				p.write(item, change.Resource.Version)
			}
		}
	}
	// The state at the cursor is gone, so this can miss what a filter has hidden
	// since. The digest lets the receiver notice.
	delta = p.delta(r.sent.state.Cursor())
	delta.Digest = wanted
	return delta, !delta.IsEmpty()
}

// restart moves to the newest state, and yields each item that the peer should hold there with the revision that
// wrote it. Expected is about their number, or 0 if that is unknown.
func (r *Reconciler) restart() (items iter.Seq2[*Item, api.Revision], expected int) {
	r.sent, r.rejected = r.sent.at(r.source.Snapshot()), rejections{}
	r.unmappable, r.spared, r.collisions = map[api.Key]mapFailure{}, map[ItemID]bool{}, map[api.Key]string{}
	if r.sent.isShared() {
		shared := r.sent.view.listings.since(r.sent, r.source)
		if r.sent = r.sent.at(shared.state); shared.fits(r.sent) {
			return r.itemsIn(shared), len(shared.rows)
		}
	}
	r.sent.claimAll()
	return func(yield func(*Item, api.Revision) bool) {
		for resource := range r.sent.resources() {
			if item := r.itemOf(resource); item != nil && !yield(item, resource.Version) {
				return
			}
		}
	}, 0
}

func (r *Reconciler) itemsIn(shared *listing) iter.Seq2[*Item, api.Revision] {
	return func(yield func(*Item, api.Revision) bool) {
		for i := range shared.rows {
			row := &shared.rows[i]
			item := row.item
			if !row.holdsFor(r.sent.peer.Name) {
				item = r.itemOf(row.resource)
			}
			if item != nil && !yield(item, row.version) {
				return
			}
		}
	}
}

// planSpared removes what the peer holds in surplus. What it holds of a resource
// that cannot be mapped has an unknown name, so the surplus of that type waits.
func (r *Reconciler) planSpared(p *plan) {
	if len(r.spared) == 0 {
		return
	}
	for _, item := range p.items {
		delete(r.spared, item.ID)
	}
	waiting := map[api.Type]bool{}
	for key := range r.unmappable {
		waiting[key.Type] = true
	}
	var deletedAt map[ItemID]api.Revision
	for id := range r.spared {
		if waiting[id.Type] {
			continue
		}
		if deletedAt == nil {
			deletedAt = r.deletionsSince(0)
		}
		p.remove(id, deletedAt[id])
		delete(r.spared, id)
	}
}

// deletionsSince names the deleted items as well as their tombstones allow.
func (r *Reconciler) deletionsSince(since api.Revision) map[ItemID]api.Revision {
	deletedAt := map[ItemID]api.Revision{}
	changes, _ := r.sent.state.Changes(since)
	for change := range changes {
		if change.Deleted && slices.Contains(r.sent.types, change.Resource.Type) {
			if e := r.sent.claim(change.Resource); e != nil && e.err == nil {
				deletedAt[e.item.ID] = change.Resource.Version
			}
		}
	}
	return deletedAt
}
