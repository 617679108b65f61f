package xds

import "github.com/kds-mesh/kds/api"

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
