package mux

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/peerrecord"
	"github.com/kds-mesh/kds/internal/tracking"
)

// keptDeliveries is how many batches and tallies a link remembers at least.
const keptDeliveries = 32

// follower is what the global knows of how far a zone's proxies are, and of how long its batches took.
type follower struct {
	// watermark is the zone's last, and lastSent the revision of the last batch of resources.
	watermark Watermark
	lastSent  api.Revision
	// taken is the zone's revision that the global has stored.
	taken peerrecord.CursorCache

	// open is the batch in flight, or zero, and queued is when a revision first had to wait for it.
	open       Delivery
	queued     time.Time
	deliveries []Delivery
	tallies    []Tally
}

func (f *follower) takeWatermark(l *link, text string) error {
	watermark, err := decodeWatermark(text)
	if err == nil {
		err = watermark.confine(l.peer.Name)
	}
	if err != nil {
		return err
	}
	f.takeTallies(watermark.Tallies, l.end.metrics.propagation)
	watermark.Tallies, watermark.Covered = nil, f.watermark.Covered
	if state := l.end.Store.Snapshot(); watermark.Own >= f.taken.Of(state, l.peer.Name).Revision {
		watermark.Covered = state.Cursor().Revision
	}
	f.watermark = watermark
	l.end.metrics.watermarks.Inc()
	return nil
}

// watermarkAt extends the zone's over the revisions that did not concern it, of which it never hears.
func (f *follower) watermarkAt(acknowledged api.Revision) Watermark {
	watermark := f.watermark
	if watermark.Through > 0 && watermark.Through >= f.lastSent {
		watermark.Through = acknowledged
	}
	watermark.Through = min(watermark.Through, acknowledged)
	return watermark
}

func (f *follower) takeTallies(tallies []Tally, propagation prometheus.Observer) {
	for _, tally := range tallies[:min(len(tallies), MaxTallies)] {
		tally.Received, tally.Acked, tally.Proxies = time.Now(), max(tally.Acked, 0), max(tally.Proxies, 0)
		f.tallies = recent(f.tallies, tally)
		for _, delivery := range slices.Backward(f.deliveries) {
			if delivery.Through <= tally.After {
				break
			}
			if tally.IsLive && delivery.Through <= tally.Through {
				propagation.Observe(tally.Received.Sub(delivery.Due).Seconds())
			}
		}
	}
}

// noteBatch is told of each batch of resources for a zone that reports watermarks, before that is sent.
func (f *follower) noteBatch(batch Delivery) {
	if f.watermark = f.watermarkAt(batch.After); tracking.Enabled {
		f.open = batch
	}
}

// noteHead is told of the store's revision each time that it wakes the sender.
func (f *follower) noteHead(head api.Revision) {
	if f.open.Through != 0 && head > f.open.Through && f.queued.IsZero() {
		f.queued = time.Now()
	}
}

// takeDue returns since when there has been something to look at.
func (f *follower) takeDue(now time.Time) time.Time {
	if !f.queued.IsZero() {
		now, f.queued = f.queued, time.Time{}
	}
	return now
}

func (f *follower) noteAnswer() {
	if f.open.Through > f.open.After {
		f.open.Answered = time.Now()
		f.deliveries = recent(f.deliveries, f.open)
	}
	f.open = Delivery{}
}

// recent appends to a list that readers share. It never writes over what they see.
func recent[T Tally | Delivery](list []T, latest T) []T {
	if len(list) >= 2*keptDeliveries {
		list = append(make([]T, 0, 2*keptDeliveries), list[keptDeliveries:]...)
	}
	return append(list, latest)
}
