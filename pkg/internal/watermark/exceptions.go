package watermark

import (
	"cmp"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/pkg/internal/xds"
	"github.com/kds-mesh/kds/store"
)

// namedExceptions leaves room in a watermark for those that stand for many proxies.
const namedExceptions = mux.MaxExceptions * 4 / 5

// doors returns the zone's connected ingresses and egresses that have names yet to be
// served, and the revision in which any of its own was last written.
func (z *Zone) doors(state store.Reader) (opening []*api.Resource, version api.Revision) {
	for _, typ := range []api.Type{api.ZoneIngressType, api.ZoneEgressType} {
		for door := range state.List(typ, "") {
			if door.Source.Peer != "" {
				continue
			}
			version = max(version, door.Version)
			if names := door.Spec.(meshpb.ZoneProxy).GetServerNames(); len(names.GetComing()) > 0 || !names.GetAcknowledged() {
				if _, isConnected := z.Proxies.Proxy(door.Key); isConnected {
					opening = append(opening, door)
				}
			}
		}
	}
	return opening, version
}

// exceptions lists, worst first, all that is behind in the zone: proxies, meshes whose phases are under way, and the
// doors that have been opening since a revision. Before turns the first revision that one lacks into the last that it has.
func (z *Zone) exceptions(standing xds.Standing, state store.Reader, opening []*api.Resource, since api.Revision, before func(api.Revision) api.Revision) []mux.Exception {
	var exceptions []mux.Exception
	underWay := func(key, owed api.Key, since api.Revision, reason string) {
		exceptions = append(exceptions, mux.Exception{
			Key: key, Through: before(since), State: rest.Pending, Reason: reason,
			IsTraced: true, Owed: []mux.Owed{{Cause: rest.Cause{Key: owed, Zone: z.Name}, Through: before(since)}},
		})
	}
	phasing := map[string]api.Revision{}
	for mesh, phase := range identity.UnderWay(state, api.ZonePhaseName) {
		phasing[mesh] = phase.Since
		underWay(api.Key{Type: api.MeshType, Name: mesh}, api.Key{Type: api.MeshPhaseType, Mesh: mesh, Name: api.ZonePhaseName}, phase.Since, "its proxies are changing their mTLS")
	}
	for _, door := range opening {
		if !slices.ContainsFunc(standing.Behind, func(proxy xds.Laggard) bool { return proxy.Key == door.Key && proxy.State == rest.Rejected }) {
			underWay(door.Key, door.Key, since, "it does not serve all its names yet")
		}
	}
	for _, proxy := range standing.Behind {
		// Whoever holds up a mesh's phases holds up the revision that began them.
		phasesSince := standing.Through + 1
		for mesh, since := range phasing {
			if concerns(mesh, proxy.Key.Mesh) {
				phasesSince = min(phasesSince, since)
			}
		}
		if proxy.State != rest.Pending {
			proxy.Since = min(proxy.Since, phasesSince)
		}
		e := mux.Exception{Key: proxy.Key, Through: before(proxy.Since), State: proxy.State, Reason: proxy.Reason, IsTraced: proxy.IsTraced, At: proxy.At, Culprits: proxy.Culprits}
		for _, owed := range proxy.Owed {
			if owed.Type == api.MeshPhaseType {
				owed.Since = min(owed.Since, phasesSince)
			}
			e.Owed = append(e.Owed, mux.Owed{Cause: owed.Cause, Through: before(owed.Since)})
		}
		exceptions = append(exceptions, e)
	}
	slices.SortFunc(exceptions, func(a, b mux.Exception) int {
		return cmp.Or(severity(b.State)-severity(a.State), cmp.Compare(a.Through, b.Through), a.Compare(b.Key), cmp.Compare(a.Reason, b.Reason), a.At.Compare(b.At))
	})
	return exceptions
}

// fold fits exceptions into a watermark. Past the first, the proxies of a mesh that are in one state become one exception.
func fold(exceptions []mux.Exception) []mux.Exception {
	var folded []mux.Exception
	for i, e := range exceptions {
		if i < namedExceptions || e.Type == api.MeshType {
			folded = append(folded, e)
			continue
		}
		e.Name, e.Count, e.Owed = "", 1, slices.Clone(e.Owed)
		like := slices.IndexFunc(folded[namedExceptions:], func(f mux.Exception) bool { return f.Key == e.Key && f.State == e.State && f.IsLocal == e.IsLocal })
		if like < 0 {
			folded = append(folded, e)
			continue
		}
		many := &folded[namedExceptions+like]
		many.Count, many.Through, many.IsTraced = many.Count+1, min(many.Through, e.Through), many.IsTraced && e.IsTraced
		many.Owed = append(many.Owed, e.Owed...)
		slices.SortFunc(many.Owed, func(a, b mux.Owed) int {
			return cmp.Or(progress.CompareCauses(a.Cause, b.Cause), cmp.Compare(a.Through, b.Through))
		})
		many.Owed = slices.CompactFunc(many.Owed, func(a, b mux.Owed) bool { return a.Cause == b.Cause })
		many.Owed = many.Owed[:min(len(many.Owed), mux.MaxOwed+1)]
	}
	for i := range folded {
		e := &folded[i]
		if !e.IsTraced || len(e.Owed) > mux.MaxOwed {
			e.IsTraced, e.Owed = false, nil
		}
		e.Culprits = e.Culprits[:min(len(e.Culprits), mux.MaxOwed)]
	}
	return folded
}
