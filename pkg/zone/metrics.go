package zone

import (
	"time"

	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/gauges"
	"github.com/kds-mesh/kds/pkg/internal/identity"
)

func (z *zone) exportGauges(config Config, route globalRoute, phases *identity.Driver) {
	var link func() mux.Status
	if !route.isAlone() {
		link = z.link.Status
	}
	gauges.ExportZone(z.Metrics, z.Store, link, z.proxies.Standing)
	gauges.ExportCertificate(z.Metrics, gauges.MeshCA, phases.FirstExpiry)
	gauges.ExportCertificate(z.Metrics, gauges.Proxy, z.proxies.FirstExpiry)
	// This is the token of the next connection, which is the one that decides whether the zone is cut off.
	gauges.ExportZoneToken(z.Metrics, func() time.Time {
		if join, err := config.readJoin(); err == nil {
			return auth.ExpiryOf(join.Token)
		}
		return auth.ExpiryOf(route.token)
	})
}
