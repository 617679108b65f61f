package mux

import (
	"context"
	"slices"
	"sync"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/reconcile"
)

// A watermark travels as JSON in this field of node metadata, in a request of this type_url.
const watermarkField = "kds-watermark"

// MaxExceptions bounds the exceptions of one watermark.
const MaxExceptions = 100

// Watermark is a zone's word on how far its proxies are, in the global's revisions.
type Watermark struct {
	// Through is live in the zone, but for the exceptions.
	Through    api.Revision `json:"through"`
	Exceptions []Exception  `json:"exceptions,omitempty"`
	// Omitted counts exceptions past MaxExceptions. Through holds for those too.
	Omitted int `json:"omitted,omitempty"`
}

// Exception is a proxy, or a whole Mesh, that is behind a watermark.
type Exception struct {
	api.Key
	// Through is live on it.
	Through api.Revision `json:"through"`
	State   rest.State   `json:"state"`
	Reason  string       `json:"reason,omitempty"`
}

// Stored says that the zone has stored the global's revisions after one and through another.
type Stored struct {
	After, Through api.Revision
}

// Tracker works out a zone's watermark until ctx ends, and sends it whenever it
// changes. It must assume nothing from an earlier call.
type Tracker func(ctx context.Context, stored <-chan Stored, watermarks chan<- Watermark)

// tracking is one call of a Tracker. The zero value is none.
type tracking struct {
	stored     chan Stored
	watermarks chan Watermark
	cancel     context.CancelFunc
	running    sync.WaitGroup
}

func (t *tracking) stop() {
	if t.cancel != nil {
		t.cancel()
		t.running.Wait()
	}
}

func (t *tracking) restart(ctx context.Context, track Tracker) {
	t.stop()
	ctx, t.cancel = context.WithCancel(ctx)
	t.stored, t.watermarks = make(chan Stored, 1), make(chan Watermark)
	t.running.Go(func() { track(ctx, t.stored, t.watermarks) })
}

// track tells the tracker of a stored batch, before that is answered. A first
// answer, or an item that is taken at last, changes what earlier revisions mean
// here, so all that was said of them is withdrawn.
func (r *receiver) track(batch reconcile.Batch, after api.Revision, nack *reconcile.NackError) error {
	if r.link.end.track == nil || !r.link.peer.Features.HasFeature(features.Watermark) {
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
	return r.send(&request{TypeUrl: watermarkField, Node: &corev3.Node{Metadata: &structpb.Struct{
		Fields: map[string]*structpb.Value{watermarkField: structpb.NewStringValue(encodeMark(watermark))},
	}}})
}

// takeWatermark bounds what the zone says, since that ends up in status.
func (s *sender) takeWatermark(r *request) error {
	watermark, err := decodeMark[Watermark](r.GetNode().GetMetadata().GetFields()[watermarkField].GetStringValue())
	if err != nil {
		return err
	}
	watermark.Bound(MaxExceptions)
	for i := range watermark.Exceptions {
		e := &watermark.Exceptions[i]
		e.Type, e.State = api.Type(clip(string(e.Type), maxPeerText)), rest.State(clip(string(e.State), maxPeerText))
		e.Mesh, e.Name, e.Reason = clip(e.Mesh, maxReasonLength), clip(e.Name, maxReasonLength), clip(e.Reason, maxReasonLength)
	}
	s.watermark = watermark
	s.link.end.metrics.watermarks.Inc()
	return nil
}

// Bound keeps the first exceptions, and lowers the watermark to cover the others.
func (w *Watermark) Bound(limit int) {
	if len(w.Exceptions) <= limit {
		return
	}
	for _, omitted := range w.Exceptions[limit:] {
		w.Through = min(w.Through, omitted.Through)
	}
	w.Omitted += len(w.Exceptions) - limit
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
