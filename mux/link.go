package mux

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/audience"
	"github.com/kds-mesh/kds/reconcile"
)

// link is the pair of streams to one peer. Whatever ends one cancels its context, and so the other.
type link struct {
	end *end
	id  string
	// peer has the features that gRPC metadata announced.
	peer reconcile.Peer
	log  *slog.Logger
	ctx  context.Context //nolint:containedctx // the link is a lifetime that streams join
	fail context.CancelCauseFunc
	// adopted is passed to the peer in the first batch. Once the streams run, only the sender uses it.
	adopted bool
	// awaitZonesUntil ends the wait for zones that the global has not heard from. It is zero if there is none.
	awaitZonesUntil time.Time

	mu     sync.Mutex
	status Status
}

func newLink(ctx context.Context, e *end, peer string) *link {
	l := &link{end: e, id: rand.Text(), peer: reconcile.Peer{Name: peer}, log: e.Logger.With("peer", peer), status: Status{Peer: peer}}
	l.ctx, l.fail = context.WithCancelCause(ctx)
	return l
}

// greet takes the peer's gRPC metadata. It comes before the streams run.
func (l *link) greet(md metadata.MD) {
	l.peer.Features = l.end.negotiate(md.Get(features.MetadataKey)...)
	l.update(func(s *Status) {
		s.Connected, s.Since, s.LastProgress = true, time.Now(), time.Now()
		s.Version, s.Features = clip(firstValue(md, versionKey), maxPeerText), l.peer.Features.Names()
	})
}

func (l *link) batches() bool { return l.peer.Features.HasFeature(features.Batches) }

// carries reports whether a type crosses the link in a direction.
func (l *link) carries(d *api.Descriptor, direction api.Flow) bool {
	return d != nil && d.Flow.Has(direction) && audience.FeatureLackedFor(l.peer.Features, d.Type) == ""
}

func (l *link) update(change func(*Status)) {
	defer l.end.changed.Notify()
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.status)
}

func (l *link) currentStatus() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.status.clone()
}

// finish records why the link ended.
func (l *link) finish() error {
	cause := context.Cause(l.ctx)
	l.update(func(s *Status) {
		s.Connected, s.Since = false, time.Now()
		s.Error, s.Stalled = clip(describeError(cause), maxReasonLength), errors.Is(cause, errStalled)
	})
	return cause
}
