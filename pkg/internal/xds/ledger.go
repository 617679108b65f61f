package xds

import (
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/pkg/internal/progress"
)

// At twice its bound, the older half of a ledger's list is dropped.
const (
	keptUpdates = 128
	keptAcks    = 16_384
)

// ledger remembers which resources recent revisions wrote, and which proxies acknowledged them. Server.mu guards it.
type ledger struct {
	updates []update
	acks    []Ack
	// The revisions up to these are no longer, or were never, in updates and acks.
	updatesAfter, acksAfter api.Revision
}

// update is one step of the catalog.
type update struct {
	since, through api.Revision
	at             time.Time
	writes         []write
}

// write is a changed resource, and what may depend on it.
type write struct {
	cause  rest.Cause
	topics []policy.Topic
}

// Ack says that a proxy has acknowledged a change of its configuration.
type Ack struct {
	Key api.Key
	At  time.Time
	// since and through are the revisions that made the change, and head was the newest at the time.
	since, through, head api.Revision
}

// Tally is who has acknowledged some revisions.
type Tally struct {
	// Began is when the zone took in the first of them, if that is still known.
	Began time.Time
	// Acks has one entry per proxy, newest first.
	Acks []Ack
	// Proxies counts all that are connected, or should be.
	Proxies int
}

// Tally counts the proxies that the revisions from one through another have changed. It knows only of recent ones.
func (s *Server) Tally(from, through api.Revision) (tally Tally, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	tally.Proxies = len(s.streams) + len(s.absent.since)
	counted := map[api.Key]bool{}
	for _, ack := range slices.Backward(s.ledger.acks) {
		if ack.head < from {
			break
		}
		if max(ack.since, from) <= min(ack.through, through) && !counted[ack.Key] {
			counted[ack.Key], tally.Acks = true, append(tally.Acks, ack)
		}
	}
	if updates := s.ledger.between(from, from); len(updates) > 0 {
		tally.Began = updates[0].at
	}
	return tally, from > s.ledger.acksAfter
}

func (l *ledger) between(since, through api.Revision) []update {
	end := len(l.updates)
	for end > 0 && l.updates[end-1].since > through {
		end--
	}
	start := end
	for start > 0 && l.updates[start-1].through >= since {
		start--
	}
	return l.updates[start:end]
}

func (l *ledger) acknowledge(ack Ack) {
	if len(l.acks) == 2*keptAcks {
		l.acksAfter, l.acks = l.acks[keptAcks-1].head, slices.Delete(l.acks, 0, keptAcks)
	}
	l.acks = append(l.acks, ack)
}

// record adds an update. Debts learn their causes before those are forgotten.
func (s *Server) record(latest update) {
	if len(s.ledger.updates) == 2*keptUpdates {
		for pending := range s.pending {
			for _, d := range pending.debts {
				s.ledger.trace(d)
			}
		}
		s.ledger.updatesAfter, s.ledger.updates = s.ledger.updates[keptUpdates-1].through, slices.Delete(s.ledger.updates, 0, keptUpdates)
	}
	s.ledger.updates = append(s.ledger.updates, latest)
}

// trace works out which resources a debt is for. A debt that is paid in time never needs it.
func (l *ledger) trace(d *debt) {
	if d.isTraced {
		return
	}
	used := map[policy.Topic]bool{}
	for _, topic := range slices.Concat(d.topics...) {
		used[topic] = true
	}
	if d.isTraced, d.topics = true, nil; d.since <= l.updatesAfter {
		return
	}
	var all []rest.Cause
	for _, u := range l.between(d.since, d.through) {
		for _, w := range u.writes {
			if all = append(all, w.cause); w.concerns(used) {
				d.causes = append(d.causes, w.cause)
			}
		}
	}
	if d.causes == nil {
		d.causes = all
	}
	d.causes = distinct(d.causes)
}

func (w write) concerns(used map[policy.Topic]bool) bool {
	return slices.ContainsFunc(w.topics, func(topic policy.Topic) bool { return used[topic] })
}

// distinct returns nil, which stands for any resource, in place of too many.
func distinct(causes []rest.Cause) []rest.Cause {
	const most = 1000
	slices.SortFunc(causes, progress.CompareCauses)
	if causes = slices.Compact(causes); len(causes) > most {
		return nil
	}
	return slices.Clip(causes)
}
