package reconcile

import (
	"strings"
	"sync"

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

// HoldBack makes the generator show peers the stable versions of their holds. Call it before any other method.
func (g *SnapshotGenerator) HoldBack(holds HoldFunc) { g.holds = holds }

// ShareVerdicts names the resources for which the filter gives one answer to all
// peers with the same features, except the zone that the resource came from. Peers
// then share those answers, at their start and for each change. Call it before any other method.
func (g *SnapshotGenerator) ShareVerdicts(isAlike func(*api.Resource) bool) { g.isAlike = isAlike }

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
		g.views[name] = newView(peerFeatures, g.mapper)
	}
	return g.views[name]
}
