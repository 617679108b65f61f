package reconcile

import (
	"slices"
	"sync"
	"weak"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// anyPeer stands for the peers that a resource does not single out. No zone can have this name.
const anyPeer = "*"

// listing is all resources of some types at one revision, with what need not be worked out for each peer.
type listing struct {
	state store.Snapshot
	types []api.Type
	rows  []listed
}

type listed struct {
	resource *api.Resource
	version  api.Revision
	origin   string
	// isShared means that every peer but the origin gets item, or none if that is nil.
	isShared bool
	item     *Item
}

func (l *listed) holdsFor(peer string) bool { return l.isShared && l.origin != peer }

// listings keeps the latest of each lane, by its first type, only until the next collection: they serve a burst of connections.
type listings struct {
	mu     sync.Mutex
	latest map[api.Type]weak.Pointer[listing]
}

// since returns a listing that is no older than the snapshot. Peers that come while one is made share the next.
func (c *listings) since(s Snapshot, source store.Store) *listing {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.latest[s.types[0]].Value()
	if l == nil || l.state.Cursor().Revision < s.state.Cursor().Revision || !slices.Equal(l.types, s.types) {
		s.peer.Name, s.state = anyPeer, source.Snapshot()
		l = newListing(s)
		c.latest[s.types[0]] = weak.Make(l)
	}
	return l
}

func newListing(s Snapshot) *listing {
	resources := slices.Collect(s.resources())
	l := &listing{state: s.state, types: s.types, rows: make([]listed, len(resources))}
	entries := make([]*entry, len(resources))
	for i, r := range resources {
		if l.rows[i] = (listed{resource: r, version: r.Version, origin: r.Zone(), isShared: s.isAlike(r)}); l.rows[i].isShared {
			entries[i] = s.claim(r)
		}
	}
	// Only now are all rivals for a name known.
	for i, e := range entries {
		if e != nil {
			l.rows[i].item, l.rows[i].isShared = e.item, e.err == nil && len(s.view.otherClaims(resources[i], e)) == 0
		}
	}
	return l
}

// fits reports whether the shared rows hold for a peer. A resource that only it gets may contest the name of one.
func (l *listing) fits(s Snapshot) bool {
	for i := range l.rows {
		if row := &l.rows[i]; !row.holdsFor(s.peer.Name) && s.isContested(row.resource) {
			return false
		}
	}
	return len(s.held) == 0
}
