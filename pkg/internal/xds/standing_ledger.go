package xds

import (
	"slices"
	"sort"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/pkg/internal/progress"
)

// At twice its bound, the older half of a ledger's list is dropped. The last few updates stay however much they wrote.
const (
	keptWrites, keptUpdates = 8192, 128
	keptAcks                = 16_384
)

// mostCauses bounds the resources that a debt names.
const mostCauses = 1000

// ledger remembers which resources recent revisions wrote, and which proxies acknowledged them. Server.mu guards it.
type ledger struct {
	updates []update
	acks    []Ack
	// Writes are numbered in order. causes has those from the number dropped on, and byTopic their numbers by what they touched.
	causes  []rest.Cause
	dropped int
	byTopic map[policy.Topic][]int
	// The revisions up to these are no longer, or were never, in updates and acks.
	updatesAfter, acksAfter api.Revision
}

// update is one step of the catalog.
type update struct {
	since, through api.Revision
	at             time.Time
	// Its writes have the numbers from first up to end.
	first, end int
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
	start := sort.Search(len(l.updates), func(i int) bool { return l.updates[i].through >= since })
	end := sort.Search(len(l.updates), func(i int) bool { return l.updates[i].since > through })
	return l.updates[min(start, end):end]
}

func (l *ledger) acknowledge(ack Ack) {
	if len(l.acks) == 2*keptAcks {
		l.acksAfter, l.acks = l.acks[keptAcks-1].head, slices.Delete(l.acks, 0, keptAcks)
	}
	l.acks = append(l.acks, ack)
}

// record adds an update. Debts learn their causes before those are forgotten.
func (s *Server) record(latest update, writes []write) {
	l := &s.ledger
	if len(l.causes) >= 2*keptWrites && len(l.updates) >= 2*keptUpdates {
		last := l.updates[len(l.updates)/2-1]
		for pending := range s.pending {
			for _, d := range pending.debts {
				if d.since <= last.through {
					l.trace(d)
				}
			}
		}
		l.forgetThrough(last)
	}
	latest.first = l.dropped + len(l.causes)
	for i, w := range writes {
		l.causes = append(l.causes, w.cause)
		for _, topic := range w.topics {
			if numbers := l.byTopic[topic]; len(numbers) == 0 || numbers[len(numbers)-1] != latest.first+i {
				l.byTopic[topic] = append(numbers, latest.first+i)
			}
		}
	}
	latest.end = latest.first + len(writes)
	l.updates = append(l.updates, latest)
}

func (l *ledger) forgetThrough(last update) {
	l.updates = slices.DeleteFunc(l.updates, func(u update) bool { return u.through <= last.through })
	l.updatesAfter, l.causes, l.dropped = last.through, slices.Clone(l.causes[last.end-l.dropped:]), last.end
	for topic, numbers := range l.byTopic {
		if gone, _ := slices.BinarySearch(numbers, l.dropped); gone == len(numbers) {
			delete(l.byTopic, topic)
		} else if gone > 0 {
			l.byTopic[topic] = slices.Clone(numbers[gone:])
		}
	}
}

// trace works out which resources a debt is for. A debt that is paid in time never needs it.
func (l *ledger) trace(d *debt) {
	// A debt that nothing explains is for every write of its time, and with more than these for any resource.
	const mostUnexplained = 64
	if d.isTraced {
		return
	}
	topics, updates := d.topics, l.between(d.since, d.through)
	if d.isTraced, d.topics = true, nil; d.since <= l.updatesAfter || len(updates) == 0 {
		return
	}
	first, end := updates[0].first, updates[len(updates)-1].end
	var found []int
	for _, lists := range topics {
		for topic := range lists.All() {
			numbers := l.byTopic[topic]
			from, _ := slices.BinarySearch(numbers, first)
			to, _ := slices.BinarySearch(numbers, end)
			found = append(found, numbers[from:to]...)
		}
	}
	slices.Sort(found)
	for _, number := range slices.Compact(found) {
		d.causes = append(d.causes, l.causes[number-l.dropped])
	}
	if d.causes == nil && end-first <= mostUnexplained {
		d.causes = slices.Clone(l.causes[first-l.dropped : end-l.dropped])
	}
	d.causes = distinct(d.causes)
}

// distinct returns nil, which stands for any resource, in place of too many.
func distinct(causes []rest.Cause) []rest.Cause {
	slices.SortFunc(causes, progress.CompareCauses)
	if causes = slices.Compact(causes); len(causes) > mostCauses {
		return nil
	}
	return slices.Clip(causes)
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
