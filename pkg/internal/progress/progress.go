// Package progress tells when a process's controllers have written all that follows from a revision.
package progress

import (
	"context"
	"sync"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/internal/loop"
)

// Mark is how far one controller has come. It is safe for concurrent use, and the zero value is ready.
type Mark struct {
	mu          sync.Mutex
	read, wrote api.Revision
	moved       broadcast.Signal
}

// Advance says that the controller has acted on all up to the revision read, and
// that the result is durable in the revision wrote, or is none if that is 0.
func (m *Mark) Advance(read, wrote api.Revision) {
	m.mu.Lock()
	m.read, m.wrote = max(m.read, read), max(m.wrote, wrote)
	m.mu.Unlock()
	m.moved.Notify()
}

func (m *Mark) await(ctx context.Context, revision api.Revision) (api.Revision, error) {
	for {
		moved := m.moved.Next()
		m.mu.Lock()
		read, wrote := m.read, m.wrote
		m.mu.Unlock()
		if read >= revision {
			return max(revision, wrote), nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// Controllers are all that write to a store because of what they read in it.
type Controllers []*Mark

// Await returns a revision that holds all that the controllers derive from the given one.
func (c Controllers) Await(ctx context.Context, revision api.Revision) (api.Revision, error) {
	// One may act on what another wrote, so a chain takes a round for each. The bound keeps steady churn from starving the caller.
	for range c {
		before := revision
		for _, mark := range c {
			var err error
			if revision, err = mark.await(ctx, revision); err != nil {
				return 0, err
			}
		}
		if revision == before {
			break
		}
	}
	return revision, nil
}

// Pace rests ten times as long as some work took. A loop that looks
// at every proxy whenever one answers thus takes at most a tenth of a core.
func Pace(ctx context.Context, took time.Duration) {
	const worthATimer, longest = 200 * time.Microsecond, 100 * time.Millisecond
	if rest := 10 * took; rest > worthATimer {
		loop.Rest(ctx, min(rest, longest))
	}
}
