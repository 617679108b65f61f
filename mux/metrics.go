package mux

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/kds-mesh/kds/api"
)

// The values of the label "direction".
const (
	sent     = "sent"
	received = "received"
)

// metrics have no label per peer, so their number does not grow with the zones.
type metrics struct {
	generation        *prometheus.HistogramVec
	generationErrors  prometheus.Counter
	sync, propagation prometheus.Histogram
	resources, nacks  *prometheus.CounterVec
	drift, watermarks prometheus.Counter
	links, refusals   prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	m := &metrics{
		generation: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "kds_delta_generation", Help: "Milliseconds to work out a delta for one peer.", Buckets: prometheus.ExponentialBuckets(0.01, 4, 10),
		}, []string{"reason", "result"}),
		generationErrors: counter("kds_delta_generation_errors", "Resources or answers that could not be prepared for a peer."),
		sync: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "kds_resources_sync", Help: "Seconds to validate and store one batch.", Buckets: prometheus.ExponentialBuckets(0.0005, 4, 9),
		}),
		propagation: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "kds_propagation_seconds", Help: "Seconds from a write on the global until it is live on all proxies of a zone.",
			Buckets: []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300},
		}),
		resources: factory.NewCounterVec(prometheus.CounterOpts{Name: "kds_resources_total", Help: "Items and removals carried over KDS."},
			[]string{"direction", "type"}),
		nacks:      factory.NewCounterVec(prometheus.CounterOpts{Name: "kds_nacks_total", Help: "NACKs over KDS."}, []string{"direction"}),
		drift:      counter("kds_drift_total", "Resources that a refresh found to differ, and repaired."),
		watermarks: counter("kds_watermarks_total", "Watermarks that zones have reported."),
		links:      counter("kds_links_total", "Links that came up."),
		refusals:   counter("kds_refused_streams_total", "Streams refused for their name, version or credentials."),
	}
	m.nacks.WithLabelValues(sent)
	m.nacks.WithLabelValues(received)
	return m
}

func (m *metrics) generated(reason string, changed bool, began time.Time) {
	result := "no_changes"
	if changed {
		result = "changed"
	}
	m.generation.WithLabelValues(reason, result).Observe(time.Since(began).Seconds() * 1000)
}

func (m *metrics) carried(direction string, typ api.Type, count int) {
	if count > 0 {
		m.resources.WithLabelValues(direction, string(typ)).Add(float64(count))
	}
}

// exportLinks adds the gauges that sum up the links at the time of a scrape.
func (e *end) exportLinks(statuses func() []Status) {
	gauge := func(name, help string, combine func(total float64, s Status) float64) {
		promauto.With(e.Registerer).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() (total float64) {
			for _, s := range statuses() {
				if s.Connected {
					total = combine(total, s)
				}
			}
			return total
		})
	}
	gauge("kds_connected_peers", "Zones that are connected; in a zone, 1 while the global is.",
		func(total float64, _ Status) float64 { return total + 1 })
	gauge("kds_lag_revisions", "Revisions by which the slowest connected peer is behind.", func(worst float64, s Status) float64 {
		return max(worst, float64(e.Store.Snapshot().Cursor().Revision)-float64(s.Acknowledged))
	})
	gauge("kds_rejected_resources", "Items and removals that are now rejected or held, in either direction.",
		func(total float64, s Status) float64 {
			return total + float64(len(s.RejectedByPeer)+len(s.RejectedHere))
		})
}
