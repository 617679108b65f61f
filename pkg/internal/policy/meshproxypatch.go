package policy

import (
	"strconv"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

func meshProxyPatchApplier() applier {
	return applier{typ: api.MeshProxyPatchType, isLast: true, proxy: (*builder).addPatches}
}

// addPatches comes after the mesh's listeners and clusters, and lists the modifications of weaker policies first.
func (b *builder) addPatches() {
	var edits []plain.Patch
	for _, e := range inboundEntries(b, nil, func(p *api.MeshProxyPatch) []api.ProxyPatches { return []api.ProxyPatches{p.Default} }) {
		for i, edit := range e.conf.AppendModifications {
			edits = append(edits, plain.Patch{Place: plain.PatchPlace{Policy: e.policy.Key, Index: i}, Title: titleOf(e.policy), ProxyPatch: edit})
		}
	}
	if len(edits) == 0 {
		return
	}
	b.result.Patches = &plain.Patches{Edits: edits, Listeners: b.listenerTraits(), Clusters: map[string]plain.Traits{}}
	for to := range b.clusters {
		b.result.Patches.Clusters[to.String()] = b.clusterTraits(to)
	}
}

func (b *builder) listenerTraits() map[string]plain.Traits {
	traits := map[string]plain.Traits{}
	add := func(origin, ip string, port uint32, tags map[string]string, services ...string) {
		address, err := socket(ip, port)
		if _, added := traits[address.String()]; added || err != nil {
			return
		}
		own := plain.Traits{Origin: origin, Names: []string{origin + ":" + address.String()}, Tags: tags, Hosts: services}
		for _, name := range services {
			own.Routes = append(own.Routes, name, origin+":"+name)
		}
		traits[address.String()] = own
	}
	networking := b.proxy.Spec.(*meshpb.Dataplane).GetNetworking()
	for _, inbound := range networking.GetInbound() {
		add("inbound", networking.ListenAddress(inbound), inbound.GetPort(), inbound.GetTags(), inbound.Service())
	}
	for _, outbound := range networking.GetOutbound() {
		if called, err := b.calledService(outbound); err == nil {
			add("outbound", outbound.ListenAddress(), outbound.GetPort(), outbound.GetTags(), b.clusterTraits(b.destination(called, plain.TCP)).Names...)
		}
	}
	return traits
}

func (b *builder) clusterTraits(to plain.Destination) plain.Traits {
	switch to.Kind {
	case plain.Application:
		address, _ := to.Address()
		return plain.Traits{Origin: "inbound", Names: []string{"localhost:" + strconv.Itoa(int(address.Port()))}}
	case plain.Tagged:
		return plain.Traits{Origin: "outbound", Names: []string{to.Tags()[meshpb.ServiceTag]}}
	}
	traits := plain.Traits{Origin: "outbound"}
	if s, ok := b.serviceAt(to); ok {
		r := s.resource
		traits.Names = []string{s.name(), strings.Join([]string{
			r.Mesh, s.name(), r.Namespace(), r.Zone(), b.state.Types().Get(r.Type).ShortName, strconv.Itoa(int(s.port.Port)),
		}, "_")}
	}
	return traits
}
