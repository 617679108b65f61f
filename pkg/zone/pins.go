package zone

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/kds-mesh/kds/pkg/internal/pin"
)

func (z *zone) exportPins() {
	z.Metrics.MustRegister(prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "kds_pinned_resources", Help: "Synced resources whose version from the global this zone has set aside."},
		func() float64 { return float64(len(pin.List(z.Store.Snapshot()))) }))
}
