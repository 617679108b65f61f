package mux

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/store"
)

// What one zone sends goes on to all others, so churn in many would cost their number
// squared. The rest is about ten times what telling one zone costs the global.
const (
	restPerZone = 250 * time.Microsecond
	longestRest = 250 * time.Millisecond
)

// pacer tells the global's senders when to look at the store: at once for the global's own
// writes, and for what zones have sent no sooner than a rest after the last such time.
type pacer struct {
	store store.Store
	rest  func() time.Duration
	due   broadcast.Signal
	// released is the state that senders go to when due. That they all go to the same lets them share the work.
	released atomic.Pointer[store.Snapshot]
}

func (s *Server) restAfterRelay() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return min(time.Duration(len(s.zones))*restPerZone, longestRest)
}

// run follows the store from a state that no sender has passed.
func (p *pacer) run(ctx context.Context, state store.Snapshot) {
	var restsUntil time.Time
	var rested <-chan time.Time
	for {
		isRelay := true
		select {
		case <-ctx.Done():
			return
		case <-rested:
		case <-state.Next():
			since := state.Cursor().Revision
			state = p.store.Snapshot()
			isRelay = isOnlyFromZones(state, since)
		}
		if left := time.Until(restsUntil); isRelay && left > 0 {
			if rested == nil {
				rested = time.After(left)
			}
			continue
		}
		if rested = nil; isRelay {
			restsUntil = time.Now().Add(p.rest())
		}
		p.released.Store(new(state))
		p.due.Notify()
	}
}

// isOnlyFromZones reports whether each later revision stored what a zone sent, or that it has joined.
// One that the feed does not show may be a step of a rollout.
func isOnlyFromZones(state store.Snapshot, since api.Revision) bool {
	changes, _ := state.Changes(since)
	for change := range changes {
		r := change.Resource
		hasJoined := r.Type == api.ZoneType && r.Created.Equal(r.Modified)
		if r.Source.Peer == "" && !hasJoined || r.Version > since+1 {
			return false
		}
		since = r.Version
	}
	return since == state.Cursor().Revision
}
