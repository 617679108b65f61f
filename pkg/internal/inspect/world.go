package inspect

import (
	"maps"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/audience"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

// Source is what a process knows.
type Source struct {
	State store.Snapshot
	// Zone is the process's own, or "" for the global.
	Zone string
	// Features are those of each zone's link. A zone that is not in it is taken to have all.
	Features map[string][]string
	// Pins are those of each zone.
	Pins map[string][]rest.Pin
}

// world gives what each zone holds once rollouts and changes of mTLS have ended.
type world struct {
	Source
	all *view
	// shared is what the global may send to some zone, and sent holds by zone what it got from there.
	shared []*api.Resource
	sent   map[string][]*api.Resource
	// copies keeps one pointer for each resource, so that an index moves from zone to zone at the cost of their difference.
	copies map[*api.Resource]*api.Resource
	mapper reconcile.ResourceMapper
}

func (s Source) world(edits []history.Edit, copies map[*api.Resource]*api.Resource) *world {
	resources := contents(s.State)
	for _, edit := range edits {
		if resources[edit.Key] = edit.After; edit.After == nil {
			delete(resources, edit.Key)
		}
	}
	maps.DeleteFunc(resources, func(key api.Key, _ *api.Resource) bool { return key.Type == api.MeshPhaseType })
	w := &world{
		Source: s, all: newView(s.State, resources, true), sent: map[string][]*api.Resource{},
		copies: copies, mapper: reconcile.GlobalResourceMapper(s.State.Types()),
	}
	for _, r := range resources {
		if r.Source.Peer != "" {
			w.sent[r.Source.Peer] = append(w.sent[r.Source.Peer], r)
		}
		if audience.IsMeantForZone(w.all, "", r) {
			w.shared = append(w.shared, r)
		}
	}
	return w
}

func (w *world) zones() []string {
	if w.Zone != "" {
		return []string{w.Zone}
	}
	var names []string
	for zone := range w.all.List(api.ZoneType, "") {
		names = append(names, zone.Name)
	}
	return names
}

func (w *world) peer(zone string) reconcile.Peer {
	if has := w.Features[zone]; len(has) > 0 {
		return reconcile.Peer{Name: zone, Features: features.Of(has...)}
	}
	return reconcile.Peer{Name: zone, Features: features.Supported()}
}

// holds reports whether a zone has a resource of this process, which may be nil.
func (w *world) holds(zone reconcile.Peer, r *api.Resource) bool {
	return r != nil && (w.Zone != "" || r.Source.Peer == zone.Name || reconcile.GlobalProvidedFilter(w.all, zone, r))
}

func (w *world) of(zone string) *view {
	if w.Zone != "" {
		return w.all
	}
	resources, peer := map[api.Key]*api.Resource{}, w.peer(zone)
	for _, r := range w.shared {
		if !reconcile.GlobalProvidedFilter(w.all, peer, r) {
			continue
		}
		if w.copies[r] == nil {
			copied, err := w.mapper(features.Of(features.HashSuffix), r)
			if err != nil {
				continue // and so it would not be sent
			}
			copied.Source = api.Source{Peer: string(api.OriginGlobal)}
			w.copies[r] = copied
		}
		resources[w.copies[r].Key] = w.copies[r]
	}
	for _, r := range w.sent[zone] {
		own := *r
		own.Key, own.Source = NameOf(r).Key, api.Source{}
		resources[own.Key] = &own
	}
	return newView(w.State, resources, true)
}
