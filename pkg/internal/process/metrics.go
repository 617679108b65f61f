package process

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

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

func (p *Process) exportFailedWrites() {
	if counting, ok := p.Store.(interface{ FailedCommits() uint64 }); ok {
		p.Metrics.MustRegister(prometheus.NewCounterFunc(
			prometheus.CounterOpts{Name: "kds_store_write_failures_total", Help: "Commits that the disk or the database has failed."},
			func() float64 { return float64(counting.FailedCommits()) }))
	}
}
