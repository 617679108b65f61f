package reconcile

import (
	"maps"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/audience"
	"github.com/kds-mesh/kds/store"
)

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
		case row.key == audience.ZoneKey(r.sent.peer.Name) && (row.old == nil || row.current == nil || !maps.Equal(row.old.Labels, row.current.Labels)):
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
