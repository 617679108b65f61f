package process

import (
	"time"

	"github.com/kds-mesh/kds/pkg/internal/ca"
	"github.com/kds-mesh/kds/pkg/internal/gauges"
)

// exportCertificates leaves out those that the own CA signs, which last for one handshake.
func (p *Process) exportCertificates() {
	gauges.ExportCertificate(p.Metrics, gauges.OwnCA, func() time.Time { return ca.Expiry(p.Authority.PEM()) })
	if p.TLSCertFile != "" {
		gauges.ExportCertificate(p.Metrics, gauges.Serving, func() time.Time { return ca.ServedExpiry(p.TLS) })
	}
}
