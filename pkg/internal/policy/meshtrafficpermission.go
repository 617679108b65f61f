package policy

import (
	"maps"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// permissions returns the verdicts on the callers of an inbound, the strongest first.
// As in Kuma, any "rules" make it ignore "from".
func (b *builder) permissions(inbound *meshpb.Inbound) []plain.AccessRule {
	byTag := inboundEntries(b, inbound, func(p *api.MeshTrafficPermission) []api.Entry[api.Permission] { return p.From })
	byIdentity := inboundEntries(b, inbound, func(p *api.MeshTrafficPermission) []api.AccessLists { return defaultsOf(nil, p.Rules) })
	if len(byIdentity) > 0 {
		for _, e := range byTag {
			b.problemf("meshtrafficpermission/%s does not apply to port %d: meshtrafficpermission/%s has rules for it, and those replace from",
				e.policy.DisplayName(), inbound.GetPort(), byIdentity[0].policy.DisplayName())
		}
		return listedPermissions(byIdentity)
	}
	var rules []plain.AccessRule
	for _, e := range slices.Backward(byTag) {
		action, client := e.conf.Default.Action, clientTagged(b.proxy.Mesh, e.conf.TargetRef)
		if len(e.conf.TargetRef.Labels) > 0 && action == "Deny" {
			b.problemf("%s denies every caller of port %d: it picks them by labels, which no certificate shows", titleOf(e.policy), inbound.GetPort())
			client = plain.Client{}
		}
		rules = append(rules, plain.AccessRule{
			Client: client,
			Allow:  action == "Allow" || action == "AllowWithShadowDeny", Shadow: action == "AllowWithShadowDeny",
		})
	}
	return rules
}

// listedPermissions lets a denial in any policy win.
func listedPermissions(entries []entry[api.AccessLists]) []plain.AccessRule {
	var denied, shadowed, allowed []plain.AccessRule
	for _, e := range slices.Backward(entries) {
		for _, match := range e.conf.Deny {
			denied = append(denied, plain.AccessRule{Client: clientMatching(match)})
		}
		// An empty match is accepted for Kuma's sake. It denies everyone, and allows nobody.
		for _, match := range e.conf.AllowWithShadowDeny {
			if match != (api.ClientMatch{}) {
				shadowed = append(shadowed, plain.AccessRule{Client: clientMatching(match), Allow: true, Shadow: true})
			}
		}
		for _, match := range e.conf.Allow {
			if match != (api.ClientMatch{}) {
				allowed = append(allowed, plain.AccessRule{Client: clientMatching(match), Allow: true})
			}
		}
	}
	return slices.Concat(denied, shadowed, allowed)
}

// clientTagged returns the callers that a "from" reference means.
func clientTagged(mesh string, ref api.TargetRef) plain.Client {
	var client plain.Client
	tags := tagsOf(ref)
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		switch value := tags[key]; {
		case value == "*":
			client.URIs = append(client.URIs, plain.NameMatch{Value: tagURI(key, ""), Prefix: true})
		case key == meshpb.ServiceTag:
			client.URIs = append(client.URIs, plain.NameMatch{Value: serviceURI(mesh, value)})
		default:
			client.URIs = append(client.URIs, plain.NameMatch{Value: tagURI(key, value)})
		}
	}
	return client
}

// clientMatching returns the callers that a match under "rules" means.
func clientMatching(match api.ClientMatch) plain.Client {
	var client plain.Client
	if id := match.SpiffeID; id != nil {
		client.URIs = []plain.NameMatch{{Value: id.Value, Prefix: id.Type == "Prefix"}}
	}
	if match.SNI != nil {
		client.SNI = match.SNI.Value
	}
	return client
}
