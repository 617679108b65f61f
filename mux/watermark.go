package mux

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/tracking"
	"github.com/kds-mesh/kds/reconcile"
)

// A watermark travels as JSON in this field of node metadata, in a request of this type_url.
const watermarkField = "kds-watermark"

const (
	// MaxExceptions bounds the exceptions of one watermark.
	MaxExceptions = 100
	// MaxOwed bounds the resources that one exception names.
	MaxOwed = 32
)

// Watermark is a zone's word on how far its proxies are, in the global's revisions.
type Watermark struct {
	// Through is live in the zone, but for the exceptions.
	Through    api.Revision `json:"through"`
	Exceptions []Exception  `json:"exceptions,omitempty"`
	// Omitted counts exceptions past MaxExceptions. Through holds for those too.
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

// Stored says that the zone has stored the global's revisions after one and through another.
type Stored struct {
	After, Through api.Revision
}

// Tracker works out a zone's watermark until ctx ends, and sends it whenever it
// changes. It must assume nothing from an earlier call.
type Tracker func(ctx context.Context, stored <-chan Stored, watermarks chan<- Watermark)

// trackerCall is one call of a Tracker. The zero value is none.
type trackerCall struct {
	stored     chan Stored
	watermarks chan Watermark
	cancel     context.CancelFunc
	running    sync.WaitGroup
}

func (t *trackerCall) stop() {
	if t.cancel != nil {
		t.cancel()
		t.running.Wait()
	}
}

func (t *trackerCall) restart(ctx context.Context, track Tracker) {
	t.stop()
	ctx, t.cancel = context.WithCancel(ctx)
	t.stored, t.watermarks = make(chan Stored, 1), make(chan Watermark)
	t.running.Go(func() { track(ctx, t.stored, t.watermarks) })
}

// track tells the tracker of a stored batch, before that is answered. A first
// answer, or an item that is taken at last, changes what earlier revisions mean
// here, so all that was said of them is withdrawn.
func (r *receiver) track(batch reconcile.Batch, after api.Revision, nack *reconcile.NackError) error {
	if !tracking.Enabled || r.link.end.track == nil || !r.link.peer.Features.HasFeature(features.Watermark) {
		return nil
	}
	if batch.First || r.mendsRejection(batch, nack) {
		r.tracking.restart(r.link.ctx, r.link.end.track)
		if r.hasReported {
			if err := r.report(Watermark{}); err != nil {
				return err
			}
		}
	}
	select {
	case unread := <-r.tracking.stored:
		after = unread.After
	default:
	}
	r.tracking.stored <- Stored{After: after, Through: batch.Cursor.Revision}
	return nil
}

func (r *receiver) mendsRejection(batch reconcile.Batch, nack *reconcile.NackError) bool {
	if len(r.rejected) == 0 {
		return false
	}
	again := map[reconcile.ItemID]bool{}
	for _, rejection := range nack.Rejections {
		again[rejection.Item] = true
	}
	isMended := func(id reconcile.ItemID) bool {
		_, was := r.rejected[id]
		return was && !again[id]
	}
	return slices.ContainsFunc(batch.Removed, isMended) || slices.ContainsFunc(batch.Items, func(item *reconcile.Item) bool { return isMended(item.ID) })
}

func (r *receiver) report(watermark Watermark) error {
	r.hasReported = true
	return r.send(watermarkRequest(watermark))
}

func watermarkRequest(watermark Watermark) *request {
	return &request{TypeUrl: watermarkField, Node: &corev3.Node{Metadata: &structpb.Struct{
		Fields: map[string]*structpb.Value{watermarkField: structpb.NewStringValue(encodeMark(watermark))},
	}}}
}

// takeWatermark bounds what the zone says, since that ends up in status.
func (s *sender) takeWatermark(text string) error {
	watermark, err := decodeWatermark(text)
	if err != nil {
		return err
	}
	watermark.Bound(MaxExceptions)
	for i := range watermark.Exceptions {
		e := &watermark.Exceptions[i]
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
	if len(watermark.Pins) > rest.MaxPins {
		return fmt.Errorf("the peer reports more than %d pins", rest.MaxPins)
	}
	for i := range watermark.Pins {
		p := &watermark.Pins[i]
		clipCause(&p.Resource)
		p.Zone, p.Kind, p.OnRelease = s.link.peer.Name, rest.PinKind(clip(string(p.Kind), maxPeerText)), clip(p.OnRelease, maxPeerText)
		p.Author, p.Message = clip(p.Author, maxReasonLength), clip(p.Message, maxReasonLength)
	}
	s.takeTallies(watermark.Tallies)
	watermark.Tallies, watermark.Covered = nil, s.watermark.Covered
	if state := s.link.end.Store.Snapshot(); watermark.Own >= s.taken.Of(state, s.link.peer.Name).Revision {
		watermark.Covered = state.Cursor().Revision
	}
	s.watermark = watermark
	s.link.end.metrics.watermarks.Inc()
	return nil
}

func clipCause(c *rest.Cause) {
	const longestName = 253
	c.Type, c.Mesh, c.Name, c.Zone = api.Type(clip(string(c.Type), maxPeerText)), clip(c.Mesh, longestName), clip(c.Name, longestName), clip(c.Zone, longestName)
}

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

// currentWatermark extends the zone's over the revisions that did not concern it, of which it never hears.
func (s *sender) currentWatermark(acknowledged api.Revision) Watermark {
	watermark := s.watermark
	if watermark.Through > 0 && watermark.Through >= s.lastSent {
		watermark.Through = acknowledged
	}
	watermark.Through = min(watermark.Through, acknowledged)
	return watermark
}

// Changed returns a channel that is closed when the status of a zone may have changed.
func (s *Server) Changed() <-chan struct{} { return s.end.changed.Next() }
