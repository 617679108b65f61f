package writes

import (
	"fmt"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/internal/policyrole"
	"github.com/kds-mesh/kds/pkg/internal/services"
	"github.com/kds-mesh/kds/reconcile"
)

const useLabels = "use labels: {" + api.DisplayNameLabel + ": %s}"

// admitPolicy warns of what is valid in itself but will not work from here.
func (a *admission) admitPolicy(mesh *api.Resource) {
	r := a.resource
	if r.Labels[api.PolicyRoleLabel] == api.RoleProducer && !policyrole.IsProducer(r) {
		a.refuse(Invalid, "labels."+api.PolicyRoleLabel,
			"a producer may have only entries under to, each naming a MeshService or MeshHTTPRoute of its own zone and namespace")
	}
	a.warnOfDefaultPolicy()
	a.warnOfClientsWithoutMTLS(mesh)
	if (r.Type == api.MeshTrafficPermissionType || r.Type == api.MeshTLSType) && mesh != nil && mesh.Spec.(*meshpb.Mesh).GetMtls().GetEnabledBackend() == "" {
		a.warn("type", "has no effect until mesh %s has mTLS: without it, its proxies let every client in", r.Mesh)
	}
	if a.here() == api.OriginGlobal {
		a.warnOfNamesFromGlobal(mesh)
		return
	}
	globals := api.Key{Type: r.Type, Mesh: r.Mesh, Name: reconcile.HashedName(r.Mesh, r.DisplayName(), "", r.Namespace())}
	if a.tx.Get(globals) != nil && a.tx.Get(r.Key) == nil {
		a.warn("name", "the global has a %s of this name too; this one is the zone's own, and the two are merged", r.Type)
	}
}

// A name resolves in the policy's own zone, and the global has none.
func (a *admission) warnOfNamesFromGlobal(mesh *api.Resource) {
	policy := a.resource.Spec.(api.Policy)
	if target := policy.Target(); target != nil && target.Kind == api.KindDataplane && target.Name != "" {
		a.warn("spec.targetRef.name", "selects no proxy: from the global, a name does not reach a zone's Dataplane; "+useLabels, target.Name)
	}
	generated := services.AreGeneratedIn(mesh)
	for i, to := range policy.Destinations() {
		if to.Kind == api.KindMeshService && to.Name != "" && (generated || to.SectionName != "") {
			a.warn(fmt.Sprintf("spec.to[%d].targetRef.name", i),
				"from the global, a name reaches only outbounds that use the service tag; for those with a backendRef, add an entry and "+useLabels, to.Name)
		}
	}
	warnOfBackends := func(to, rule int, backends []api.BackendRef) {
		for i, backend := range backends {
			if backend.Kind == api.KindMeshService && backend.Name != "" && (backend.Port != nil || backend.SectionName != "") {
				a.warn(fmt.Sprintf("spec.to[%d].rules[%d].default.backendRefs[%d].name", to, rule, i),
					"gets no traffic: from the global, a name with a port does not reach a zone's MeshService; "+useLabels, backend.Name)
			}
		}
	}
	switch route := policy.(type) {
	case *api.MeshHTTPRoute:
		for i, to := range route.To {
			for j, rule := range to.Rules {
				warnOfBackends(i, j, rule.Default.BackendRefs)
			}
		}
	case *api.MeshTCPRoute:
		for i, to := range route.To {
			for j, rule := range to.Rules {
				warnOfBackends(i, j, rule.Default.BackendRefs)
			}
		}
	}
}
