package mux

import (
	"time"

	"github.com/cenkalti/backoff/v4"
)

const firstRetry = 50 * time.Millisecond

// retrySchedule gives the waits after a link's failures in a row.
type retrySchedule struct {
	later  backoff.BackOff
	failed bool
}

func newRetrySchedule(limits Limits) *retrySchedule {
	return &retrySchedule{later: backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(limits.ReconnectBackoff), backoff.WithMultiplier(2), backoff.WithMaxInterval(limits.MaxBackoff),
		backoff.WithRandomizationFactor(0.2), backoff.WithMaxElapsedTime(0))}
}

func (r *retrySchedule) next() time.Duration {
	if !r.failed {
		r.failed = true
		return firstRetry
	}
	return r.later.NextBackOff()
}

func (r *retrySchedule) reset() {
	r.failed = false
	r.later.Reset()
}
