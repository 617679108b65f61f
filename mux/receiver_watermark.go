package mux

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/tracking"
	"github.com/kds-mesh/kds/reconcile"
)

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

// report says less rather than pass the message limit, which would end this link and each after it.
func (r *receiver) report(watermark Watermark) error {
	r.hasReported = true
	message := watermarkRequest(watermark)
	for proto.Size(message) > r.link.end.Limits.MaxMessageSize {
		if len(watermark.Exceptions) == 0 {
			watermark = Watermark{}
		}
		watermark.Bound(len(watermark.Exceptions) / 2)
		message = watermarkRequest(watermark)
	}
	return r.send(message)
}
