package engine

import (
	"iter"
	"maps"
	"strings"

	"github.com/tidwall/btree"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

type tree = btree.BTreeG[store.Change]

// state is the content of a store. Its trees are copy-on-write, so a clone costs nothing.
type state struct {
	types *api.Types
	head  Head
	// byKey and byRevision hold resources and tombstones.
	byKey, byRevision *tree
	byPeer            *tree
	tombstones        *tree
	records           *btree.BTreeG[record]
}

type record struct {
	name  string
	value []byte
}

func newTree[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	// Small nodes keep the copy that each write makes small.
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true, Degree: 16})
}

func keyLess(a, b store.Change) bool { return a.Resource.Compare(b.Resource.Key) < 0 }

func revisionLess(a, b store.Change) bool {
	if a.Resource.Version != b.Resource.Version {
		return a.Resource.Version < b.Resource.Version
	}
	return keyLess(a, b)
}

func peerLess(a, b store.Change) bool {
	x, y := a.Resource, b.Resource
	switch {
	case x.Source.Peer != y.Source.Peer:
		return x.Source.Peer < y.Source.Peer
	case x.Type != y.Type:
		return x.Type < y.Type
	case x.Source.Name != y.Source.Name:
		return x.Source.Name < y.Source.Name
	default:
		return keyLess(a, b)
	}
}

func newState(types *api.Types, loaded *Commit) *state {
	s := &state{
		types: types, head: loaded.Head,
		byKey: newTree(keyLess), byRevision: newTree(revisionLess), byPeer: newTree(peerLess), tombstones: newTree(revisionLess),
		records: newTree(func(a, b record) bool { return a.name < b.name }),
	}
	for change := range maps.Values(loaded.Entries) {
		s.set(*change)
	}
	for name, value := range loaded.Records {
		s.records.Set(record{name, value})
	}
	return s
}

// clone marks the trees of s as shared, so only the writer may call it.
func (s *state) clone() *state {
	return &state{
		types: s.types, head: s.head,
		byKey: s.byKey.Copy(), byRevision: s.byRevision.Copy(), byPeer: s.byPeer.Copy(), tombstones: s.tombstones.Copy(),
		records: s.records.Copy(),
	}
}

func (s *state) set(change store.Change) {
	if old, replaced := s.byKey.Set(change); replaced {
		s.unindex(old)
	}
	s.byRevision.Set(change)
	if index := s.secondIndex(change); index != nil {
		index.Set(change)
	}
}

func (s *state) unindex(change store.Change) {
	s.byRevision.Delete(change)
	if index := s.secondIndex(change); index != nil {
		index.Delete(change)
	}
}

func (s *state) secondIndex(change store.Change) *tree {
	switch {
	case change.Deleted:
		return s.tombstones
	case change.Resource.Source.Peer != "":
		return s.byPeer
	default:
		return nil
	}
}

// undoing returns the commit that leads back to s from one that followed it.
func (s *state) undoing(later *Commit) *Commit {
	undo := NewCommit()
	undo.Head = s.head
	for key := range later.Entries {
		undo.Entries[key] = s.entry(key)
	}
	for name := range later.Records {
		undo.Records[name] = s.Record(name)
	}
	return undo
}

// entry returns a resource or its tombstone, or nil.
func (s *state) entry(key api.Key) *store.Change {
	if change, found := s.byKey.Get(store.Change{Resource: &api.Resource{Key: key}}); found {
		return &change
	}
	return nil
}

// forget removes a resource or a tombstone without a trace.
func (s *state) forget(change store.Change) {
	s.byKey.Delete(change)
	s.unindex(change)
}

// setRecord removes the record if the value is nil.
func (s *state) setRecord(name string, value []byte) {
	if value == nil {
		s.records.Delete(record{name: name})
	} else {
		s.records.Set(record{name, value})
	}
}

func (s *state) Types() *api.Types { return s.types }

func (s *state) Get(key api.Key) *api.Resource {
	change, found := s.byKey.Get(store.Change{Resource: &api.Resource{Key: key}})
	if !found || change.Deleted {
		return nil
	}
	return change.Resource
}

func (s *state) List(typ api.Type, mesh string) iter.Seq[*api.Resource] {
	return func(yield func(*api.Resource) bool) {
		s.byKey.Ascend(store.Change{Resource: &api.Resource{Key: api.Key{Type: typ, Mesh: mesh}}}, func(c store.Change) bool {
			return c.Resource.Type == typ && (mesh == "" || c.Resource.Mesh == mesh) && (c.Deleted || yield(c.Resource))
		})
	}
}

func (s *state) From(peer string) iter.Seq[*api.Resource] {
	return func(yield func(*api.Resource) bool) {
		s.byPeer.Ascend(store.Change{Resource: &api.Resource{Source: api.Source{Peer: peer}}}, func(c store.Change) bool {
			return c.Resource.Source.Peer == peer && yield(c.Resource)
		})
	}
}

func (s *state) Copy(peer string, typ api.Type, wireName string) *api.Resource {
	var found *api.Resource
	pivot := &api.Resource{Key: api.Key{Type: typ}, Source: api.Source{Peer: peer, Name: wireName}}
	s.byPeer.Ascend(store.Change{Resource: pivot}, func(c store.Change) bool {
		if r := c.Resource; r.Type == typ && r.Source.Peer == peer && r.Source.Name == wireName {
			found = r
		}
		return false
	})
	return found
}

func (s *state) Record(name string) []byte {
	found, _ := s.records.Get(record{name: name})
	return found.value
}

func (s *state) Records(prefix, from string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		s.records.Ascend(record{name: prefix + from}, func(r record) bool { return strings.HasPrefix(r.name, prefix) && yield(r.name, r.value) })
	}
}

// snapshot is a state that no longer changes.
type snapshot struct {
	*state
	next chan struct{}
}

func (s *snapshot) Cursor() store.Cursor { return s.head.cursorAt(s.head.Revision) }

func (s *snapshot) Next() <-chan struct{} { return s.next }

func (s *snapshot) Changes(since api.Revision) (iter.Seq[store.Change], bool) {
	return func(yield func(store.Change) bool) {
		s.byRevision.Ascend(store.Change{Resource: &api.Resource{Version: since + 1}}, yield)
	}, since >= s.head.Floor
}
