package watermark

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/pin"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/pkg/internal/xds"
	"github.com/kds-mesh/kds/store"
)

const (
	// patience is how long a report waits for proxies that are only slow, and with news of the zone's own writes.
	patience = 250 * time.Millisecond
	// maxArrivals bounds the batches that a zone remembers. A proxy further behind is reported as behind all.
	maxArrivals = 1024
)

// arrival maps a revision of the global to the zone's revision that holds it and all that is derived from it.
type arrival struct {
	global, own api.Revision
	// quiet is the global's last revision before the next that concerned the zone, as far as that is known.
	quiet api.Revision
	// after is the global's revision before it. First is the zone's revision that stored it, and 0 for one that is not counted, such as a first answer.
	after, first api.Revision
	// told is the last tally of it that was reported.
	told mux.Tally
}

// arrivals are in order.
type arrivals []arrival

// before returns the newest arrival that is whole before a revision of the zone, or zero.
func (a arrivals) before(own api.Revision) arrival {
	i, _ := slices.BinarySearchFunc(a, own, func(at arrival, own api.Revision) int { return cmp.Compare(at.own, own) })
	if i == 0 {
		return arrival{}
	}
	return a[i-1]
}

// tracker is one call of Track.
type tracker struct {
	*Zone
	arrived arrivals
	// open counts the last arrivals from which more may follow once an ingress or egress has answered.
	open int
	// read is the zone's revision up to which changes have been put down to arrivals.
	read     api.Revision
	reported mux.Watermark
	// released is the zone's revision that last released a pin.
	released api.Revision
}

// Track implements mux.Tracker.
func (z *Zone) Track(ctx context.Context, stored <-chan mux.Stored, watermarks chan<- mux.Watermark) {
	t := &tracker{Zone: z}
	var overdue <-chan time.Time
	for isOverdue := false; ctx.Err() == nil; {
		changed, state := z.Changed(), z.Store.Snapshot()
		derived, opening, err := t.derive(ctx, state)
		if err != nil {
			return
		}
		t.noteRelease(state, derived)
		began, isLater := time.Now(), true
		if isOverdue || !t.awaitsProxies() {
			current := t.compose(state, derived, opening)
			isUrgent := len(current.Tallies) > 0 || !reflect.DeepEqual(ofTheGlobal(current), ofTheGlobal(t.reported))
			isLater = isUrgent || !reflect.DeepEqual(current, t.reported)
			if isUrgent || isLater && isOverdue {
				select {
				case watermarks <- current:
				case <-ctx.Done():
				}
				t.reported, isLater = current, false
				t.reported.Tallies = nil
			}
		}
		if isOverdue = false; !isLater {
			overdue = nil
		} else if overdue == nil {
			overdue = time.After(patience)
		}
		took := time.Since(began)
		select {
		case <-ctx.Done():
		case batch := <-stored:
			t.arrive(ctx, batch)
		case <-changed:
			progress.Pace(ctx, took)
		case <-overdue:
			isOverdue = true
		}
	}
}

// ofTheGlobal leaves out what is about the zone's own writes.
func ofTheGlobal(watermark mux.Watermark) mux.Watermark {
	part := mux.Watermark{Through: watermark.Through, Omitted: watermark.Omitted, Pins: watermark.Pins}
	for _, e := range watermark.Exceptions {
		if !e.IsLocal {
			part.Exceptions = append(part.Exceptions, e)
		}
	}
	return part
}

func (t *tracker) arrive(ctx context.Context, batch mux.Stored) {
	state := t.Store.Snapshot()
	own, err := t.Controllers.Await(ctx, state.Cursor().Revision)
	if err != nil {
		return
	}
	latest := arrival{global: batch.Through, own: own, quiet: batch.Through, after: batch.After}
	if last := len(t.arrived) - 1; last >= 0 {
		t.arrived[last].quiet = max(t.arrived[last].quiet, batch.After)
		// A tally would say that the batch was live.
		if pin.LastSetAside(state) <= t.read {
			latest.first = firstSynced(state, t.read, t.arrived[last].first)
		}
	}
	t.arrived, t.read = append(t.arrived[max(len(t.arrived)-maxArrivals+1, 0):], latest), state.Cursor().Revision
	t.open = min(t.open+1, len(t.arrived))
}

