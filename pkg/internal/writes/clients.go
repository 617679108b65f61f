package writes

import (
	"fmt"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
)

// warnOfClientsWithoutMTLS is for the traffic policies that can single out clients, which are known only by their certificates.
func (a *admission) warnOfClientsWithoutMTLS(mesh *api.Resource) {
	if mesh == nil || mesh.Spec.(*meshpb.Mesh).GetMtls().GetEnabledBackend() != "" {
		return
	}
	var fields []string
	switch policy := a.resource.Spec.(type) {
	case *api.MeshTimeout:
		fields = matchesIn(policy.Rules)
	case *api.MeshRateLimit:
		fields = matchesIn(policy.Rules)
	case *api.MeshFaultInjection:
		fields = matchesIn(policy.Rules)
		for i, from := range policy.From {
			if from.TargetRef.Name != "" || len(from.TargetRef.Tags) > 0 {
				fields = append(fields, fmt.Sprintf("spec.from[%d].targetRef", i))
			}
		}
	}
	for _, field := range fields {
		a.warn(field, "matches no client until mesh %s has mTLS: only a certificate tells who calls", mesh.Name)
	}
}

func matchesIn[Settings any](rules []api.ClientRule[Settings]) []string {
	var fields []string
	for i, rule := range rules {
		if len(rule.Matches) > 0 {
			fields = append(fields, fmt.Sprintf("spec.rules[%d].matches", i))
		}
	}
	return fields
}
