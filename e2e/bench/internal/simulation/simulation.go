// Package simulation starts, stalls and ends the connections of simulated zones and proxies.
package simulation

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
)

// Connections end together, with the first failure of any. The zero value is ready for Begin.
type Connections struct {
	lifetime context.Context //nolint:containedctx // that of the connections
	fail     context.CancelCauseFunc
	running  sync.WaitGroup
}

// Begin comes before each round of connecting.
func (c *Connections) Begin(ctx context.Context) { c.lifetime, c.fail = context.WithCancelCause(ctx) }

// Context ends with the connections.
func (c *Connections) Context() context.Context { return c.lifetime }

// Go runs a task of the peer with this name.
func (c *Connections) Go(name string, task func() error) {
	c.running.Go(func() {
		if err := task(); err != nil {
			c.fail(fmt.Errorf("%s: %w", name, err))
		}
	})
}

// Err says why a connection has ended, if one has.
func (c *Connections) Err() error { return context.Cause(c.lifetime) }

// Disconnect returns once every connection is closed.
func (c *Connections) Disconnect() {
	if c.fail != nil {
		c.fail(nil)
		c.running.Wait()
	}
}

// Gate keeps a peer from reading. The zero value is open.
type Gate struct {
	opened atomic.Pointer[chan struct{}]
}

// Shut lasts until resume is called.
func (g *Gate) Shut() (resume func()) {
	opened := make(chan struct{})
	g.opened.Store(&opened)
	return func() {
		g.opened.Store(nil)
		close(opened)
	}
}

// IsOpen reports whether Pass would return at once.
func (g *Gate) IsOpen() bool { return g.opened.Load() == nil }

// Pass waits until the gate is open, or ctx ends.
func (g *Gate) Pass(ctx context.Context) {
	if opened := g.opened.Load(); opened != nil {
		select {
		case <-*opened:
		case <-ctx.Done():
		}
	}
}
