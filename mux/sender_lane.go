package mux

import (
	"errors"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/reconcile"
)

// Why a delta is generated, as kds_delta_generation labels it.
const (
	reasonSubscribe = "subscribe"
	reasonEvent     = "event"
	reasonRetry     = "retry"
	reasonRefresh   = "resync"
)

// lane is a set of types that are sent together, one batch at a time.
type lane struct {
	types    []api.Type
	insights bool
	// order is the place of the first type in the table of types.
	order      int
	reconciler *reconcile.Reconciler
	// start is set until the subscription is answered.
	start  *opening
	flight *flight
	// isStale is set when the store may have changed since the reconciler last looked.
	isStale bool

	synced       bool
	acknowledged api.Revision
	rejections   []reconcile.Rejection
	unsent       []string
	// awaitedZones are those that the first answer waits for.
	awaitedZones []string

	retryAt      time.Time
	retryBackoff time.Duration
	// probes are rejected items that go one by one, to learn which of them Kuma meant.
	probes []reconcile.Delta

	refreshDue bool
	// afterRefresh marks a lane that was opened again because a refresh found a
	// difference. Of that, knownRejections items were no surprise.
	afterRefresh    bool
	knownRejections int
}

// flight is a delta that awaits the peer's verdict.
type flight struct {
	delta  reconcile.Delta
	reason string
	// place orders the flights of a stream by their start.
	place uint64
	// pending are the responses whose nonces are not yet answered.
	pending    []*part
	rejections []reconcile.Rejection
}

func newLane(e *end, peer reconcile.Peer, start opening) (*lane, error) {
	l := &lane{start: &start}
	for i, d := range e.types().All() {
		switch {
		case !slices.Contains(start.types, d.Type):
			continue
		case l.types == nil:
			l.order, l.insights = i, d.Insight
		case l.insights != d.Insight:
			return nil, errors.New("the peer subscribed to insights and resources in one lane")
		}
		l.types = append(l.types, d.Type)
	}
	if slices.Equal(l.types, e.sentTypes) {
		l.types = e.sentTypes
	}
	l.reconciler = reconcile.NewReconciler(e.Generator, peer, l.types)
	return l, nil
}

// hasWork spares a lane that has only been answered a look at the store.
func (l *lane) hasWork() bool {
	return l.start != nil || l.isStale || l.refreshDue || len(l.probes) > 0 || !l.retryAt.IsZero()
}

// nextDelta returns the lane's next piece of work after its first answer.
func (l *lane) nextDelta(e *end, batches bool) (reconcile.Delta, string) {
	if l.isStale {
		l.isStale = false
		if delta := l.reconciler.UpTo(e.stateToSend(l.insights)); !delta.IsEmpty() {
			l.probes = nil // they may be of older versions now
			return delta, reasonEvent
		}
	}
	l.acknowledged = l.reconciler.Revision()
	if !l.retryAt.IsZero() && !time.Now().Before(l.retryAt) {
		l.retryAt = time.Time{}
		delta := l.reconciler.Retry()
		if batches {
			return delta, reasonRetry
		}
		l.probes = oneByOne(delta)
	}
	if len(l.probes) > 0 {
		probe := l.probes[0]
		l.probes = l.probes[1:]
		return probe, reasonRetry
	}
	if !l.refreshDue {
		return reconcile.Delta{}, reasonEvent
	}
	if l.refreshDue = false; batches {
		return l.reconciler.Verify(), reasonRefresh
	}
	// Kuma cannot be asked what it holds, so it gets everything again.
	return l.reconciler.Repeat(), reasonRefresh
}

// notSent says why resources that the peer should have are in no delta.
func (l *lane) notSent() []string {
	return append(l.reconciler.Failures(), l.reconciler.Collisions()...)
}

func oneByOne(delta reconcile.Delta) []reconcile.Delta {
	var parts []reconcile.Delta
	for i := range delta.Items {
		parts = append(parts, reconcile.Delta{Items: delta.Items[i : i+1], Cursor: delta.Cursor})
	}
	if len(delta.Removed) > 0 {
		parts = append(parts, reconcile.Delta{Removed: delta.Removed, Cursor: delta.Cursor})
	}
	return parts
}

// settle ends the flight and plans the next try of what was rejected.
func (l *lane) settle(limits Limits) (rejectionsChanged bool) {
	done := l.flight
	l.flight, l.synced, l.acknowledged = nil, true, done.delta.Cursor.Revision
	l.reconciler.Settle(done.delta, done.rejections)
	if len(l.rejections) == 0 && len(done.rejections) == 0 {
		return false
	}
	if len(l.probes) > 0 {
		return false // the round's last probe sums up
	}
	l.rejections = l.reconciler.Rejections()
	switch {
	case !slices.ContainsFunc(l.rejections, func(r reconcile.Rejection) bool { return !r.Held }):
		l.retryAt, l.retryBackoff = time.Time{}, 0
	case done.reason != reasonRetry && len(done.rejections) > 0:
		l.retryBackoff = limits.NackBackoff
		l.retryAt = time.Now().Add(l.retryBackoff)
	case l.retryAt.IsZero():
		l.retryBackoff = max(min(2*l.retryBackoff, limits.MaxBackoff), limits.NackBackoff)
		l.retryAt = time.Now().Add(l.retryBackoff)
	}
	return true
}
