package xds

import (
	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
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

// Acknowledged returns the revision up to which all is live on every connection of a proxy, or 0 if it has none.
func (s *Server) Acknowledged(key api.Key) api.Revision {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.streams[key]) == 0 {
		return 0
	}
	through := s.catalog.revision
	for _, connected := range s.streams[key] {
		if connected.pendingSince != 0 {
			through = min(through, connected.pendingSince-1)
		}
	}
	return through
}
