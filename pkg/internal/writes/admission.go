package writes

import (
	"cmp"
	"fmt"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/offers"
	"github.com/kds-mesh/kds/pkg/internal/services"
	"github.com/kds-mesh/kds/store"
)

// admission is the write of one resource, of which it has a clone.
type admission struct {
	*Writer
	tx       store.Tx
	options  Options
	resource *api.Resource

	refusals []Finding
	warnings api.Problems
}

func (a *admission) refuse(cause Cause, field, format string, args ...any) {
	a.refusals = append(a.refusals, Finding{a.resource.Key, api.Problem{Field: field, Reason: fmt.Sprintf(format, args...), Severity: api.Invalid}, cause})
}

func (a *admission) warn(field, format string, args ...any) {
	a.warnings = append(a.warnings, api.Problem{Field: field, Reason: fmt.Sprintf(format, args...), Severity: api.Warning})
}

func (a *admission) run() Result {
	r := a.resource
	r.Version, r.Source = 0, api.Source{}
	if !a.isAllowed() {
		return Result{Key: r.Key}
	}
	mesh := a.tx.Get(api.Key{Type: api.MeshType, Name: r.Mesh})
	if r.Mesh != "" && mesh == nil {
		a.refuse(NotFound, "mesh", "%s", a.explainMissingMesh())
	}
	a.checkEnforcement()
	a.settleOwner()
	a.fillLabels()
	if proxyTypeOf(r) != "" {
		a.admitPresence()
	}
	switch _, isPolicy := r.Spec.(api.Policy); {
	case r.Type == api.MeshType:
		a.admitMesh()
	case r.Type == api.DataplaneType:
		a.admitDataplane(mesh)
	case r.Type == api.MeshServiceType:
		a.admitMeshService()
	case r.Type == api.ZoneIngressType, r.Type == api.ZoneEgressType:
		r.Spec = offers.Admit(a.tx, r)
	case isPolicy:
		a.admitPolicy(mesh)
	}
	if len(a.refusals) > 0 {
		return Result{Key: r.Key}
	}
	outcome, err := a.tx.Put(r)
	if err != nil {
		a.refuse(Invalid, "", "cannot be stored: %v", err)
	}
	return Result{r.Key, outcome, a.warnings}
}

func (a *admission) isAllowed() bool {
	for _, version := range []*api.Resource{a.resource, a.tx.Get(a.resource.Key)} {
		if version == nil || a.options.Authorize == nil {
			continue
		}
		if err := a.options.Authorize(version); err != nil {
			a.refuse(Forbidden, "", "%v", err)
			return false
		}
	}
	if err := cmp.Or(a.CheckOwnership(a.tx, a.resource.Key), a.checkCluster(a.tx.Get(a.resource.Key), a.options)); err != nil {
		a.refuse(NotOwned, "type", "%v", err)
		return false
	}
	return true
}

func (a *admission) explainMissingMesh() string {
	if a.here() == api.OriginZone && !a.Alone {
		return fmt.Sprintf("this zone has no mesh %q; meshes come from the global, and `kdsctl zone list` shows whether it is connected", a.resource.Mesh)
	}
	return fmt.Sprintf("there is no mesh %q", a.resource.Mesh)
}

// checkEnforcement refuses a security setting that would only look as if it were in force.
func (a *admission) checkEnforcement() {
	if a.AllowUnenforced || a.options.AllowUnenforced {
		return
	}
	for _, problem := range a.tx.Types().Get(a.resource.Type).Validate(a.resource).Of(api.Unenforced) {
		a.refuse(Invalid, problem.Field, "%s; if it is meant for Kuma zones, pass --allow-unenforced", problem.Reason)
	}
}

// admitMeshService keeps the fields that the zone writes, so that the same file
// applies as unchanged. An edit makes a generated service a written one.
func (a *admission) admitMeshService() {
	existing := a.tx.Get(a.resource.Key)
	if existing != nil {
		spec, observed := *a.resource.Spec.(*api.MeshService), existing.Spec.(*api.MeshService)
		spec.State, spec.Identities = observed.State, observed.Identities
		a.resource.Spec = &spec
	}
	if a.resource.Labels[api.ManagedByLabel] == services.Generator && (existing == nil || !existing.SameContent(a.resource)) {
		delete(a.resource.Labels, api.ManagedByLabel)
	}
}
