// Package watermark knows where a change is: whether a revision is live on every
// proxy, and if not, on which ones and why.
//
// A [Zone] answers in its own revisions, and tracks the global's for its link. A
// [Global] answers from the zones' watermarks, at a cost per zone and per
// exception. Neither counts as live what it does not know to be.
package watermark

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/pkg/internal/xds"
	"github.com/kds-mesh/kds/store"
)

const (
	// patience is how long a report waits for proxies that are only slow.
	patience = 250 * time.Millisecond
	// maxArrivals bounds the batches that a zone remembers. A proxy further behind is reported as behind all.
	maxArrivals = 1024
)

// Proxies is the part of xds.Server that a Zone asks.
type Proxies interface {
	Standing() xds.Standing
	Changed() <-chan struct{}
	Serves(mesh string) bool
}

// Zone is safe for concurrent use. It implements identity.Gate.
type Zone struct {
	Name    string
	Store   store.Store
	Proxies Proxies
	// Controllers must hold every one that derives writes from what the global sends.
	Controllers progress.Controllers
}

// Changed returns a channel that is closed when the result of Behind may have changed.
func (z *Zone) Changed() <-chan struct{} { return z.Proxies.Changed() }

// IsUnattended reports whether a mesh has no proxy here that is, or should be, connected.
func (z *Zone) IsUnattended(_ store.Reader, mesh string) bool { return !z.Proxies.Serves(mesh) }

// Behind returns the proxies of a mesh on which a revision of the zone is not live.
func (z *Zone) Behind(revision api.Revision, mesh string) []rest.Laggard {
	standing := z.Proxies.Standing()
	if standing.Through < revision {
		return []rest.Laggard{{Zone: z.Name, State: rest.Pending}}
	}
	var behind []rest.Laggard
	for _, proxy := range standing.Behind {
		if proxy.Since <= revision && concerns(mesh, proxy.Key.Mesh) {
			behind = append(behind, rest.Laggard{Zone: z.Name, Type: proxy.Key.Type, Mesh: proxy.Key.Mesh, Name: proxy.Key.Name, State: proxy.State, Reason: proxy.Reason})
		}
	}
	return worstFirst(behind)
}

// concerns is true for all meshes if either is empty: an ingress serves every mesh.
func concerns(asked, mesh string) bool { return asked == "" || mesh == "" || asked == mesh }

func severity(state rest.State) int {
	return slices.Index([]rest.State{rest.Pending, rest.Unknown, rest.Offline, rest.Stalled, rest.Held, rest.Rejected}, state)
}

func worstFirst(laggards []rest.Laggard) []rest.Laggard {
	slices.SortFunc(laggards, func(a, b rest.Laggard) int {
		return cmp.Or(severity(b.State)-severity(a.State), cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.Mesh, b.Mesh), cmp.Compare(a.Name, b.Name))
	})
	return slices.Compact(laggards)
}

// arrival maps a revision of the global to the zone's revision that holds it and all that is derived from it.
type arrival struct {
	global, own api.Revision
	// quiet is the global's last revision before the next that concerned the zone, as far as that is known.
	quiet api.Revision
}

// arrivals are in order.
type arrivals []arrival

func (a arrivals) with(stored mux.Stored, own api.Revision) arrivals {
	if last := len(a) - 1; last >= 0 {
		a[last].quiet = max(a[last].quiet, stored.After)
	}
	return append(a[max(len(a)-maxArrivals+1, 0):], arrival{global: stored.Through, own: own, quiet: stored.Through})
}

// before returns the newest arrival that is whole before a revision of the zone, or zero.
func (a arrivals) before(own api.Revision) arrival {
	i, _ := slices.BinarySearchFunc(a, own, func(at arrival, own api.Revision) int { return cmp.Compare(at.own, own) })
	if i == 0 {
		return arrival{}
	}
	return a[i-1]
}

