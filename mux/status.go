package mux

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/reconcile"
)

// Status is the state of the current link to one peer, or of the last.
type Status struct {
	Peer      string
	Connected bool
	// Since is when the link came up or went down.
	Since time.Time
	// LastProgress is when the peer last sent anything but a ping.
	LastProgress time.Time
	// Error says why the last link ended, or why none can be made.
	Error string
	// Stalled is set if the link ended because the peer stopped answering.
	Stalled bool

	// Version and Instance are what the peer says of itself.
	Version, Instance string
	// Features are those that both ends announced.
	Features []string
	// Subscribed are the types that the peer gets. Unanswered are those that it
	// asked for and this process does not send; it keeps what it has of them.
	Subscribed, Unanswered []api.Type

	// Acknowledged is the revision up to which the peer has answered all that
	// concerns it. It is meaningful once Synced is set.
	Acknowledged api.Revision
	Synced       bool
	// Watermark is how far a zone with features.Watermark has said that its proxies are. It holds only while it is connected.
	Watermark Watermark
	// Deliveries and Tallies are the latest of such a zone, oldest first.
	Deliveries []Delivery
	Tallies    []Tally
	// Received is set once the peer's first answer is stored.
	Received bool
	// RejectedByPeer is what the peer did not take, and RejectedHere what this process did not.
	RejectedByPeer, RejectedHere []reconcile.Rejection
	// Unsent says what could not be sent at all.
	Unsent []string
	// AwaitedZones have yet to be heard from, and until then the peer gets nothing that only zones share.
	AwaitedZones []string
	// Retired counts, by type, what the peer holds of types that kds has no use for.
	Retired map[api.Type]int
	// Responses counts what was sent to the peer.
	Responses Counts
	// LastHealthCheck is zero if the peer has made none.
	LastHealthCheck time.Time
}

// Counts are of batches or, with a peer that has none, of responses.
type Counts struct {
	Sent, Acknowledged, Rejected uint64
}

// clone copies the map. The slices are replaced, never changed, so they can be shared.
func (s Status) clone() Status {
	s.Retired = maps.Clone(s.Retired)
	return s
}

// Delivery is a batch of resources that a zone has answered.
type Delivery struct {
	After, Through api.Revision
	// Due is when the global had it to send.
	Due, Answered time.Time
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

// clip cuts text to a number of characters.
func clip(text string, limit int) string { return fmt.Sprintf("%.*s", limit, text) }
