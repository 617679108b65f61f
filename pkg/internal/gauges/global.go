package gauges

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/insight"
	"github.com/kds-mesh/kds/store"
)

// ExportGlobal exports the states of a global's zones, and what they say of their proxies.
// It goes by the Zones in the store, so one that has not connected since a restart counts as offline.
func ExportGlobal(to prometheus.Registerer, zones store.Store, link func(zone string) (mux.Status, bool)) {
	gauge := describe("kds_zones", "Zones, by the state of their link.", "state", "enabled")
	exportStanding(to, gauge, func(s *standing, report report) {
		state, counts := zones.Snapshot(), map[bool]map[rest.State]int{true: {}, false: {}}
		for zone := range state.List(api.ZoneType, "") {
			status, _ := link(zone.Name)
			linkState := insight.Link(zone.Name, status, state.Cursor().Revision).State
			counts[zone.Spec.(*systempb.Zone).IsEnabled()][linkState]++
			if s.addLink(linkState, status); status.Connected {
				s.addWatermark(status.Watermark)
			}
		}
		for enabled, byState := range counts {
			for _, linkState := range linkStates() {
				report(gauge, float64(byState[linkState]), string(linkState), strconv.FormatBool(enabled))
			}
		}
	})
}
