package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
)

// selectorTerm is true of every proxy that a top-level targetRef selects.
func selectorTerm(mesh string, target api.TargetRef) inventory.Term {
	switch {
	case target.Kind != api.KindDataplane:
		return inventory.Narrowest(mesh, inventory.Tag, tagsOf(target))
	case target.Name != "":
		return inventory.Term{Mesh: mesh, Facet: inventory.Name, Value: target.Name}
	default:
		return inventory.Narrowest(mesh, inventory.Label, target.Labels)
	}
}

// tagsOf returns the inbound tags that a reference asks for.
func tagsOf(ref api.TargetRef) map[string]string {
	if ref.Kind != api.KindMeshService && ref.Kind != api.KindMeshServiceSubset {
		return ref.Tags
	}
	tags := map[string]string{}
	maps.Copy(tags, ref.Tags)
	tags[meshpb.ServiceTag] = ref.Name
	return tags
}

// selectsProxy reports whether a policy configures the outbounds of a proxy.
func selectsProxy(policy, proxy *api.Resource) bool {
	target := policy.Spec.(api.Policy).Target().OrMesh()
	dataplane := proxy.Spec.(*meshpb.Dataplane)
	if !reaches(policy, proxy) {
		return false
	}
	switch target.Kind {
	case api.KindMesh, api.KindMeshHTTPRoute: // the route has its own targetRef
		return hasProxyType(target, dataplane)
	case api.KindDataplane:
		return isNamedBy(target, policy, proxy) && (target.SectionName == "" || slices.ContainsFunc(dataplane.GetNetworking().GetInbound(),
			func(inbound *meshpb.Inbound) bool { return inbound.SectionName() == target.SectionName }))
	case api.KindMeshSubset, api.KindMeshService, api.KindMeshServiceSubset:
		return hasProxyType(target, dataplane) &&
			slices.ContainsFunc(dataplane.TagSets(), func(tags map[string]string) bool { return inventory.MatchTags(tags, tagsOf(target)) })
	default:
		return false
	}
}

// selectsListener is true if the policy selects the inbound, or another that shares its socket and so its listener.
func (b *builder) selectsListener(policy *api.Resource, inbound *meshpb.Inbound) bool {
	dataplane, _ := b.proxy.Spec.(*meshpb.Dataplane)
	networking := dataplane.GetNetworking()
	return selectsInbound(policy, inbound) || slices.ContainsFunc(networking.GetInbound(), func(other *meshpb.Inbound) bool {
		return other.GetPort() == inbound.GetPort() && networking.ListenAddress(other) == networking.ListenAddress(inbound) && selectsInbound(policy, other)
	})
}

// selectsInbound narrows a policy that selects the proxy to some of its inbounds.
func selectsInbound(policy *api.Resource, inbound *meshpb.Inbound) bool {
	switch target := policy.Spec.(api.Policy).Target().OrMesh(); target.Kind {
	case api.KindMeshHTTPRoute:
		return false
	case api.KindDataplane:
		return target.SectionName == "" || target.SectionName == inbound.SectionName()
	default:
		return inventory.MatchTags(inbound.GetTags(), tagsOf(target))
	}
}

// reaches holds a policy to its zone and namespace, as far as its role asks for that.
func reaches(policy, proxy *api.Resource) bool {
	switch role := policy.Labels[api.PolicyRoleLabel]; {
	case policy.Labels[api.EffectLabel] == "shadow":
		return false
	case role == api.RoleProducer:
		return true
	case role == api.RoleConsumer || role == api.RoleWorkloadOwner:
		return policy.Namespace() == proxy.Namespace()
	default:
		return true // a zone holds no other zone's policies but producers
	}
}

func hasProxyType(target api.TargetRef, dataplane *meshpb.Dataplane) bool {
	proxyType := "Sidecar"
	if dataplane.GetNetworking().GetGateway() != nil {
		proxyType = "Gateway"
	}
	return len(target.ProxyTypes) == 0 || slices.Contains(target.ProxyTypes, proxyType)
}

// isNamedBy reports whether a reference in owner means r. A name resolves in the
// owner's own zone and namespace; labels reach further.
func isNamedBy(ref api.TargetRef, owner, r *api.Resource) bool {
	if ref.Name == "" {
		return ref.Namespace == "" && inventory.HasLabels(r, ref.Labels)
	}
	return r.Zone() == owner.Zone() && r.DisplayName() == ref.Name && r.Namespace() == cmp.Or(ref.Namespace, owner.Namespace())
}
