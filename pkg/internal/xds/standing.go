package xds

import (
	"cmp"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/insight"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/store"
)

// Standing is how far a zone's proxies are, in the zone's revisions.
type Standing struct {
	// Through is live on every proxy that is not in Behind.
	Through api.Revision
	// Behind is in no order, and has an entry for each connection of a proxy.
	Behind []Laggard
}

// Laggard is a proxy on which some revision is not live.
type Laggard struct {
	Key api.Key
	// Since is the first such revision.
	Since api.Revision
	// State is Pending, Rejected or Offline.
	State  rest.State
	Reason string
	// Only Explain fills in Arrears.
	Arrears
}

const buildFailure = "no configuration can be built: "

// absences knows the proxies that should be connected and are not. Server.mu guards it.
type absences struct {
	state store.Snapshot
	// since holds the first revision that each has not acknowledged.
	since map[api.Key]api.Revision
	// followed are those that have left since the zone started.
	followed   map[api.Key]*absentee
	unsurveyed map[*absentee]bool
	watchers   policy.Watchlist[*absentee]
}

func (a *absences) forget(key api.Key) {
	if away := a.followed[key]; away != nil {
		a.watchers.Remove(away, slices.Concat(away.config, away.endpoints))
		delete(a.unsurveyed, away)
	}
	delete(a.since, key)
	delete(a.followed, key)
}

// isExpected is false for a proxy that has never been live, or has been given up.
func isExpected(proxy *api.Resource) bool {
	return proxy != nil && proxy.Source.Peer == "" && inventory.IsPresent(proxy)
}

// followAbsences needs Server.mu. At the start every proxy is absent, and may hold anything.
func (s *Server) followAbsences(state store.Snapshot) {
	if s.absent.since == nil {
		s.absent.since, s.absent.followed = map[api.Key]api.Revision{}, map[api.Key]*absentee{}
		s.absent.unsurveyed, s.absent.watchers = map[*absentee]bool{}, policy.Watchlist[*absentee]{}
	}
	for old, current := range store.Diff(s.absent.state, state, api.DataplaneType, api.ZoneIngressType, api.ZoneEgressType) {
		switch key := cmp.Or(current, old).Key; {
		case !isExpected(current):
			s.absent.forget(key)
		case len(s.streams[key]) == 0 && !isExpected(old) && insight.HasConnected(state, key):
			s.absent.since[key] = 1
		}
	}
	s.absent.state = state
}

// noteDeparture needs Server.mu, and comes after the stream has left Server.streams.
func (s *Server) noteDeparture(gone *stream) {
	if len(s.streams[gone.key]) == 0 && isExpected(s.absent.state.Get(gone.key)) {
		s.absent.since[gone.key] = cmp.Or(gone.pendingSince, s.catalog.revision+1)
		s.follow(gone)
	}
}

// Standing returns the proxies that are behind.
func (s *Server) Standing() Standing {
	s.mu.Lock()
	defer s.mu.Unlock()
	standing := Standing{Through: s.catalog.revision, Behind: make([]Laggard, 0, len(s.pending)+len(s.absent.since))}
	for pending := range s.pending {
		standing.Behind = append(standing.Behind, pending.laggard())
	}
	for key, since := range s.absent.since {
		standing.Behind = append(standing.Behind, Laggard{Key: key, Since: since, State: rest.Offline})
	}
	return standing
}

func (s *stream) laggard() Laggard {
	laggard := Laggard{Key: s.key, Since: s.pendingSince, State: rest.Pending}
	switch status := &s.status; {
	case s.hasNews() || s.awaitsVerdict(): // what is on its way may mend it
	case status.BuildError != "":
		laggard.State, laggard.Reason = rest.Rejected, buildFailure+status.BuildError
	case status.Rejection != "":
		laggard.State, laggard.Reason = rest.Rejected, status.RejectedType+": "+status.Rejection
	}
	return laggard
}

// Changed returns a channel that is closed when the standing may have changed.
func (s *Server) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.progress == nil {
		s.progress = make(chan struct{})
	}
	return s.progress
}

// Serves reports whether a proxy that a mesh concerns is connected, or should be.
func (s *Server) Serves(mesh string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.streams {
		if key.Mesh == mesh || key.Mesh == "" {
			return true
		}
	}
	for key := range s.absent.since {
		if key.Mesh == mesh || key.Mesh == "" {
			return true
		}
	}
	return false
}
