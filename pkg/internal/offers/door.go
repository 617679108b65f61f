package offers

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/sni"
	"github.com/kds-mesh/kds/store"
)

// restPerService spaces the rewrites of an ingress that change only numbers of instances. One resource
// lists all of a zone's services, so each costs in proportion to them, here and in every other zone.
const restPerService, longestRest = 200 * time.Microsecond, 250 * time.Millisecond

// door is one ZoneIngress or ZoneEgress of the zone.
type door struct {
	resource *api.Resource
	dirty    bool
	// recounted is set while its numbers of instances are out of date, which is left so until restsUntil.
	recounted  bool
	restsUntil time.Time
	// last is what wanted last returned, which needs no second look when it comes back from the store.
	last *api.Resource
	// since holds the revision that listed each name that is coming, and awaited the first that the proxy is waited for on, or 0.
	since                 map[string]api.Revision
	awaited, acknowledged api.Revision
	// until says when each name that is leaving goes, and expiry when the first does.
	until  map[string]time.Time
	expiry time.Time
}

func newDoor(r *api.Resource) *door {
	d := &door{}
	d.see(r)
	return d
}

func namesOf(r *api.Resource) *meshpb.ServerNames { return r.Spec.(meshpb.ZoneProxy).GetServerNames() }

func (d *door) see(r *api.Resource) {
	since := map[string]api.Revision{}
	d.resource, d.awaited = r, 0
	d.dirty = d.last == nil || r.Spec != d.last.Spec || !maps.Equal(r.Labels, d.last.Labels)
	if !namesOf(r).GetAcknowledged() {
		d.awaited = r.Version
	}
	for _, name := range namesOf(r).GetComing() {
		since[name] = cmp.Or(d.since[name], r.Version)
		d.awaited = min(cmp.Or(d.awaited, r.Version), since[name])
	}
	d.since = since
}

// isDue reports whether to look at what the resource should be.
func (d *door) isDue(now time.Time) bool { return d.dirty || d.recounted && !now.Before(d.restsUntil) }

// wanted returns the resource as it should be now, or nil if it is so.
func (d *door) wanted(offers *catalog, now time.Time, linger time.Duration) *api.Resource {
	before, offered := namesOf(d.resource), offers.names(d.resource.Type)
	names := &meshpb.ServerNames{Acknowledged: before.GetAcknowledged() || d.awaited != 0 && d.acknowledged >= d.awaited}
	for _, name := range offered {
		if since := d.since[name]; before.Serves(name) || since != 0 && since <= d.acknowledged {
			names.Served = append(names.Served, name)
		} else {
			names.Coming = append(names.Coming, name)
		}
	}
	until := map[string]time.Time{}
	d.expiry = time.Time{}
	for _, name := range slices.Concat(before.GetServed(), before.GetComing(), before.GetLeaving()) {
		if _, stays := slices.BinarySearch(offered, name); stays {
			continue
		}
		end := cmp.Or(d.until[name], now.Add(linger))
		if until[name] = end; now.Before(end) {
			if names.Leaving = append(names.Leaving, name); d.expiry.IsZero() || end.Before(d.expiry) {
				d.expiry = end
			}
		}
	}
	d.until, names.Leaving = until, inOrder(names.GetLeaving())
	services := d.availableServices(offers, names)
	// It stays dirty until what is written has come back, so a write that fails is made again.
	d.dirty, d.recounted = true, false
	if ingress, _ := d.resource.Spec.(*meshpb.ZoneIngress); proto.Equal(before, names) && slices.EqualFunc(ingress.GetAvailableServices(), services, sameService) {
		d.dirty = false
		return nil
	}
	d.restsUntil = now.Add(min(time.Duration(len(services))*restPerService, longestRest))
	d.last = d.resource.Clone()
	d.last.Spec = withListing(d.resource.Spec, names, services)
	return d.last
}

func sameService(a, b *meshpb.ZoneIngress_Service) bool {
	return a.GetInstances() == b.GetInstances() && a.GetMesh() == b.GetMesh() && maps.Equal(a.GetTags(), b.GetTags())
}

// availableServices is all that Kuma's zones go by, so it holds only what the ingress serves.
func (d *door) availableServices(offers *catalog, names *meshpb.ServerNames) []*meshpb.ZoneIngress_Service {
	ingress, isIngress := d.resource.Spec.(*meshpb.ZoneIngress)
	if !isIngress || !names.GetAcknowledged() || !inventory.IsPresent(d.resource) {
		return nil
	}
	listed := sync.OnceValue(func() map[string]bool {
		ids := map[string]bool{}
		for _, service := range ingress.GetAvailableServices() {
			ids[sni.OfTags(service.GetMesh(), service.GetTags())] = true
		}
		return ids
	})
	services := map[string]*meshpb.ZoneIngress_Service{}
	for key, e := range offers.entries {
		for _, instances := range e.Instances {
			id, tags := instances.ID, instances.Tags
			switch {
			// A mesh without mTLS has no names. Its callers learn from the list what they cannot reach.
			case !slices.ContainsFunc(instances.Names, func(name string) bool { return !names.Serves(name) }), listed()[id]:
			case names.Serves(instances.Names[0]):
				tags = withoutSubsets(tags)
				id = sni.OfTags(key.Mesh, tags)
			default:
				continue
			}
			services[id] = &meshpb.ZoneIngress_Service{Mesh: key.Mesh, Tags: tags, Instances: services[id].GetInstances() + instances.Count}
		}
	}
	var list []*meshpb.ZoneIngress_Service
	for _, id := range slices.Sorted(maps.Keys(services)) {
		list = append(list, services[id])
	}
	return list
}

// withoutSubsets keeps an instance with new tags in the service as a whole until its subsets are served.
func withoutSubsets(tags map[string]string) map[string]string {
	tags = maps.Clone(tags)
	maps.DeleteFunc(tags, func(key, _ string) bool {
		return key != meshpb.ServiceTag && key != meshpb.ZoneTag && key != meshpb.ProtocolTag
	})
	return tags
}

func withListing(spec api.Spec, names *meshpb.ServerNames, services []*meshpb.ZoneIngress_Service) api.Spec {
	if ingress, ok := spec.(*meshpb.ZoneIngress); ok {
		return &meshpb.ZoneIngress{Zone: ingress.GetZone(), Networking: ingress.GetNetworking(), AvailableServices: services, ServerNames: names}
	}
	egress := spec.(*meshpb.ZoneEgress)
	return &meshpb.ZoneEgress{Zone: egress.GetZone(), Networking: egress.GetNetworking(), ServerNames: names}
}

// Admit returns the spec of a ZoneIngress or ZoneEgress that a user writes, with what the zone has written kept as it is.
// A new one starts with the names of the others, since it may share their address from the moment that it listens.
func Admit(state store.Reader, written *api.Resource) api.Spec {
	if existing := state.Get(written.Key); existing != nil {
		ingress, _ := existing.Spec.(*meshpb.ZoneIngress)
		return withListing(written.Spec, namesOf(existing), ingress.GetAvailableServices())
	}
	names := &meshpb.ServerNames{}
	for sibling := range state.List(written.Type, "") {
		if sibling.Source.Peer == "" {
			names.Coming = append(names.Coming, namesOf(sibling).All()...)
		}
	}
	names.Coming = names.All()
	return withListing(written.Spec, names, nil)
}