// firstSynced returns the first revision after since that holds something of the global. If there
// is none, the batch was already in the state that was read for the one before.
func firstSynced(state store.Snapshot, since, earlier api.Revision) api.Revision {
	changes, _ := state.Changes(since)
	for change := range changes {
		if change.Resource.Source.Peer != "" {
			return change.Resource.Version
		}
	}
	return earlier
}

// derive returns a revision that holds what follows from a state, and the doors that are
// opening in it. Once there are none, what their answers led to belongs to the open arrivals.
func (t *tracker) derive(ctx context.Context, state store.Snapshot) (derived api.Revision, opening []*api.Resource, err error) {
	if derived, err = t.Controllers.Await(ctx, state.Cursor().Revision); err != nil {
		return 0, nil, err
	}
	opening, version := t.doors(state)
	if len(opening) == 0 && t.open > 0 {
		if open := t.arrived[len(t.arrived)-t.open:]; version > 0 && version >= open[0].first {
			for i := range open {
				open[i].own = max(open[i].own, derived)
			}
		}
		t.open = 0
	}
	return derived, opening, nil
}

// awaitsProxies reports whether there is nothing to tell but that proxies are slow.
func (t *tracker) awaitsProxies() bool {
	standing := t.Proxies.Standing()
	through := t.arrived.before(standing.Through + 1).global
	return slices.ContainsFunc(standing.Behind, func(proxy xds.Laggard) bool {
		return proxy.State == rest.Pending && (through == t.reported.Through || t.arrived.before(proxy.Since).quiet < through)
	})
}

// compose needs a state that is no older than the last arrival.
func (t *tracker) compose(state store.Snapshot, derived api.Revision, opening []*api.Resource) mux.Watermark {
	standing := t.Proxies.Explain()
	watermark := mux.Watermark{Through: t.arrived.before(standing.Through + 1).global, Own: t.reported.Own, Pins: pin.List(state)}
	if standing.Through >= derived {
		watermark.Own = state.Cursor().Revision
	}
	openSince := max(derived, standing.Through) + 1
	if t.open > 0 {
		openSince = t.arrived[len(t.arrived)-t.open].own
	}
	exceptions := t.exceptions(standing, state, opening, openSince, func(since api.Revision) api.Revision { return t.arrived.before(since).quiet })
	for i := range exceptions {
		exceptions[i].IsLocal = exceptions[i].Through >= watermark.Through
	}
	watermark.Exceptions, watermark.Tallies = fold(exceptions), t.tallies(standing, exceptions)
	watermark.Bound(mux.MaxExceptions)
	return watermark
}

// tallies returns those of the last arrivals that have changed.
func (t *tracker) tallies(standing xds.Standing, exceptions []mux.Exception) (changed []mux.Tally) {
	for i := max(len(t.arrived)-mux.MaxTallies, 0); i < len(t.arrived); i++ {
		a := &t.arrived[i]
		if a.first == 0 || a.told.IsLive || a.own > standing.Through {
			continue
		}
		counted, isKnown := t.Proxies.Tally(a.first, a.own)
		isPhasing := slices.ContainsFunc(exceptions, func(e mux.Exception) bool { return e.Type == api.MeshType && e.Through == a.after })
		tally := mux.Tally{
			After: a.after, Through: a.global, Acked: len(counted.Acks), Proxies: counted.Proxies,
			IsLive: i < len(t.arrived)-t.open && !isPhasing && !slices.ContainsFunc(standing.Behind, func(proxy xds.Laggard) bool { return proxy.Lacks(a.first, a.own) }),
		}
		if isKnown && tally != a.told {
			a.told, changed = tally, append(changed, tally)
		}
	}
	return changed
}
