package gauges

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/reconcile"
)

func linkStates() []rest.State {
	return []rest.State{rest.Synced, rest.Pending, rest.Rejected, rest.Held, rest.Stalled, rest.Offline}
}

// standing sums up what is behind, as a global or a zone sees it.
type standing struct {
	held    int
	proxies map[rest.State]int
	// oldestPending is 0 if nobody is merely slow.
	oldestPending api.Revision
}

func (s *standing) notePending(since api.Revision) {
	if s.oldestPending == 0 || since < s.oldestPending {
		s.oldestPending = since
	}
}

func (s *standing) addLink(state rest.State, status mux.Status) {
	if state == rest.Pending {
		s.notePending(status.Acknowledged + 1)
	}
	if state != rest.Held {
		return
	}
	for _, rejections := range [][]reconcile.Rejection{status.RejectedByPeer, status.RejectedHere} {
		for _, rejection := range rejections {
			if rejection.Held {
				s.held++
			}
		}
	}
}

// exportStanding calls read in each scrape, which also reports the gauge of links.
func exportStanding(to prometheus.Registerer, links *prometheus.Desc, read func(*standing, report)) {
	held := describe("kds_held_resources", "Deletions and overwrites that wait for an adoption, at either end of a link.")
	proxies := describe("kds_proxies_behind", "Proxies that lack a change, or are offline.", "state")
	oldest := describe("kds_oldest_pending_revision", "The oldest revision that a connected peer or proxy has yet to answer, or 0.")
	to.MustRegister(collector{[]*prometheus.Desc{links, held, proxies, oldest}, func(report report) {
		s := standing{proxies: map[rest.State]int{}}
		read(&s, report)
		report(held, float64(s.held))
		report(oldest, float64(s.oldestPending))
		for _, state := range []rest.State{rest.Pending, rest.Rejected, rest.Offline} {
			report(proxies, float64(s.proxies[state]), string(state))
		}
	}})
}

// addWatermark counts a proxy once, although each of its rejections is an exception.
func (s *standing) addWatermark(watermark mux.Watermark) {
	for i, e := range watermark.Exceptions {
		if _, isProxy := api.ProxyKindOf(e.Type); !isProxy {
			continue
		}
		if e.State == rest.Pending && !e.IsLocal {
			s.notePending(e.Through + 1)
		}
		if e.Count > 0 || !slices.ContainsFunc(watermark.Exceptions[:i], func(earlier mux.Exception) bool { return earlier.Key == e.Key }) {
			s.proxies[e.State] += max(e.Count, 1)
		}
	}
}
