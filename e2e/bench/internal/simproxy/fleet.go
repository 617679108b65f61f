// Package simproxy simulates many Envoys at the level of the wire.
//
// Each has its own connection and one delta ADS stream. It subscribes to what its clusters and
// listeners name, and acknowledges at once. A version is decoded once for all, so that the cores go to the server.
package simproxy

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
)

// Fleet is a set of proxies. One goroutine drives it.
type Fleet struct {
	proxies []*proxy
	catalog catalog
	goal    atomic.Pointer[goal]

	// connected ends with the first failure of any stream.
	connected context.Context //nolint:containedctx // the lifetime of the streams
	fail      context.CancelCauseFunc
	running   sync.WaitGroup
	responses atomic.Int64
}

// Goal is met once resources that Wants accepts have arrived Count times, at all proxies together.
type Goal struct {
	// Wants is asked only about versions that no proxy had before.
	Wants func(proto.Message) bool
	Count int
}

type goal struct {
	Goal
	missing atomic.Int64
	met     chan time.Time
}

// New returns proxies of the default mesh that are not yet connected.
func New(names []string) *Fleet {
	f := &Fleet{catalog: catalog{items: map[string]*Item{}}}
	for _, name := range names {
		f.proxies = append(f.proxies, newProxy(f, name))
	}
	return f
}

// Expect sets the goal. Call it before what is to meet the goal.
func (f *Fleet) Expect(wanted Goal) {
	g := &goal{Goal: wanted, met: make(chan time.Time, 1)}
	g.missing.Store(int64(wanted.Count))
	f.goal.Store(g)
}

// Await returns when the goal was met.
func (f *Fleet) Await() (time.Time, error) {
	g := f.goal.Load()
	select {
	case at := <-g.met:
		return at, nil
	case <-f.connected.Done():
		return time.Time{}, fmt.Errorf("with %d of %d resources to come: %w", g.missing.Load(), g.Count, context.Cause(f.connected))
	}
}

// Connect dials with all proxies at once.
func (f *Fleet) Connect(ctx context.Context, address string) {
	f.connected, f.fail = context.WithCancelCause(ctx)
	for _, p := range f.proxies {
		f.running.Go(func() { f.fail(fmt.Errorf("%s: %w", p.name, p.run(f.connected, address))) })
	}
}

// Err says why a stream has ended, if one has.
func (f *Fleet) Err() error { return context.Cause(f.connected) }

// Disconnect returns once every connection is closed.
func (f *Fleet) Disconnect() {
	if f.fail != nil {
		f.fail(nil)
		f.running.Wait()
	}
}

// Stall makes the first proxy stop reading until resume is called.
func (f *Fleet) Stall() (resume func()) {
	gate := make(chan struct{})
	f.proxies[0].stalled.Store(&gate)
	return func() {
		f.proxies[0].stalled.Store(nil)
		close(gate)
	}
}

// TakeResponses counts the responses since the last call.
func (f *Fleet) TakeResponses() int { return int(f.responses.Swap(0)) }

// Holdings returns what each proxy has, by its name.
func (f *Fleet) Holdings() map[string][]*Item {
	holdings := map[string][]*Item{}
	for _, p := range f.proxies {
		p.mu.Lock()
		for _, item := range p.held {
			holdings[p.name] = append(holdings[p.name], item)
		}
		p.mu.Unlock()
	}
	return holdings
}

// Wanted returns the items that the current goal has accepted.
func (f *Fleet) Wanted() (items []*Item) {
	f.catalog.mu.RLock()
	defer f.catalog.mu.RUnlock()
	for _, item := range f.catalog.items {
		if item.meets == f.goal.Load() {
			items = append(items, item)
		}
	}
	return items
}
