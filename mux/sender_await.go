package mux

import (
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/peerrecord"
)

// The first batch of an empty zone makes no revision, so nothing wakes those that wait for it.
const awaitZonesPoll = 250 * time.Millisecond

// awaitZonesUntil gives a wait only to a zone that is new here, or else a Zone
// that never connects would delay every later link of all the others.
func (s *Server) awaitZonesUntil(l *link, previous *session) time.Time {
	switch {
	case l.batches():
		return time.Time{} // it holds deletions itself
	case !peerrecord.HasHeardFrom(s.end.Store.Snapshot(), l.peer.Name):
		return time.Now().Add(s.end.Limits.MaxBackoff)
	case previous != nil:
		return previous.awaitZonesUntil
	default:
		return time.Time{}
	}
}

// awaitsZones reports whether a lane's first answer must wait. A Kuma zone deletes
// what that answer lacks, and a new global lacks what other zones have yet to send.
func (s *sender) awaitsZones(l *lane) bool {
	now, until := time.Now(), s.link.awaitZonesUntil
	if now.Before(l.retryAt) {
		return true // a change does not cost a look at every zone
	}
	var awaited []string
	if now.Before(until) && !s.link.end.types().Get(l.types[0]).Flow.Has(api.FlowDown) {
		awaited = slices.DeleteFunc(peerrecord.UnheardZones(s.link.end.Store.Snapshot()), func(zone string) bool { return zone == s.link.peer.Name })
	}
	if !slices.Equal(l.awaitedZones, awaited) {
		l.awaitedZones, s.lanesChanged = awaited, true
	}
	if len(awaited) == 0 {
		l.retryAt = time.Time{}
		return false
	}
	l.retryAt = now.Add(min(awaitZonesPoll, until.Sub(now)))
	return true
}
