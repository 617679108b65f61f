package global

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/kds-mesh/kds/api"
)

func (g *global) exportPins() {
	g.Metrics.MustRegister(prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "kds_zones_with_pins", Help: "Zones that had pinned resources when they last reported."},
		func() (count float64) {
			for zone := range g.Store.Snapshot().List(api.ZoneType, "") {
				if status, _ := g.links.Zone(zone.Name); len(status.Watermark.Pins) > 0 {
					count++
				}
			}
			return count
		}))
}
