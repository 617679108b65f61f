package mux

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

// Rejected items are a peer's to choose, so the status keeps only so many.
const maxRejectedHere = 50_000

// commit stores the gathered batch, and only then answers it.
func (r *receiver) commit(in *inbox) error {
	batch, owed := in.batch, in.owed
	batch.Peer, batch.Types = r.link.peer, in.types
	in.batch, in.owed, in.size, in.gathering = reconcile.Batch{}, nil, 0, false

	r.watchdog.rest() // the time in the store is not the peer's
	began := time.Now()
	err := r.store(batch)
	r.link.end.metrics.sync.Observe(time.Since(began).Seconds())
	r.watchdog.feed()

	nack, rejected := errors.AsType[*reconcile.NackError](err)
	switch {
	case errors.Is(err, reconcile.ErrOutOfStep):
		return r.subscribe(in, true)
	case err == nil:
		nack = &reconcile.NackError{}
	case !rejected:
		return err
	}
	if in == r.resources {
		if err := r.track(batch, in.after, nack); err != nil {
			return err
		}
	}
	r.noteRejections(in, batch, nack)
	for _, message := range owed {
		if err := r.answer(message, nack); err != nil {
			return err
		}
	}
	return nil
}

func (r *receiver) store(batch reconcile.Batch) error {
	retries := backoff.WithMaxRetries(backoff.NewExponentialBackOff(backoff.WithInitialInterval(20*time.Millisecond)), uint64(r.link.end.Limits.ConflictRetries))
	return backoff.Retry(func() error {
		err := r.link.end.Callback(r.link.ctx, batch)
		if err != nil && !errors.Is(err, store.ErrConflict) {
			return backoff.Permanent(err)
		}
		return err
	}, backoff.WithContext(retries, r.link.ctx))
}

// answer sends the verdict on one response.
func (r *receiver) answer(message *response, nack *reconcile.NackError) error {
	if !r.link.batches() {
		nack = &reconcile.NackError{Rejections: slices.DeleteFunc(slices.Clone(nack.Rejections), func(rejection reconcile.Rejection) bool {
			return string(rejection.Item.Type) != message.GetTypeUrl()
		})}
	}
	if len(nack.Rejections) == 0 {
		return r.send(&request{TypeUrl: message.GetTypeUrl(), ResponseNonce: message.GetNonce()})
	}
	r.link.end.metrics.nacks.WithLabelValues(sent).Inc()
	parts := encodeNack(nack, r.link.end.Limits.MaxMessageSize/2)
	if !r.link.batches() && len(parts) > 1 {
		// The peer takes one answer. With no details it suspects every item, rather than trust the unnamed.
		parts = parts[len(parts)-1:]
		parts[0].Details = nil
	}
	for _, part := range parts {
		if err := r.send(&request{TypeUrl: message.GetTypeUrl(), ResponseNonce: message.GetNonce(), ErrorDetail: part}); err != nil {
			return err
		}
	}
	return nil
}

// noteRejections keeps the status to what is rejected now.
func (r *receiver) noteRejections(in *inbox, batch reconcile.Batch, nack *reconcile.NackError) {
	if batch.First && in == r.resources {
		defer r.link.update(func(status *Status) { status.Received = true })
	}
	if len(r.rejected) == 0 && len(nack.Rejections) == 0 {
		return
	}
	if slices.ContainsFunc(nack.Rejections, func(rejection reconcile.Rejection) bool { return r.rejected[rejection.Item] != rejection }) {
		r.link.log.Warn("rejected resources of the peer", "reason", clip(nack.Error(), 4*maxReasonLength))
	}
	if batch.First && r.link.batches() {
		maps.DeleteFunc(r.rejected, func(id reconcile.ItemID, _ reconcile.Rejection) bool { return slices.Contains(in.types, id.Type) })
	}
	for _, item := range batch.Items {
		delete(r.rejected, item.ID)
	}
	for _, id := range batch.Removed {
		delete(r.rejected, id)
	}
	for _, rejection := range nack.Rejections {
		if len(r.rejected) < maxRejectedHere && len(rejection.Item.Name) <= maxReasonLength {
			r.rejected[rejection.Item] = rejection
		}
	}
	sorted := slices.SortedFunc(maps.Values(r.rejected), func(a, b reconcile.Rejection) int {
		return cmp.Or(cmp.Compare(a.Item.Type, b.Item.Type), cmp.Compare(a.Item.Name, b.Item.Name))
	})
	r.link.update(func(status *Status) { status.RejectedHere = sorted })
}
