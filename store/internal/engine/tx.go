package engine

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// MaxTombstones bounds how many deletions the change feed remembers.
const MaxTombstones = 10_000

// maxKey bounds the key of a resource and the name of a record, in bytes. PostgreSQL indexes some 2,700, and bbolt 32,768.
const maxKey = 2000

// tx refuses what a backend cannot store. That must fail its own transaction, and not the others that share its commit.
type tx struct {
	*state
	revision api.Revision
	now      time.Time
	writes   *Commit
	// refusal is that of a method which returns no error.
	refusal error
}

// transact runs change on a clone of base.
func transact(base *state, change func(store.Tx) error) (*tx, error) {
	t := &tx{state: base.clone(), revision: base.head.Revision + 1, now: time.Now().UTC(), writes: NewCommit()}
	if err := change(t); err != nil {
		return nil, err
	}
	if t.writes.IsEmpty() {
		t.head = base.head // Advance alone commits nothing
	}
	return t, t.refusal
}

// List and From read a clone, so that the caller may write while it ranges.
func (t *tx) List(typ api.Type, mesh string) iter.Seq[*api.Resource] {
	return t.clone().List(typ, mesh)
}

func (t *tx) From(peer string) iter.Seq[*api.Resource] { return t.clone().From(peer) }

func (t *tx) Revision() api.Revision { return t.revision }

func (t *tx) Advance() { t.head.Revision = t.revision }

func (t *tx) Put(resource *api.Resource) (store.Outcome, error) {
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
	if len(resource.Type)+len(resource.Mesh)+len(resource.Name) > maxKey || strings.Contains(resource.Mesh, "/") {
		return fmt.Errorf("%.100s: a key may have %d bytes, and no slash in its mesh", resource.Key, maxKey)
	}
	if !isText(resource) {
		return fmt.Errorf("%q: its names and labels must be UTF-8", resource.Key)
	}
	_, err := resource.ToWire()
	return err
}

// isText checks the strings around the spec, as protobuf will.
func isText(r *api.Resource) bool {
	for key, value := range r.Labels {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return false
		}
	}
	return !slices.ContainsFunc([]string{r.Mesh, r.Name, r.Source.Peer, r.Source.Name, r.Source.Version}, func(s string) bool { return !utf8.ValidString(s) })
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
	t.forget(oldest)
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
	if name == "" || len(name) > maxKey {
		t.refusal = fmt.Errorf("record %.100q: a name must have 1 to %d bytes", name, maxKey)
		return
	}
	if len(value) == 0 {
		value = nil
	}
	t.setRecord(name, value)
	t.writes.Records[name] = value
}
