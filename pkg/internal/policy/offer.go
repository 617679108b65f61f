package policy

import (
	"maps"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/sni"
)

// serviceTagType stands in the key of a service tag, which is no resource.
const serviceTagType api.Type = meshpb.ServiceTag

// Offer is what a zone's ingresses and egresses are to serve of one service.
type Offer struct {
	// Ingress and Egress are server names. Each has somewhere to go, and may come more than once.
	Ingress, Egress []string
	// Instances are those of a service tag, in a stable order.
	Instances []Instances
}

// Instances are the ready inbounds that have the same tags.
type Instances struct {
	// ID is the server name of all of Tags.
	ID    string
	Tags  map[string]string
	Count uint32
	// Names are those of Offer.Ingress that lead to them, the whole service first.
	Names []string
}

// ServicesOf returns the keys under which a resource may give rise to an Offer.
func ServicesOf(r *api.Resource) []api.Key {
	var keys []api.Key
	switch spec := r.Spec.(type) {
	case *api.MeshService, *api.MeshMultiZoneService, *api.MeshExternalService:
		keys = append(keys, r.Key)
	case *meshpb.Dataplane:
		for _, inbound := range spec.GetNetworking().GetInbound() {
			if inbound.Service() != "" {
				keys = append(keys, api.Key{Type: serviceTagType, Mesh: r.Mesh, Name: inbound.Service()})
			}
		}
	case *meshpb.ZoneIngress:
		for _, service := range spec.GetAvailableServices() {
			keys = append(keys, api.Key{Type: serviceTagType, Mesh: service.GetMesh(), Name: service.GetTags()[meshpb.ServiceTag]})
		}
	}
	return keys
}

// Offer returns that of a service and the topics that it depends on, which are none if there is no such service.
func (x *Index) Offer(key api.Key) (Offer, []Topic) {
	b := x.forAnyProxy(key.Mesh, map[Topic]bool{})
	var offer Offer
	if key.Type == serviceTagType {
		if b.tagged(map[string]string{meshpb.ServiceTag: key.Name}).protocol == "" {
			return Offer{}, nil
		}
		offer = b.offerOfTag(key.Name)
	} else if r := b.get(key); r == nil {
		return Offer{}, nil
	} else {
		offer = b.offerOfResource(r)
	}
	return offer, b.dependencies()
}

// takesTLS is true a stage before callers send it. Without it, an ingress would open plaintext inbounds to whoever can reach it.
func (b *builder) takesTLS() bool { return b.tlsTerms(b.proxy.Mesh).Stage >= identity.Accepting }

func (b *builder) offerOfResource(r *api.Resource) (offer Offer) {
	if !b.takesTLS() {
		return Offer{}
	}
	for _, port := range portsOf(r) {
		s := onPort(r, port)
		if len(b.readyMembers(s)) > 0 {
			offer.Ingress = append(offer.Ingress, b.serverName(s))
		}
		if b.canLeave(s) {
			offer.Egress = append(offer.Egress, b.nameAtEgress(s))
		}
	}
	return offer
}

// canLeave does not ask whether the mesh requires an egress, so that one is ready when it does.
func (b *builder) canLeave(s service) bool {
	if b.dependOn(named(everyDoor, "", string(api.ZoneEgressType))); len(b.egresses) == 0 {
		return false
	}
	if s.is(api.MeshExternalServiceType) {
		_, err := b.origination(s.resource)
		return err == nil
	}
	return len(b.ingressPortions(s, b.meshWidePlacement(s))) > 0
}

func (b *builder) offerOfTag(name string) (offer Offer) {
	mesh := b.get(api.Key{Type: api.MeshType, Name: b.proxy.Mesh})
	if mesh == nil || mesh.Spec.(*meshpb.Mesh).GetMeshServices().GetMode() == meshpb.MeshServices_Exclusive {
		return Offer{}
	}
	offer.Instances = b.instancesOf(name)
	offered := b.dependOn(named(offeredAs, b.proxy.Mesh, name))
	if !b.takesTLS() {
		return offer
	}
	for i := range offer.Instances {
		offer.Instances[i].Names = b.subsetNames(offer.Instances[i].Tags)
		offer.Ingress = append(offer.Ingress, offer.Instances[i].Names...)
	}
	if b.dependOn(named(everyDoor, "", string(api.ZoneEgressType))); len(b.egresses) == 0 {
		return offer
	}
	elsewhere := map[string]bool{}
	for _, d := range b.ingresses {
		for _, service := range d.services[offered] {
			for _, subset := range b.subsetNames(service.GetTags()) {
				elsewhere[subset] = true
			}
		}
	}
	for subset := range elsewhere {
		if _, tags := sni.ParseTags(subset); b.canLeave(service{tags: tags}) {
			offer.Egress = append(offer.Egress, subset)
		}
	}
	return offer
}

