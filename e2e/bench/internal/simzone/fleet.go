// Package simzone simulates many zones at the level of the wire.
//
// Each has its own connection and opens what a kds zone opens: both sync streams,
// the three admin streams and the health check. It uses batches and watermarks if
// the global announces them, and speaks as Kuma if not. It stores nothing, so that
// the cores go to the global.
package simzone

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/bench/internal/simulation"
)

// Fleet is a set of zones. One goroutine drives it.
type Fleet struct {
	simulation.Connections
	zones   []*zone
	catalog *catalog
	goal    atomic.Pointer[goal]

	bytes, responses, items, listed atomic.Int64
}

// Traffic counts what has crossed the sync streams, both ways.
type Traffic struct {
	// Bytes are those of the messages. Responses are those of the global.
	Bytes, Responses int64
	// Items are resources, and Listed the versions that subscriptions named.
	Items, Listed int64
}

// Goal is met by a zone that has finished its first exchange and holds Count items which Wants accepts.
type Goal struct {
	// Wants is asked only about versions that no zone had before. It may be nil.
	Wants func(*api.Resource) bool
	Count int
}

type goal struct {
	Goal
	missing atomic.Int64
	met     chan time.Time
}

// New returns zones that are not yet connected, one for each list of resources to send up.
func New(owned [][]*api.Resource) (*Fleet, error) {
	f := &Fleet{catalog: newCatalog()}
	for i, resources := range owned {
		z := &zone{fleet: f, name: fmt.Sprint("zone-", i)}
		if err := z.own(resources); err != nil {
			return nil, err
		}
		f.zones = append(f.zones, z)
	}
	return f, nil
}

// Expect sets the goal of all zones that read. Call it before what is to meet the goal.
func (f *Fleet) Expect(wanted Goal) {
	g := &goal{Goal: wanted, met: make(chan time.Time, 1)}
	for _, z := range f.zones {
		if z.gate.IsOpen() {
			g.missing.Add(1)
		}
	}
	f.goal.Store(g)
}

// Await returns when the last zone met the goal.
func (f *Fleet) Await() (time.Time, error) {
	g := f.goal.Load()
	select {
	case at := <-g.met:
		return at, nil
	case <-f.Context().Done():
		return time.Time{}, fmt.Errorf("with %d zones to go: %w", g.missing.Load(), f.Err())
	}
}

// Connect dials with all zones at once. They resume from what they hold.
func (f *Fleet) Connect(ctx context.Context, address string) {
	f.Begin(ctx)
	for _, z := range f.zones {
		f.Go(z.name, func() error { return z.connect(address) })
	}
}

// Stall makes one zone stop reading until resume is called.
func (f *Fleet) Stall() (resume func()) { return f.zones[0].gate.Shut() }

// TakeTraffic returns the traffic since the last call.
func (f *Fleet) TakeTraffic() Traffic {
	return Traffic{Bytes: f.bytes.Swap(0), Responses: f.responses.Swap(0), Items: f.items.Swap(0), Listed: f.listed.Swap(0)}
}

// Wanted returns the items that the current goal has accepted.
func (f *Fleet) Wanted() []*Item {
	return f.known(func(item *Item) bool { return item.meets == f.goal.Load() })
}

// Seen returns every item that any zone has got.
func (f *Fleet) Seen() []*Item { return f.known(func(*Item) bool { return true }) }

func (f *Fleet) known(keep func(*Item) bool) (items []*Item) {
	f.catalog.mu.RLock()
	defer f.catalog.mu.RUnlock()
	for _, item := range f.catalog.items {
		if keep(item) {
			items = append(items, item)
		}
	}
	slices.SortFunc(items, func(a, b *Item) int { return a.Resource.Compare(b.Resource.Key) })
	return items
}
