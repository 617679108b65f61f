package mux

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

const (
	// MaxExceptions bounds the exceptions of one watermark.
	MaxExceptions = 100
	// MaxOwed bounds the resources that one exception names.
	MaxOwed = 32
	// MaxTallies bounds the tallies of one watermark.
	MaxTallies = 16
)

// Watermark is a zone's word on how far its proxies are, in the global's revisions.
type Watermark struct {
	// Through is live in the zone, but for the exceptions.
	Through    api.Revision `json:"through"`
	Exceptions []Exception  `json:"exceptions,omitempty"`
	// Omitted counts exceptions past MaxExceptions or the message limit. Through holds for those too.
	Omitted int `json:"omitted,omitempty"`
	// Own is a revision of the zone up to which its own writes are live, but for the exceptions.
	Own api.Revision `json:"own,omitempty"`
	// Covered is a revision of the global up to which the copies from the zone are within Own. The global works it out.
	Covered api.Revision `json:"-"`
	// Tallies are those that have changed since the last watermark.
	Tallies []Tally `json:"tallies,omitempty"`
	// Pins name the resources for which Through does not hold, because the zone has set the global's version aside.
	Pins []rest.Pin `json:"pins,omitempty"`
}

// Exception is a proxy, or a whole Mesh, that is behind a watermark.
type Exception struct {
	api.Key
	// Through is live on it.
	Through api.Revision `json:"through"`
	State   rest.State   `json:"state"`
	Reason  string       `json:"reason,omitempty"`
	// Count is set instead of a name for several proxies.
	Count int `json:"count,omitempty"`
	// IsLocal means that it is behind with nothing but the zone's own writes.
	IsLocal bool `json:"local,omitempty"`
	// IsTraced means that it lacks only the writes of Owed.
	IsTraced bool   `json:"traced,omitempty"`
	Owed     []Owed `json:"owed,omitempty"`
	// At is when it rejected them or went offline, and Culprits are what a rejection is traced to.
	At       time.Time    `json:"at,omitzero"`
	Culprits []rest.Cause `json:"culprits,omitempty"`
}

// Owed is a resource whose writes after a revision an exception lacks.
type Owed struct {
	rest.Cause
	Through api.Revision `json:"through"`
}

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

// Stored says that the zone has stored the global's revisions after one and through another.
type Stored struct {
	After, Through api.Revision
}

// Tracker works out a zone's watermark until ctx ends, and sends it whenever it
// changes. It must assume nothing from an earlier call.
type Tracker func(ctx context.Context, stored <-chan Stored, watermarks chan<- Watermark)

// Bound keeps the first exceptions, and lowers the watermark to cover the others.
func (w *Watermark) Bound(limit int) {
	if len(w.Exceptions) <= limit {
		return
	}
	for _, omitted := range w.Exceptions[limit:] {
		w.Through = min(w.Through, omitted.Through)
	}
	w.Own, w.Omitted = 0, w.Omitted+len(w.Exceptions)-limit
	w.Exceptions = slices.Clone(w.Exceptions[:limit])
}

// confine bounds what a zone has said, since that ends up in status.
func (w *Watermark) confine(zone string) error {
	w.Bound(MaxExceptions)
	for i := range w.Exceptions {
		e := &w.Exceptions[i]
		e.Type, e.State = api.Type(clip(string(e.Type), maxPeerText)), rest.State(clip(string(e.State), maxPeerText))
		e.Mesh, e.Name, e.Reason = clip(e.Mesh, maxReasonLength), clip(e.Name, maxReasonLength), clip(e.Reason, maxReasonLength)
		if len(e.Owed) > MaxOwed {
			e.IsTraced, e.Owed = false, nil
		}
		e.Culprits = slices.Clone(e.Culprits[:min(len(e.Culprits), MaxOwed)])
		for j := range e.Owed {
			clipCause(&e.Owed[j].Cause)
		}
		for j := range e.Culprits {
			clipCause(&e.Culprits[j])
		}
	}
	if len(w.Pins) > rest.MaxPins {
		return fmt.Errorf("the peer reports more than %d pins", rest.MaxPins)
	}
	for i := range w.Pins {
		p := &w.Pins[i]
		clipCause(&p.Resource)
		p.Zone, p.Kind, p.OnRelease = zone, rest.PinKind(clip(string(p.Kind), maxPeerText)), clip(p.OnRelease, maxPeerText)
		p.Author, p.Message = clip(p.Author, maxReasonLength), clip(p.Message, maxReasonLength)
	}
	return nil
}

func clipCause(c *rest.Cause) {
	const longestName = 253
	c.Type, c.Mesh, c.Name, c.Zone = api.Type(clip(string(c.Type), maxPeerText)), clip(c.Mesh, longestName), clip(c.Name, longestName), clip(c.Zone, longestName)
}
