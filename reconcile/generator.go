package reconcile

import (
	"fmt"
	"iter"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/store"
)

// SnapshotGenerator produces what peers should hold of one store. It is safe for
// concurrent use, and one serves all peers.
type SnapshotGenerator struct {
	store  store.Store
	filter ResourceFilter
	mapper ResourceMapper
	holds  HoldFunc
	// isAlike is nil unless verdicts are shared.
	isAlike func(*api.Resource) bool

	mu    sync.Mutex
	views map[string]*view
}

// NewSnapshotGenerator returns a generator. A nil filter is [Any], and a nil
// mapper is [NoopResourceMapper].
func NewSnapshotGenerator(s store.Store, filter ResourceFilter, mapper ResourceMapper) *SnapshotGenerator {
	if filter == nil {
		filter = Any
	}
	if mapper == nil {
		mapper = NoopResourceMapper
	}
	return &SnapshotGenerator{store: s, filter: filter, mapper: mapper, views: map[string]*view{}}
}

// GenerateSnapshot returns what a peer should now hold of the given types, which
// must be all insights or none. It copies nothing.
func (g *SnapshotGenerator) GenerateSnapshot(peer Peer, types []api.Type) Snapshot {
	return Snapshot{peer: peer, types: types, filter: g.filter, isAlike: g.isAlike, holds: g.holds, view: g.viewFor(peer.Features)}.at(storeOf(g.store, types).Snapshot())
}

// storeOf returns the store that keeps these types.
func storeOf(s store.Store, types []api.Type) store.Store {
	if len(types) > 0 {
		if d := s.Snapshot().Types().Get(types[0]); d != nil && d.Insight {
			return s.Status()
		}
	}
	return s
}

func (g *SnapshotGenerator) viewFor(peerFeatures features.Features) *view {
	name := strings.Join(peerFeatures.Names(), "\n")
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.views[name] == nil {
		g.views[name] = &view{features: peerFeatures, mapper: g.mapper, entries: map[versionKey]*entry{}, claims: map[ItemID][]versionKey{}}
		g.views[name].listings.latest = map[api.Type]weak.Pointer[listing]{}
	}
	return g.views[name]
}

// Snapshot is what one peer should hold at one revision.
type Snapshot struct {
	state   store.Snapshot
	peer    Peer
	types   []api.Type
	filter  ResourceFilter
	isAlike func(*api.Resource) bool
	view    *view
	holds   HoldFunc
	// held are the holds that state is seen through.
	held []*Hold
}

// Items yields each item, or the reason why a resource could not be made into one.
func (s Snapshot) Items() iter.Seq2[*Item, error] {
	return func(yield func(*Item, error) bool) {
		s.claimAll()
		for r := range s.resources() {
			if e := s.entry(r); e != nil && !yield(e.item, e.err) {
				return
			}
		}
	}
}

// resources yields all resources of the snapshot's types, unfiltered.
func (s Snapshot) resources() iter.Seq[*api.Resource] {
	return func(yield func(*api.Resource) bool) {
		for _, typ := range s.types {
			for r := range s.state.List(typ, "") {
				if !yield(r) {
					return
				}
			}
		}
	}
}

// entry returns the peer's form of a resource, or nil if there is none.
func (s Snapshot) entry(r *api.Resource) *entry {
	e := s.claim(r)
	if s.rival(r, e) != nil {
		return nil
	}
	return e
}

// claim is entry, whether or not another resource has the name.
func (s Snapshot) claim(r *api.Resource) *entry {
	if r == nil || !s.filter(s.state, s.peer, r) {
		return nil
	}
	return s.view.entry(r)
}

func (s Snapshot) digest() string {
	var sum digest
	for item, err := range s.Items() {
		if err == nil {
			sum.add(item.fingerprint)
		}
	}
	return sum.String()
}

// view is the mapped, encoded and hashed form of the store for one feature set.
// An entry is made when a peer first needs it, and lives as long as some
// snapshot holds that version of the resource.
type view struct {
	features features.Features
	mapper   ResourceMapper
	listings listings
	steps    steps

	mu      sync.RWMutex
	entries map[versionKey]*entry
	// claims finds the entries that have a name on the wire.
	claims map[ItemID][]versionKey
	// contested counts the names that several resources claim. There are seldom any.
	contested atomic.Int64
}

type versionKey struct {
	api.Key
	version api.Revision
}

// entry must not point at its resource, or the resource would never be collected.
type entry struct {
	once sync.Once
	item *Item
	err  error
}

func (v *view) entry(r *api.Resource) *entry {
	key := versionKey{r.Key, r.Version}
	v.mu.RLock()
	e := v.entries[key]
	v.mu.RUnlock()
	if e == nil {
		v.mu.Lock()
		if e = v.entries[key]; e == nil {
			e = &entry{}
			v.entries[key] = e
			runtime.AddCleanup(r, v.forget, key)
		}
		v.mu.Unlock()
	}
	e.once.Do(func() {
		item, err := v.build(r)
		v.mu.Lock()
		defer v.mu.Unlock()
		if e.item, e.err = item, err; err == nil {
			v.setClaims(item.ID, append(v.claims[item.ID], key))
		}
	})
	return e
}

func (v *view) build(r *api.Resource) (*Item, error) {
	mapped, err := v.mapper(v.features, r)
	if err != nil {
		return nil, fmt.Errorf("map %s: %w", r.Key, err)
	}
	return encode(mapped)
}

func (v *view) forget(key versionKey) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if item := v.entries[key].item; item != nil {
		v.setClaims(item.ID, slices.DeleteFunc(slices.Clone(v.claims[item.ID]), func(claim versionKey) bool { return claim == key }))
	}
	delete(v.entries, key)
}
