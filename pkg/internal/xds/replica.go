package xds

import (
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
)

// Presence follows which listeners each proxy has, as presence.Controller does.
type Presence interface {
	Connected(proxy api.Key, streamID string, listeners map[string]bool)
	Disconnected(proxy api.Key, streamID string)
	Draining(proxy api.Key, draining bool)
}

// RecentAcks is the end of a ledger, for the other replicas of a zone.
type RecentAcks struct {
	// After is the revision after which none is missing.
	After api.Revision
	Acks  []RecentAck
}

// RecentAck is an Ack with its revisions.
type RecentAck struct {
	Key            api.Key
	At             time.Time
	Since, Through api.Revision
}

// RecentAcks returns enough for the last two changes that concerned every proxy.
func (s *Server) RecentAcks() RecentAcks {
	s.mu.Lock()
	defer s.mu.Unlock()
	recent, acks := RecentAcks{After: s.ledger.acksAfter}, s.ledger.acks
	if dropped := len(acks) - 2*len(s.streams) - keptUpdates; dropped > 0 {
		recent.After, acks = acks[dropped-1].head, acks[dropped:]
	}
	for _, ack := range acks {
		recent.Acks = append(recent.Acks, RecentAck{ack.Key, ack.At, ack.since, ack.through})
	}
	return recent
}

// Add counts in the acknowledgements that another replica has had, and reports whether those go back far enough.
func (t *Tally) Add(recent RecentAcks, from, through api.Revision) (known bool) {
	counted := map[api.Key]bool{}
	for _, ack := range t.Acks {
		counted[ack.Key] = true
	}
	for _, ack := range slices.Backward(recent.Acks) {
		if max(ack.Since, from) <= min(ack.Through, through) && !counted[ack.Key] {
			counted[ack.Key], t.Acks = true, append(t.Acks, Ack{Key: ack.Key, At: ack.At})
		}
	}
	slices.SortStableFunc(t.Acks, func(a, b Ack) int { return b.At.Compare(a.At) })
	return from > recent.After
}
