// Package inspect works out, only when asked, what a proxy should have and why: for
// a change that is not yet written, for files alone, and against what its Envoy reports.
// It builds as a zone does, with an index of its own, so it never delays a proxy.
package inspect

import (
	"iter"
	"maps"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/store"
)

// view is a store's snapshot with other resources in the place of its own. It answers what a policy.Index asks.
type view struct {
	store.Snapshot
	byKey  map[api.Key]*api.Resource
	byType map[api.Type][]*api.Resource
	// settled hides the records, and with them how far a change of mTLS is.
	settled bool
}

func newView(of store.Snapshot, resources map[api.Key]*api.Resource, settled bool) *view {
	v := &view{Snapshot: of, byKey: resources, byType: map[api.Type][]*api.Resource{}, settled: settled}
	for _, r := range slices.SortedFunc(maps.Values(resources), func(a, b *api.Resource) int { return a.Compare(b.Key) }) {
		v.byType[r.Type] = append(v.byType[r.Type], r)
	}
	return v
}

func (v *view) Get(key api.Key) *api.Resource { return v.byKey[key] }

func (v *view) List(typ api.Type, mesh string) iter.Seq[*api.Resource] {
	return func(yield func(*api.Resource) bool) {
		for _, r := range v.byType[typ] {
			if (mesh == "" || r.Mesh == mesh) && !yield(r) {
				return
			}
		}
	}
}

func (v *view) Record(name string) []byte {
	if v.settled {
		return nil
	}
	return v.Snapshot.Record(name)
}

func (v *view) Changes(api.Revision) (iter.Seq[store.Change], bool) { return nil, false }

func contents(state store.Reader) map[api.Key]*api.Resource {
	resources := map[api.Key]*api.Resource{}
	for _, d := range state.Types().All() {
		for r := range state.List(d.Type, "") {
			resources[r.Key] = r
		}
	}
	return resources
}

// ownProxies returns the proxies that a zone with this state serves.
func ownProxies(state store.Reader) []*api.Resource {
	var proxies []*api.Resource
	for _, kind := range api.ProxyKinds() {
		for r := range state.List(kind.Type, "") {
			if r.Source.Peer == "" {
				proxies = append(proxies, r)
			}
		}
	}
	return proxies
}

// NameOf names a resource alike in every process that holds it.
func NameOf(r *api.Resource) rest.Cause {
	name := r.WrittenName()
	if _, isProxy := api.ProxyKindOf(r.Type); !isProxy && r.Namespace() != "" {
		name = r.DisplayName() + "." + r.Namespace()
	}
	return rest.Cause{Key: api.Key{Type: r.Type, Mesh: r.Mesh, Name: name}, Zone: r.Zone()}
}

// Find returns the resource of a name, or nil.
func Find(state store.Reader, name rest.Cause) *api.Resource {
	for r := range state.List(name.Type, name.Mesh) {
		if NameOf(r) == name {
			return r
		}
	}
	return nil
}
