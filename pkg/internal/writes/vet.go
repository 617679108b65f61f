package writes

import (
	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// Vet checks what a zone is to serve in the place of a synced copy, as the process that wrote the original would.
func (w *Writer) Vet(tx store.Tx, copied *api.Resource, options Options) (api.Problems, error) {
	author := &Writer{Store: w.Store, Zone: copied.Zone(), AllowUnenforced: w.AllowUnenforced}
	a := &admission{Writer: author, tx: tx, options: options, resource: copied}
	a.checkEnforcement()
	if _, isPolicy := copied.Spec.(api.Policy); isPolicy {
		a.admitPolicy(meshOf(tx, copied.Key))
	}
	if copied.Type == api.EnvoyConfigType {
		a.warnOfEnvoyConfig(neighboursIn(tx, copied.Mesh))
	}
	if len(a.refusals) > 0 {
		return nil, &RefusedError{a.refusals}
	}
	return a.warnings, nil
}
