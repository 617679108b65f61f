package global

import (
	"time"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/textfile"
	"github.com/kds-mesh/kds/pkg/internal/ca"
	"github.com/kds-mesh/kds/pkg/internal/gauges"
)

func (g *global) exportGauges() {
	gauges.ExportGlobal(g.Metrics, g.Store, g.links.Zone)
	gauges.ExportZoneToken(g.Metrics, func() time.Time { return g.Keyring.FirstExpiryInUse(rest.RoleZone) })
	gauges.ExportCertificate(g.Metrics, gauges.MeshCA, g.writer.Phases.FirstExpiry)
	if g.config.TLSCAFile != "" {
		gauges.ExportCertificate(g.Metrics, gauges.ServingCA, func() time.Time {
			text, _ := textfile.Read(g.config.TLSCAFile) // no series while it is being replaced
			return ca.Expiry(text)
		})
	}
}
