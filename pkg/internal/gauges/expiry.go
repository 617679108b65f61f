package gauges

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Certificate is a kind of certificate.
type Certificate string

// The kinds.
const (
	OwnCA     Certificate = "own_ca"
	Serving   Certificate = "serving"
	ServingCA Certificate = "serving_ca"
	MeshCA    Certificate = "mesh_ca"
	Proxy     Certificate = "proxy"
)

// ExportCertificate exports when the first certificate of a kind expires. While that is zero there is no series.
func ExportCertificate(to prometheus.Registerer, kind Certificate, expiry func() time.Time) {
	exportTime(to, expiry, prometheus.NewDesc("kds_certificate_expiry_timestamp_seconds",
		"When the first certificate of a kind expires.", nil, prometheus.Labels{"kind": string(kind)}))
}

// ExportZoneToken does the same for the tokens of zones.
func ExportZoneToken(to prometheus.Registerer, expiry func() time.Time) {
	exportTime(to, expiry, describe("kds_zone_token_expiry_timestamp_seconds",
		"When a zone's token expires; on the global, the first of those that zones are connected with."))
}

func exportTime(to prometheus.Registerer, read func() time.Time, gauge *prometheus.Desc) {
	to.MustRegister(collector{[]*prometheus.Desc{gauge}, func(report report) {
		if at := read(); !at.IsZero() {
			report(gauge, float64(at.Unix()))
		}
	}})
}
