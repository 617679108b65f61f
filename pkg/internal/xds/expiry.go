package xds

import "time"

// validity is that of a certificate. The zero value is none.
type validity struct {
	// overdue is well past its renewal.
	overdue, expires time.Time
}

func validityOf(issued time.Time, lifetime time.Duration) validity {
	return validity{overdue: issued.Add(lifetime * 3 / 4), expires: issued.Add(lifetime)}
}

// presented returns the first to end of the certificates that the proxy has acknowledged. It is for the stream's own goroutine.
func (s *stream) presented() (first validity) {
	for _, id := range s.identitiesInUse() {
		c := s.issued[id.Name]
		if c.acknowledged != c.validity && s.machine.channels[sds].slots[id.Name].holds(c.resource) {
			c.acknowledged = c.validity
			s.issued[id.Name] = c
		}
		first = validity{earliest(first.overdue, c.acknowledged.overdue), earliest(first.expires, c.acknowledged.expires)}
	}
	return first
}

// FirstExpiry returns when the first certificate of a connected proxy expires, or zero.
func (s *Server) FirstExpiry() (first time.Time) {
	s.eachStream(func(connected *stream) { first = earliest(first, connected.status.presented.expires) })
	return first
}
