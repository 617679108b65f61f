package mux

// Drop ends a zone's link, if that still has the id which OnConnect was given.
func (s *Server) Drop(zone, link string, cause error) {
	if current := s.session(zone); current != nil && current.id == link {
		current.fail(cause)
	}
}

// Consent may be called within OnConnect. The link then tells the zone to take what it holds back, as after [Server.Adopt].
func (s *Server) Consent(zone, link string) {
	if current := s.session(zone); current != nil && current.id == link {
		current.adopted = true
	}
}
