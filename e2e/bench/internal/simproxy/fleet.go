// Package simproxy simulates many Envoys at the level of the wire.
//
// Each has its own connection and one delta ADS stream. It subscribes to what its clusters and
// listeners name, and acknowledges at once. A version is decoded once for all, so that the cores go to the server.
package simproxy

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/e2e/bench/internal/simulation"
)

// Fleet is a set of proxies. One goroutine drives it.
type Fleet struct {
	simulation.Connections
	proxies []*proxy
	catalog catalog
	goal    atomic.Pointer[goal]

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
	case <-f.Context().Done():
		return time.Time{}, fmt.Errorf("with %d of %d resources to come: %w", g.missing.Load(), g.Count, f.Err())
	}
}

// Connect dials with all proxies at once.
func (f *Fleet) Connect(ctx context.Context, address string) {
	f.Begin(ctx)
	for _, p := range f.proxies {
		f.Go(p.name, func() error { return p.run(f.Context(), address) })
	}
}

// Stall makes the first proxy stop reading until resume is called.
func (f *Fleet) Stall() (resume func()) { return f.proxies[0].gate.Shut() }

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
