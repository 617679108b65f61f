package mux

import (
	"time"

	"github.com/cenkalti/backoff/v4"
)

const firstRetry = 50 * time.Millisecond

// retrySchedule gives the waits after a link's failures in a row.
type retrySchedule struct {
	later backoff.BackOff
	// failures counts those in a row.
	failures, addresses int
	// soundAfter is how long a link must have lasted for its end to begin a new row.
	soundAfter time.Duration
}

func newRetrySchedule(limits Limits) *retrySchedule {
	return &retrySchedule{addresses: 1, soundAfter: limits.ReconnectBackoff, later: backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(limits.ReconnectBackoff), backoff.WithMultiplier(2), backoff.WithMaxInterval(limits.MaxBackoff),
		backoff.WithRandomizationFactor(0.2), backoff.WithMaxElapsedTime(0))}
}

// over makes the schedule wait only between rounds of several addresses. That wait
// does not grow: only one of them is watched meanwhile, and any may come back.
func (r *retrySchedule) over(addresses int, limits Limits) *retrySchedule {
	if addresses > 1 {
		limits.MaxBackoff = min(limits.MaxBackoff, limits.ReconnectBackoff)
		r = newRetrySchedule(limits)
		r.addresses, r.soundAfter = addresses, min(r.soundAfter, time.Second)
	}
	return r
}

func (r *retrySchedule) next() time.Duration {
	if r.failures++; r.failures == 1 || (r.failures-1)%r.addresses != 0 {
		return firstRetry
	}
	return r.later.NextBackOff()
}

func (r *retrySchedule) reset() {
	r.failures = 0
	r.later.Reset()
}
