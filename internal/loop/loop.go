// Package loop wakes and rests a goroutine that works in a loop.
package loop

import (
	"context"
	"time"
)

// Wake never waits. With room for one in the channel, any number of calls come to one more round.
func Wake(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Rest waits for a while, and reports whether ctx has outlasted that.
func Rest(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
