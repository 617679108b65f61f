package plain

import (
	"net/netip"

	"github.com/kds-mesh/kds/api"
)

// Metrics is what a proxy shows to Prometheus, and where.
type Metrics struct {
	Ports         []MetricsPort `json:"ports"`
	IncludeUnused bool          `json:"includeUnused,omitempty"`
	// One of Envoy's metrics is shown if it meets Include, or meets Profile and not Exclude.
	Profile []api.MetricMatch `json:"profile,omitempty"`
	Exclude []api.MetricMatch `json:"exclude,omitempty"`
	Include []api.MetricMatch `json:"include,omitempty"`
	// Applications are scraped along with Envoy, and shown whole.
	Applications []Collector `json:"applications,omitempty"`
}

// MetricsPort is a listener that answers scrapes and nothing else.
type MetricsPort struct {
	Address netip.AddrPort `json:"address"`
	Paths   []string       `json:"paths"`
	// TLS is nil for plaintext.
	TLS *TLS `json:"tls,omitempty"`
}
