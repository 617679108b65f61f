package mux

import (
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
)

const (
	// MaxTallies bounds the tallies of one watermark.
	MaxTallies = 16
	// keptDeliveries is how many batches and tallies a link remembers at least.
	keptDeliveries = 32
)

// Tally counts the proxies of a zone that have acknowledged one or more batches.
type Tally struct {
	// After and Through are the global's revisions around those batches.
	After   api.Revision `json:"after"`
	Through api.Revision `json:"through"`
	Acked   int          `json:"acked"`
	// Proxies counts all that are connected, or should be.
	Proxies int `json:"proxies"`
	// IsLive is set once none of them lacks the batches. The zone then says no more of those.
	IsLive bool `json:"live,omitempty"`
	// Received is when the global heard of it.
	Received time.Time `json:"-"`
}

// Delivery is a batch of resources that a zone has answered.
type Delivery struct {
	After, Through api.Revision
	// Due is when the global had it to send.
	Due, Answered time.Time
}

// recent appends to a list that readers share. It never writes over what they see.
func recent[T Tally | Delivery](list []T, latest T) []T {
	if len(list) >= 2*keptDeliveries {
		list = append(make([]T, 0, 2*keptDeliveries), list[keptDeliveries:]...)
	}
	return append(list, latest)
}

// Timeline returns what the link remembers of the batch that held a revision. Either may be zero.
func (s Status) Timeline(revision api.Revision) (delivery Delivery, tally Tally) {
	if i := slices.IndexFunc(s.Deliveries, func(d Delivery) bool { return d.After < revision && revision <= d.Through }); i >= 0 {
		delivery = s.Deliveries[i]
	}
	for _, t := range slices.Backward(s.Tallies) {
		if t.After < revision && revision <= t.Through {
			return delivery, t
		}
	}
	return delivery, tally
}

// deliveries times the batches of a zone that reports watermarks.
type deliveries struct {
	// open is the batch in flight, or zero, and queued is when a revision first had to wait for it.
	open    Delivery
	queued  time.Time
	done    []Delivery
	tallies []Tally
}

// noteHead is told of the store's revision each time that it wakes the sender.
func (d *deliveries) noteHead(head api.Revision) {
	if d.open.Through != 0 && head > d.open.Through && d.queued.IsZero() {
		d.queued = time.Now()
	}
}

// takeDue returns since when there has been something to look at.
func (d *deliveries) takeDue(now time.Time) time.Time {
	if !d.queued.IsZero() {
		now, d.queued = d.queued, time.Time{}
	}
	return now
}

func (d *deliveries) noteAnswer() {
	if d.open.Through > d.open.After {
		d.open.Answered = time.Now()
		d.done = recent(d.done, d.open)
	}
	d.open = Delivery{}
}

func (s *sender) takeTallies(tallies []Tally) {
	d := &s.deliveries
	for _, tally := range tallies[:min(len(tallies), MaxTallies)] {
		tally.Received, tally.Acked, tally.Proxies = time.Now(), max(tally.Acked, 0), max(tally.Proxies, 0)
		d.tallies = recent(d.tallies, tally)
		for _, delivery := range slices.Backward(d.done) {
			if delivery.Through <= tally.After {
				break
			}
			if tally.IsLive && delivery.Through <= tally.Through {
				s.link.end.metrics.propagation.Observe(tally.Received.Sub(delivery.Due).Seconds())
			}
		}
	}
}
