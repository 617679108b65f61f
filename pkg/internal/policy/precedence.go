package policy

import (
	"cmp"
	"slices"

	"github.com/kds-mesh/kds/api"
)

// entry is one item of a policy's to, from or rules.
type entry[C any] struct {
	policy *api.Resource
	// to is zero for an entry that configures inbounds.
	to   api.TargetRef
	conf C
}

// sortWeakestFirst puts entries in the order of merging. Within one policy they keep theirs.
func sortWeakestFirst[C any](entries []entry[C]) {
	slices.SortStableFunc(entries, func(a, b entry[C]) int {
		return cmp.Or(
			compareTargets(a.policy.Spec.(api.Policy).Target().OrMesh(), b.policy.Spec.(api.Policy).Target().OrMesh()),
			cmp.Compare(originRank(a.policy), originRank(b.policy)),
			cmp.Compare(roleRank(a.policy), roleRank(b.policy)),
			cmp.Compare(kindRank(a.to.Kind), kindRank(b.to.Kind)),
			compareSet(a.to.SectionName, b.to.SectionName),
			cmp.Compare(b.policy.DisplayName(), a.policy.DisplayName()), // "aaa" beats "bbb"
			cmp.Compare(b.policy.Name, a.policy.Name),
		)
	})
}

func compareTargets(a, b api.TargetRef) int {
	if a.Kind != api.KindDataplane || b.Kind != api.KindDataplane {
		return cmp.Compare(kindRank(a.Kind), kindRank(b.Kind))
	}
	return cmp.Or(compareSet(a.Name, b.Name), compareSet(a.SectionName, b.SectionName))
}

// compareSet orders an unset field before a set one.
func compareSet(a, b string) int { return cmp.Compare(min(len(a), 1), min(len(b), 1)) }

func kindRank(kind api.Kind) int {
	return slices.Index([]api.Kind{
		api.KindMesh, api.KindDataplane, api.KindMeshSubset, api.KindMeshGateway, api.KindMeshService,
		api.KindMeshExternalService, api.KindMeshMultiZoneService, api.KindMeshServiceSubset, api.KindMeshHTTPRoute,
	}, kind)
}

func originRank(policy *api.Resource) int {
	return slices.Index([]api.Origin{api.OriginGlobal, "", api.OriginZone}, api.Origin(policy.Labels[api.OriginLabel]))
}

func roleRank(policy *api.Resource) int {
	return slices.Index([]string{api.RoleSystem, api.RoleProducer, api.RoleConsumer, api.RoleWorkloadOwner},
		cmp.Or(policy.Labels[api.PolicyRoleLabel], api.RoleSystem))
}
