package writes

import (
	"maps"
	"reflect"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/labelset"
	"github.com/kds-mesh/kds/internal/rawconfig"
	"github.com/kds-mesh/kds/store"
)

// neighbours finds, among the EnvoyConfigs of a mesh, those that share proxies, without comparing each with each.
type neighbours struct {
	// byDemand files each under all its demands, and byRarest under one.
	byDemand, byRarest map[demand][]*api.Resource
	compiled           map[api.Key]*rawconfig.Config
}

// demand is a label or a name that a targetRef asks of a proxy. Each also has the zero one.
type demand struct{ label, value string }

func demandsOf(r *api.Resource) []demand {
	target, demands := r.Spec.(*api.EnvoyConfig).TargetRef, []demand{{}}
	if target.Name != "" {
		demands = append(demands, demand{value: target.Name})
	}
	for label, value := range target.Labels {
		demands = append(demands, demand{label, value})
	}
	return demands
}

func neighboursIn(state store.Reader, mesh string) *neighbours {
	configs := slices.Collect(state.List(api.EnvoyConfigType, mesh))
	n := &neighbours{map[demand][]*api.Resource{}, map[demand][]*api.Resource{}, map[api.Key]*rawconfig.Config{}}
	for _, r := range configs {
		for _, d := range demandsOf(r) {
			n.byDemand[d] = append(n.byDemand[d], r)
		}
	}
	for _, r := range configs {
		rarest := n.rarest(r)
		n.byRarest[rarest] = append(n.byRarest[rarest], r)
	}
	return n
}

func (n *neighbours) rarest(r *api.Resource) demand {
	return slices.MinFunc(demandsOf(r), func(a, b demand) int { return len(n.byDemand[a]) - len(n.byDemand[b]) })
}

// alike returns the others by name. A narrower one has every demand of r, and r every demand of a wider one.
func (n *neighbours) alike(r *api.Resource) []*api.Resource {
	found := slices.Clone(n.byDemand[n.rarest(r)])
	for _, d := range demandsOf(r) {
		found = append(found, n.byRarest[d]...)
	}
	slices.SortFunc(found, func(a, b *api.Resource) int { return a.Compare(b.Key) })
	return slices.DeleteFunc(slices.Compact(found), func(other *api.Resource) bool { return other.Key == r.Key || !selectAlike(r, other) })
}

func (n *neighbours) compile(r *api.Resource) *rawconfig.Config {
	if _, known := n.compiled[r.Key]; !known {
		spec, _ := api.MarshalSpec(r.Spec) // it has been validated
		n.compiled[r.Key], _ = rawconfig.Compile(spec)
	}
	return n.compiled[r.Key]
}

// selectAlike reports whether one of two policies selects all the proxies of the other.
func selectAlike(a, b *api.Resource) bool {
	covers := func(wide, narrow api.TargetRef) bool {
		if wide.Kind == api.KindMesh && len(wide.ProxyTypes) == 0 {
			return true
		}
		if labelset.HasAll(narrow.Labels, wide.Labels) {
			narrow.Labels = maps.Clone(wide.Labels)
		}
		return reflect.DeepEqual(wide, narrow)
	}
	x, y := a.Spec.(*api.EnvoyConfig).TargetRef, b.Spec.(*api.EnvoyConfig).TargetRef
	return covers(x, y) || covers(y, x)
}
