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

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/pkg/internal/xds"
	"github.com/kds-mesh/kds/store"
)

// Proxies is the part of xds.Server that a Zone asks.
type Proxies interface {
	Standing() xds.Standing
	Explain() xds.Standing
	Tally(from, through api.Revision) (xds.Tally, bool)
	Proxy(key api.Key) (xds.ProxyStatus, bool)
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
	return slices.Index([]rest.State{rest.Unaffected, rest.Synced, rest.Superseded, rest.Pending, rest.Unknown, rest.Offline, rest.Stalled, rest.Held, rest.Pinned, rest.Rejected}, state)
}

func worstFirst(laggards []rest.Laggard) []rest.Laggard {
	slices.SortFunc(laggards, func(a, b rest.Laggard) int {
		return cmp.Or(severity(b.State)-severity(a.State), cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.Mesh, b.Mesh), cmp.Compare(a.Name, b.Name))
	})
	return slices.Compact(laggards)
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
