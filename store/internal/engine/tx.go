package engine

import (
	"bytes"
	"fmt"
	"iter"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// MaxTombstones bounds how many deletions the change feed remembers.
const MaxTombstones = 10_000

type tx struct {
	*state
	revision api.Revision
	now      time.Time
	writes   *Commit
}

func begin(base *state) *tx {
	return &tx{state: base.clone(), revision: base.head.Revision + 1, now: time.Now().UTC(), writes: NewCommit()}
}

// List and From read a clone, so that the caller may write while it ranges.
func (t *tx) List(typ api.Type, mesh string) iter.Seq[*api.Resource] {
	return t.clone().List(typ, mesh)
}

func (t *tx) From(peer string) iter.Seq[*api.Resource] { return t.clone().From(peer) }

func (t *tx) Revision() api.Revision { return t.revision }

func (t *tx) Advance() { t.head.Revision = t.revision }

func (t *tx) Put(resource *api.Resource) (store.Outcome, error) {
	// What cannot be encoded must fail its own transaction, not the others that share its commit.
	if err := t.checkStorable(resource); err != nil {
		return "", err
	}
	current := t.Get(resource.Key)
	if resource.Version != 0 && (current == nil || current.Version != resource.Version) {
		return "", fmt.Errorf("%s: %w", resource.Key, store.ErrConflict)
	}
	stored := *resource
	stored.Version, stored.Created, stored.Modified = t.revision, t.now, t.now
	if current == nil {
		t.write(store.Change{Resource: &stored})
		return store.Created, nil
	}
	stored.Created = current.Created
	if current.SameContent(resource) {
		if current.Source == resource.Source {
			return store.Unchanged, nil
		}
		stored.Modified = current.Modified
	}
	t.write(store.Change{Resource: &stored})
	return store.Configured, nil
}

func (t *tx) checkStorable(resource *api.Resource) error {
	if t.types.Get(resource.Type) == nil || resource.Name == "" || resource.Spec == nil {
		return fmt.Errorf("%s: a resource needs a known type, a name and a spec", resource.Key)
	}
	_, err := resource.ToWire()
	return err
}

func (t *tx) Touch(key api.Key) {
	if current := t.Get(key); current != nil {
		touched := *current
		touched.Version = t.revision
		t.write(store.Change{Resource: &touched})
	}
}

func (t *tx) Delete(key api.Key) bool {
	current := t.Get(key)
	if current == nil {
		return false
	}
	// The spec goes at once: it may be a secret.
	t.write(store.Change{Deleted: true, Resource: &api.Resource{
		Key: key, Labels: current.Labels, Spec: t.types.Get(key.Type).NewSpec(), Source: current.Source,
		Version: t.revision, Created: current.Created, Modified: t.now,
	}})
	if t.tombstones.Len() > MaxTombstones {
		t.forgetOldestTombstone()
	}
	return true
}

func (t *tx) forgetOldestTombstone() {
	oldest, _ := t.tombstones.Min()
	t.byKey.Delete(oldest)
	t.unindex(oldest)
	t.head.Floor = oldest.Resource.Version
	t.writes.Entries[oldest.Resource.Key] = nil
}

func (t *tx) write(change store.Change) {
	t.set(change)
	t.head.Revision = t.revision
	t.writes.Entries[change.Resource.Key] = &change
}

func (t *tx) SetRecord(name string, value []byte) {
	if bytes.Equal(t.Record(name), value) {
		return
	}
	if len(value) == 0 {
		value = nil
		t.records.Delete(record{name: name})
	} else {
		t.records.Set(record{name, value})
	}
	t.writes.Records[name] = value
}
