package history

import (
	"slices"
	"strconv"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// Edit is what a transaction did to one resource. A version that does not exist is nil.
type Edit struct {
	Key           api.Key
	Before, After *api.Resource
}

// Recorder is a transaction that notices what is written through it.
type Recorder struct {
	store.Tx
	keys   []api.Key
	before map[api.Key]*api.Resource
}

// NewRecorder wraps a transaction.
func NewRecorder(tx store.Tx) *Recorder {
	return &Recorder{Tx: tx, before: map[api.Key]*api.Resource{}}
}

func (r *Recorder) notice(key api.Key) {
	if _, seen := r.before[key]; !seen {
		r.keys, r.before[key] = append(r.keys, key), r.Get(key)
	}
}

// Put implements store.Tx.
func (r *Recorder) Put(resource *api.Resource) (store.Outcome, error) {
	r.notice(resource.Key)
	return r.Tx.Put(resource)
}

// Delete implements store.Tx.
func (r *Recorder) Delete(key api.Key) bool {
	r.notice(key)
	return r.Tx.Delete(key)
}

// Asked returns the keys that were put or deleted, whether or not that changed them.
func (r *Recorder) Asked() []api.Key { return r.keys }

// Edits returns what has changed so far.
func (r *Recorder) Edits() []Edit {
	var edits []Edit
	for _, key := range r.keys {
		if edit := (Edit{key, r.before[key], r.Get(key)}); edit.Before != edit.After {
			edits = append(edits, edit)
		}
	}
	return edits
}

// Finish adds the edits to the history. It belongs at the end of the transaction.
func (r *Recorder) Finish(note Note) error {
	return Add(r.Tx, note, slices.DeleteFunc(r.Edits(), func(e Edit) bool {
		return e.Key.Type == api.MeshPhaseType || e.After == nil && e.Before.Source.Peer != ""
	}))
}

// Add makes edits the change of a transaction's revision.
func Add(tx store.Tx, note Note, edits []Edit) error {
	if len(edits) == 0 {
		return nil
	}
	tx.SetRecord(changePrefix+Descending(tx.Revision()), encode(Change{note, tx.Revision(), time.Now().UTC(), len(edits)}))
	for _, edit := range edits {
		if err := add(tx, edit); err != nil {
			return err
		}
	}
	return nil
}

func add(tx store.Tx, edit Edit) error {
	entry := Entry{edit.Key, tx.Revision(), store.Configured}
	switch {
	case edit.Before == nil:
		entry.Outcome = store.Created
	case edit.After == nil:
		entry.Outcome = Deleted
	}
	earlier := slices.Collect(Of(tx, edit.Key, 0))
	if len(earlier) > 0 {
		setDeleted(tx, earlier[0], false)
	}
	for _, old := range earlier[min(len(earlier), PerResource-1):] {
		drop(tx, old)
	}
	tx.SetRecord(entry.byRevision(), encode(entry))
	tx.SetRecord(entry.byResource(), encode(entry))
	for side, version := range map[string]*api.Resource{beforeSide: edit.Before, afterSide: edit.After} {
		if version == nil {
			continue
		}
		packed, err := Pack(version)
		if err != nil {
			return err
		}
		tx.SetRecord(entry.content(side), packed)
	}
	if entry.Outcome == Deleted {
		ForgetSecrets(tx, edit.Key)
		setDeleted(tx, entry, true)
		boundDeleted(tx)
	}
	return nil
}

func drop(tx store.Tx, entry Entry) {
	for _, name := range []string{entry.byRevision(), entry.byResource(), entry.content(beforeSide), entry.content(afterSide)} {
		tx.SetRecord(name, nil)
	}
	if _, remains := first(Written(tx, entry.Revision)); !remains {
		tx.SetRecord(changePrefix+Descending(entry.Revision), nil)
	}
}

// ForgetSecrets sees to it that a deleted secret is gone.
func ForgetSecrets(tx store.Tx, key api.Key) {
	for _, entry := range slices.Collect(Of(tx, key, 0)) {
		for _, side := range []string{beforeSide, afterSide} {
			if version, err := entry.version(tx, side, ""); err == nil && version.HoldsSecret() {
				tx.SetRecord(entry.content(side), nil)
			}
		}
	}
}

// setDeleted adds a resource's newest entry to the queue of deleted resources, or takes it out.
func setDeleted(tx store.Tx, entry Entry, isDeleted bool) {
	count := countDeleted(tx)
	switch {
	case isDeleted:
		tx.SetRecord(entry.asDeleted(), encode(entry))
		count++
	case tx.Record(entry.asDeleted()) != nil:
		tx.SetRecord(entry.asDeleted(), nil)
		count--
	default:
		return
	}
	tx.SetRecord(deletedCount, []byte(strconv.Itoa(count)))
}

// boundDeleted spares the transaction's own deletions, so that the largest can be undone.
func boundDeleted(tx store.Tx) {
	for countDeleted(tx) > MaxDeleted {
		oldest, found := first(decodeAll[Entry](tx, deletedPrefix, ""))
		if !found || oldest.Revision == tx.Revision() {
			return
		}
		setDeleted(tx, oldest, false)
		for _, entry := range slices.Collect(Of(tx, oldest.Key, 0)) {
			drop(tx, entry)
		}
	}
}
