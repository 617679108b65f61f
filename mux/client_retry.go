package mux

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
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

// newRetrySchedule waits only between rounds, if there are several addresses. That wait
// does not grow: only one of them is watched meanwhile, and any may come back.
func newRetrySchedule(limits Limits, addresses int) *retrySchedule {
	longest, soundAfter := limits.MaxBackoff, limits.ReconnectBackoff
	if addresses > 1 {
		longest, soundAfter = min(longest, limits.ReconnectBackoff), min(soundAfter, time.Second)
	}
	return &retrySchedule{addresses: max(addresses, 1), soundAfter: soundAfter, later: backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(limits.ReconnectBackoff), backoff.WithMultiplier(2), backoff.WithMaxInterval(longest),
		backoff.WithRandomizationFactor(0.2), backoff.WithMaxElapsedTime(0))}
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

// waitToRetry waits out the delay. If the global could not be reached at all, it
// stops as soon as it can be, and reports that.
func waitToRetry(ctx context.Context, conn *grpc.ClientConn, delay time.Duration) (cameBack bool) {
	ctx, cancel := context.WithTimeout(ctx, delay)
	defer cancel()
	// gRPC fails the calls of a connection just before it shows the connection as failed.
	conn.WaitForStateChange(ctx, connectivity.Connecting)
	if conn.GetState() == connectivity.TransientFailure {
		return conn.WaitForStateChange(ctx, connectivity.TransientFailure)
	}
	<-ctx.Done()
	return false
}
