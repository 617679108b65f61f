package gauges

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/insight"
	"github.com/kds-mesh/kds/pkg/internal/xds"
	"github.com/kds-mesh/kds/store"
)

// ExportZone exports the state of a zone's link and of its proxies. Link is nil for a zone that runs alone.
func ExportZone(to prometheus.Registerer, own store.Store, link func() mux.Status, proxies func() xds.Standing) {
	gauge := describe("kds_global_link", "1 for the state that the link to the global is in.", "state")
	exportStanding(to, gauge, func(s *standing, report report) {
		for _, proxy := range proxies().Behind {
			if s.proxies[proxy.State]++; proxy.State == rest.Pending {
				s.notePending(proxy.Since)
			}
		}
		if link == nil {
			return
		}
		status := link()
		current := insight.Link("", status, own.Snapshot().Cursor().Revision).State
		s.addLink(current, status)
		for _, state := range linkStates() {
			report(gauge, map[rest.State]float64{current: 1}[state], string(state))
		}
	})
}
