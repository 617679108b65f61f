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

// Next returns what has changed for the peer since the last delta. Its cost is
// that of the changes.
func (r *Reconciler) Next() Delta { return r.UpTo(r.source.Snapshot()) }

// UpTo is Next as far as a state of the store, if the deltas have not passed that.
// Peers that are taken to the same states share the work.
func (r *Reconciler) UpTo(state store.Snapshot) Delta {
	if state.Cursor().Revision < r.Revision() {
		return Delta{Cursor: r.sent.state.Cursor()}
	}
	before := r.sent
	r.sent = r.sent.at(state)
	var p plan
	if unmappable := maps.Clone(r.unmappable); !r.planChanges(&p, before) {
		p, r.unmappable = plan{}, unmappable // it says what the peer holds, and the plan is void
		r.planEverything(&p, before)
	}
	r.planSpared(&p)
	return r.rejected.withTieMates(p.delta(r.sent.state.Cursor()))
}

// planChanges reports false if the change feed alone does not tell.
func (r *Reconciler) planChanges(p *plan, before Snapshot) bool {
	changes := r.stepFrom(before)
	if !changes.isComplete {
		return false
	}
	moved := reheld(before, r.sent)
	for i := range changes.rows {
		row := &changes.rows[i]
		switch isShared := row.isShared && row.singled != r.sent.peer.Name; {
		case isShared && row.key.Type == api.ZoneType:
		case row.key == zoneKey(r.sent.peer.Name) && (row.old == nil || row.current == nil || !maps.Equal(row.old.Labels, row.current.Labels)):
			return false
		case moved[row.key], row.key.Type == api.ZoneType && !slices.Contains(r.sent.types, api.ZoneType):
		case isShared:
			if !r.planUncontested(p, row, row.held, row.wanted) {
				return false
			}
		case !r.planUncontested(p, row, before.claim(row.old), r.sent.claim(row.current)):
			return false
		}
	}
	if len(moved) == 0 {
		return true
	}
	// One revision for all keeps the removals of a staged change tied to its writes.
	for _, key := range slices.SortedFunc(maps.Keys(moved), api.Key.Compare) {
		row := &stepped{key: key, revision: r.Revision(), old: before.state.Get(key), current: r.sent.state.Get(key)}
		if slices.Contains(r.sent.types, key.Type) && !r.planUncontested(p, row, before.claim(row.old), r.sent.claim(row.current)) {
			return false
		}
	}
	return true
}

func (r *Reconciler) stepFrom(before Snapshot) *step {
	if !before.isShared() || !r.sent.isShared() || r.Revision() == before.state.Cursor().Revision {
		return newStep(before, r.sent, nil)
	}
	return r.sent.view.steps.between(before, r.sent)
}

// planUncontested reports false if the change may move a name to or from another resource.
func (r *Reconciler) planUncontested(p *plan, row *stepped, held, wanted *entry) bool {
	if len(r.sent.view.otherClaims(row.old, held))+len(r.sent.view.otherClaims(row.current, wanted)) > 0 {
		return false
	}
	delete(r.collisions, row.key)
	r.planEntries(p, row.key, held, wanted, row.revision)
	return true
}

func (r *Reconciler) planEverything(p *plan, before Snapshot) {
	r.sent.claimAll()
	for resource := range r.sent.resources() {
		r.planOne(p, before, resource.Key, resource.Version)
	}
	// The revisions that the feed still has keep a removal tied to its replacement.
	changedAt := map[api.Key]api.Revision{}
	changes, _ := r.sent.state.Changes(before.state.Cursor().Revision)
	for change := range changes {
		changedAt[change.Resource.Key] = change.Resource.Version
	}
	for resource := range before.resources() {
		if r.sent.state.Get(resource.Key) == nil {
			r.planOne(p, before, resource.Key, changedAt[resource.Key])
		}
	}
}

func (r *Reconciler) planOne(p *plan, before Snapshot, key api.Key, revision api.Revision) {
	delete(r.collisions, key)
	r.planEntries(p, key, before.entry(before.state.Get(key)), r.entryOf(r.sent.state.Get(key)), revision)
}

// planEntries takes the peer from one form of a resource to another. Either may be nil.
func (r *Reconciler) planEntries(p *plan, key api.Key, old, wanted *entry, revision api.Revision) {
	held := r.unmappable[key].held
	if old != nil && old.err == nil {
		held = old.item
	}
	if wanted != nil && wanted.err != nil {
		r.unmappable[key] = mapFailure{wanted.err.Error(), held}
		return
	}
	delete(r.unmappable, key)
	if held != nil && (wanted == nil || wanted.item.ID != held.ID) {
		p.remove(held.ID, revision)
	}
	if wanted != nil && (held == nil || held.Version != wanted.item.Version) {
		p.write(wanted.item, revision)
	}
}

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
