package reconcile

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
)

// view is the mapped, encoded and hashed form of the store for one feature set.
// An entry is made when a peer first needs it, and lives as long as some
// snapshot holds that version of the resource.
type view struct {
	features features.Features
	mapper   ResourceMapper
	listings listings
	steps    steps
	// cleanUp forgets an entry. It holds the view weakly, since the mapper may lead back to the resources.
	cleanUp func(versionKey)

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

func newView(peerFeatures features.Features, mapper ResourceMapper) *view {
	v := &view{features: peerFeatures, mapper: mapper, entries: map[versionKey]*entry{}, claims: map[ItemID][]versionKey{}}
	v.listings.latest = map[api.Type]weak.Pointer[listing]{}
	self := weak.Make(v)
	v.cleanUp = func(key versionKey) {
		if alive := self.Value(); alive != nil {
			alive.forget(key)
		}
	}
	return v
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
			runtime.AddCleanup(r, v.cleanUp, key)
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