func (b *builder) instancesOf(name string) []Instances {
	alike := map[string]Instances{}
	for _, m := range b.readyMembers(service{tags: map[string]string{meshpb.ServiceTag: name}}) {
		tags := maps.Clone(m.Inbound.GetTags())
		// Callers in other zones have only the tags to learn the protocol from.
		if protocol := m.Inbound.AppProtocol(); plain.ProtocolOf(protocol) != plain.ProtocolOf(tags[meshpb.ProtocolTag]) {
			tags[meshpb.ProtocolTag] = protocol
		}
		id := sni.OfTags(b.proxy.Mesh, tags)
		alike[id] = Instances{ID: id, Tags: tags, Count: alike[id].Count + 1}
	}
	var instances []Instances
	for _, id := range slices.Sorted(maps.Keys(alike)) {
		instances = append(instances, alike[id])
	}
	return instances
}

// subsetNames returns what callers may ask for to reach an inbound. Their outbounds and their zone's routes are
// not known here, so it is every subset of up to two tags, with and without the zone, and those of the known routes.
func (b *builder) subsetNames(tags map[string]string) []string {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(tags)), func(key string) bool {
		return slices.Contains([]string{meshpb.ServiceTag, meshpb.ZoneTag, meshpb.ProtocolTag, sni.MeshKey}, key)
	})
	subsets := [][]string{nil}
	for i, key := range keys {
		subsets = append(subsets, []string{key})
		for _, other := range keys[i+1:] {
			subsets = append(subsets, []string{key, other})
		}
	}
	for _, route := range b.filed[b.dependOn(named(subsetsOf, b.proxy.Mesh, tags[meshpb.ServiceTag]))] {
		for _, ref := range subsetsIn(route) {
			if inventory.MatchTags(tags, tagsOf(ref)) {
				asked := slices.Collect(maps.Keys(ref.Tags))
				subsets = append(subsets, asked, slices.DeleteFunc(slices.Clone(asked), func(key string) bool { return key == meshpb.ProtocolTag }))
			}
		}
	}
	var names []string
	for _, subset := range subsets {
		picked := map[string]string{meshpb.ServiceTag: tags[meshpb.ServiceTag]}
		for _, key := range subset {
			picked[key] = tags[key]
		}
		names = append(names, sni.OfTags(b.proxy.Mesh, picked))
		if picked[meshpb.ZoneTag] = tags[meshpb.ZoneTag]; picked[meshpb.ZoneTag] != "" {
			names = append(names, sni.OfTags(b.proxy.Mesh, picked))
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return !sni.IsUsable(name) })
}

func subsetTopics(route *api.Resource) []Topic {
	var topics []Topic
	for _, ref := range subsetsIn(route) {
		topics = append(topics, named(subsetsOf, route.Mesh, ref.Name))
	}
	return topics
}

// subsetsIn returns the backends of a route that are picked by tag.
func subsetsIn(route *api.Resource) []api.TargetRef {
	var backends []api.BackendRef
	switch spec := route.Spec.(type) {
	case *api.MeshHTTPRoute:
		for _, to := range spec.To {
			for _, rule := range to.Rules {
				backends = append(backends, rule.Default.BackendRefs...)
				for _, filter := range rule.Default.Filters {
					if filter.RequestMirror != nil {
						backends = append(backends, filter.RequestMirror.BackendRef)
					}
				}
			}
		}
	case *api.MeshTCPRoute:
		for _, to := range spec.To {
			for _, rule := range to.Rules {
				backends = append(backends, rule.Default.BackendRefs...)
			}
		}
	}
	var subsets []api.TargetRef
	for _, backend := range backends {
		if backend.Kind == api.KindMeshServiceSubset {
			subsets = append(subsets, backend.TargetRef)
		}
	}
	return subsets
}
