package identity

import (
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/ca"
)

// FirstExpiry returns when the first CA expires that signs for a mesh, with those above it, or zero.
func (d *Driver) FirstExpiry() time.Time {
	var chains strings.Builder
	for stored := range d.config.Store.Snapshot().List(api.MeshPhaseType, "") {
		if stored.Name == d.phaseName() {
			chains.WriteString(stored.Spec.(*api.MeshPhase).Terms.Cert)
		}
	}
	return ca.Expiry([]byte(chains.String()))
}
