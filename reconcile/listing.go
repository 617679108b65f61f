package reconcile

import (
	"iter"
	"slices"
	"sync"
	"weak"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// anyPeer stands for the peers that a resource does not single out. No zone can have this name.
const anyPeer = "*"

// ShareVerdicts names the resources for which the filter gives one answer to all
// peers with the same features, except the zone that the resource came from. Peers
// then share those answers, at their start and for each change. Call it before any other method.
func (g *SnapshotGenerator) ShareVerdicts(isAlike func(*api.Resource) bool) { g.isAlike = isAlike }

// isShared reports whether the peer can use what is worked out for any.
func (s Snapshot) isShared() bool { return s.isAlike != nil && len(s.held) == 0 && len(s.types) > 0 }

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
