package policy

import (
	"maps"
	"net/netip"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// omittedTags returns the tags by which a policy keeps retries away from endpoints.
func omittedTags(policy *api.Resource) map[string]string {
	spec, ok := policy.Spec.(*api.MeshRetry)
	if !ok {
		return nil
	}
	tags := map[string]string{}
	for _, to := range spec.To {
		for _, exclusion := range valueOr(to.Default.HTTP, api.HTTPRetries{}).HostSelection {
			maps.Copy(tags, exclusion.Tags)
		}
	}
	return tags
}

func omissionTopics(policy *api.Resource) []Topic {
	if len(omittedTags(policy)) == 0 {
		return nil
	}
	return []Topic{named(omittingHosts, policy.Mesh, "")}
}

// tagEndpoints tells Envoy only the tags that some MeshRetry asks about, so that
// a mesh without one pays nothing. Of another zone's endpoints only the zone is known.
func (b *builder) tagEndpoints(endpoints plain.Endpoints, s service) {
	wanted := map[string]string{}
	for _, policy := range b.filed[b.dependOn(named(omittingHosts, b.proxy.Mesh, ""))] {
		maps.Copy(wanted, omittedTags(policy))
	}
	if len(wanted) == 0 {
		return
	}
	known := map[netip.AddrPort]map[string]string{}
	for _, m := range b.readyMembers(s) {
		if address, err := addressOf(m); err == nil {
			known[address] = m.Inbound.GetTags()
		}
	}
	for _, locality := range endpoints.Localities {
		for i, e := range locality.Endpoints {
			tags := map[string]string{meshpb.ZoneTag: locality.Zone}
			if address, err := socket(e.Host, uint32(e.Port)); err == nil && locality.Zone == "" {
				tags = maps.Clone(known[address])
			}
			maps.DeleteFunc(tags, func(key, _ string) bool { _, asked := wanted[key]; return !asked })
			locality.Endpoints[i].Tags = tags
		}
	}
}
