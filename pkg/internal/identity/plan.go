package identity

import (
	"maps"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// plan is what to write for one mesh.
type plan struct {
	mesh, name string
	// phase is nil if the mesh is to have none.
	phase *api.Resource
	// touched must be sent anew to zones that know no phases.
	touched []api.Key
	// known is for a zone's record of the mesh.
	known bool
}

func (p plan) changes(state store.Reader) bool {
	stored := state.Get(phaseKey(p.mesh, p.name))
	if stored == nil || p.phase == nil {
		return stored != p.phase || p.known != isKnown(state, p.mesh)
	}
	return !stored.SameContent(p.phase)
}

func (p plan) write(tx store.Tx) error {
	var record []byte
	if p.known {
		record = []byte{1}
	}
	tx.SetRecord(knownRecord(p.mesh), record)
	for _, key := range p.touched {
		tx.Touch(key)
	}
	if p.phase == nil {
		tx.Delete(phaseKey(p.mesh, p.name))
		return nil
	}
	_, err := tx.Put(p.phase)
	return err
}

// planZone gives no phase to a mesh that has never had mTLS.
func planZone(state store.Reader, mesh string, target api.TLSTerms, now situation) plan {
	result := plan{mesh: mesh, name: api.ZonePhaseName, known: state.Get(meshKey(mesh)) != nil}
	current := phaseOf(state, mesh, result.name)
	if !result.known || current == nil && !isOn(target) {
		return result
	}
	if current == nil {
		current, now.unattended = &api.MeshPhase{}, now.unattended || !isKnown(state, mesh)
	}
	result.phase = &api.Resource{Key: phaseKey(mesh, result.name), Spec: new(step(*current, target, now))}
	return result
}

// planGlobal starts a mesh that has no phase from Off, unless it is new.
func planGlobal(state store.Reader, mesh string, target api.TLSTerms, now situation, isNew bool) plan {
	result := plan{mesh: mesh, name: api.GlobalPhaseName}
	written, current := state.Get(meshKey(mesh)), phaseOf(state, mesh, result.name)
	if written == nil || current == nil && !isOn(target) {
		return result
	}
	if current == nil {
		current, now.unattended = &api.MeshPhase{Shown: &api.ShownTLS{}}, now.unattended || isNew
	}
	phase, latest := step(*current, target, now), showable(state, written)
	phase.Written = digestOf(latest)
	if phase.Terms.Problem == target.Problem && sendSame(phase.Terms, target) && digestOf(phase.Shown) != phase.Written {
		result.touched = []api.Key{written.Key}
		for name := range phase.Shown.Secrets {
			result.touched = append(result.touched, secretKey(mesh, name))
		}
		phase.Shown = latest
	}
	result.phase = &api.Resource{Key: phaseKey(mesh, result.name), Labels: recipients(state, written), Spec: &phase}
	return result
}

// recipients keeps a phase, which holds the CA's key, from zones that are not to get that key or the mesh.
func recipients(state store.Reader, mesh *api.Resource) map[string]string {
	of := func(r *api.Resource) map[string]string {
		labels := maps.Clone(r.Labels)
		maps.DeleteFunc(labels, func(key, _ string) bool {
			return key != api.SyncLabel && !strings.HasPrefix(key, api.ToZoneLabelPrefix) && !strings.HasPrefix(key, api.ToZonesWithLabelPrefix)
		})
		return labels
	}
	for _, source := range slices.Backward(Sources(mesh)) {
		if secret := state.Get(secretKey(mesh.Name, source.Secret)); secret != nil && len(of(secret)) > 0 && mesh.Labels[api.SyncLabel] != "disabled" {
			return of(secret)
		}
	}
	return of(mesh)
}
