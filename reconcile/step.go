package reconcile

import (
	"slices"
	"sync"
	"weak"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/audience"
)

// step is the changes of some types between two revisions, with what need not be worked out for each peer.
type step struct {
	types []api.Type
	rows  []stepped
	// isComplete is false if the change feed alone does not tell.
	isComplete bool
}

type stepped struct {
	key      api.Key
	revision api.Revision
	// old and current are nil where the resource does not exist.
	old, current *api.Resource
	// isShared means that every peer but singled goes from held to wanted.
	isShared     bool
	singled      string
	held, wanted *entry
}

// steps keeps those that lead to the newest revision asked for, and like listings only until the next collection.
type steps struct {
	mu     sync.Mutex
	to     api.Revision
	byFrom map[stepStart]weak.Pointer[step]
}

type stepStart struct {
	firstType api.Type
	revision  api.Revision
}

// between is not for snapshots that are seen through holds.
func (c *steps) between(before, after Snapshot) *step {
	from, to := stepStart{after.types[0], before.state.Cursor().Revision}, after.state.Cursor().Revision
	c.mu.Lock()
	defer c.mu.Unlock()
	if to > c.to {
		c.to, c.byFrom = to, map[stepStart]weak.Pointer[step]{}
	}
	s := c.byFrom[from].Value()
	if s == nil || to < c.to || !slices.Equal(s.types, after.types) {
		before.peer.Name, after.peer.Name = anyPeer, anyPeer
		if s = newStep(before, after, after.isAlike); to == c.to {
			c.byFrom[from] = weak.Make(s)
		}
	}
	return s
}

// newStep shares no row if isAlike is nil.
func newStep(before, after Snapshot, isAlike func(*api.Resource) bool) *step {
	changes, isComplete := after.state.Changes(before.state.Cursor().Revision)
	s := &step{types: after.types, isComplete: isComplete}
	for change := range changes {
		row := stepped{key: change.Resource.Key, revision: change.Resource.Version, current: change.Resource}
		if row.key.Type != api.ZoneType && !slices.Contains(s.types, row.key.Type) {
			continue
		}
		if row.old = before.state.Get(row.key); change.Deleted {
			row.current = nil
		}
		if row.key.Type == api.ZoneType {
			s.isComplete = s.isComplete && audience.IsEnabled(row.old) == audience.IsEnabled(row.current)
			row.isShared, row.singled = !slices.Contains(s.types, api.ZoneType), row.key.Name
		} else if isAlike != nil {
			row.singled = change.Resource.Zone()
			row.isShared = (row.old == nil || row.old.Zone() == row.singled && isAlike(row.old)) && (row.current == nil || isAlike(row.current))
			if row.isShared {
				row.held, row.wanted = before.claim(row.old), after.claim(row.current)
			}
		}
		s.rows = append(s.rows, row)
	}
	return s
}