// Track implements mux.Tracker.
func (z *Zone) Track(ctx context.Context, stored <-chan mux.Stored, watermarks chan<- mux.Watermark) {
	var arrived arrivals
	var reported mux.Watermark
	var overdue <-chan time.Time
	for isOverdue := false; ; {
		changed, state, began := z.Changed(), z.Store.Snapshot(), time.Now()
		current := compose(arrived, z.Proxies.Standing(), state)
		took := time.Since(began)
		switch {
		case current.Through == reported.Through && current.Omitted == reported.Omitted && slices.Equal(current.Exceptions, reported.Exceptions):
			overdue, isOverdue = nil, false
		case isOverdue || current.Omitted == 0 && !slices.ContainsFunc(current.Exceptions, func(e mux.Exception) bool { return e.State == rest.Pending }):
			select {
			case watermarks <- current:
				reported, overdue, isOverdue = current, nil, false
			case <-ctx.Done():
			}
		case overdue == nil:
			overdue = time.After(patience)
		}
		select {
		case <-ctx.Done():
			return
		case batch := <-stored:
			own, err := z.Controllers.Await(ctx, z.Store.Snapshot().Cursor().Revision)
			if err != nil {
				return
			}
			arrived = arrived.with(batch, own)
		case <-changed:
			progress.Pace(ctx, took)
		case <-state.Next():
		case <-overdue:
			isOverdue = true
		}
	}
}

// compose needs a state that is no older than the last arrival.
func compose(arrived arrivals, standing xds.Standing, state store.Reader) mux.Watermark {
	watermark := mux.Watermark{Through: arrived.before(standing.Through + 1).global}
	except := func(key api.Key, since api.Revision, state rest.State, reason string) {
		if through := arrived.before(since).quiet; through < watermark.Through {
			watermark.Exceptions = append(watermark.Exceptions, mux.Exception{Key: key, Through: through, State: state, Reason: reason})
		}
	}
	phasing := map[string]api.Revision{}
	for mesh, phase := range identity.UnderWay(state, api.ZonePhaseName) {
		phasing[mesh] = phase.Since
		except(api.Key{Type: api.MeshType, Name: mesh}, phase.Since, rest.Pending, "its proxies are changing their mTLS")
	}
	for _, proxy := range standing.Behind {
		// Whoever holds up a mesh's phases holds up the revision that began them.
		for mesh, since := range phasing {
			if proxy.State != rest.Pending && concerns(mesh, proxy.Key.Mesh) {
				proxy.Since = min(proxy.Since, since)
			}
		}
		except(proxy.Key, proxy.Since, proxy.State, proxy.Reason)
	}
	slices.SortFunc(watermark.Exceptions, func(a, b mux.Exception) int {
		return cmp.Or(severity(b.State)-severity(a.State), cmp.Compare(a.Through, b.Through), a.Compare(b.Key))
	})
	watermark.Bound(mux.MaxExceptions)
	return watermark
}

// Derive waits until the zone has made all the writes that follow from one of its
// revisions, mTLS phases too, and returns a revision that holds them. If it
// stops early, because ctx has ended or a phase is stuck, it says what is missing.
func (z *Zone) Derive(ctx context.Context, revision api.Revision) (api.Revision, []rest.Laggard) {
	derived, err := z.Controllers.Await(ctx, revision)
	if err != nil {
		return revision, []rest.Laggard{{Zone: z.Name, State: rest.Pending, Reason: "the zone has not yet worked out what follows from the revision"}}
	}
	for {
		changed, state := z.Changed(), z.Store.Snapshot()
		phasing := underWay(state, api.ZonePhaseName, z.Name, derived, "")
		if len(phasing) == 0 {
			return derived, nil
		}
		if ctx.Err() != nil || slices.ContainsFunc(z.Behind(state.Cursor().Revision, phasing[0].Mesh), rest.Laggard.IsStuck) {
			return derived, phasing
		}
		select {
		case <-ctx.Done():
		case <-state.Next():
		case <-changed:
		}
	}
}

// underWay returns the meshes whose phases, begun by a revision or before it, are not over.
func underWay(state store.Reader, phaseName, owner string, revision api.Revision, asked string) []rest.Laggard {
	var meshes []rest.Laggard
	for mesh, phase := range identity.UnderWay(state, phaseName) {
		if phase.Since <= revision && concerns(asked, mesh) {
			meshes = append(meshes, rest.Laggard{Zone: owner, Mesh: mesh, State: rest.Pending,
				Reason: "its change of mTLS is in the phase " + phase.Phase + "; `kdsctl mtls status` says what that waits for"})
		}
	}
	return meshes
}
