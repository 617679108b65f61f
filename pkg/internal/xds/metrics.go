package xds

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	responses, verdicts *prometheus.CounterVec
	builds              prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer, server *Server) *metrics {
	factory := promauto.With(registerer)
	gauge := func(name, help string, counts func(connected *stream, now time.Time) bool) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() (total float64) {
			now := time.Now()
			server.eachStream(func(connected *stream) {
				if counts(connected, now) {
					total++
				}
			})
			return total
		})
	}
	gauge("kds_xds_connected_proxies", "Connected proxies, on any transport.", func(*stream, time.Time) bool { return true })
	gauge("kds_xds_rejecting_proxies", "Proxies whose configuration is rejected or cannot be built.",
		func(connected *stream, _ time.Time) bool { return connected.status.IsStuck() })
	gauge("kds_xds_unrenewed_proxies", "Connected proxies with a certificate that has less than a quarter of its lifetime left.",
		func(connected *stream, now time.Time) bool {
			return !connected.status.presented.overdue.IsZero() && now.After(connected.status.presented.overdue)
		})
	m := &metrics{
		responses: factory.NewCounterVec(prometheus.CounterOpts{Name: "kds_xds_responses_total", Help: "Responses sent to proxies."}, []string{"type"}),
		verdicts:  factory.NewCounterVec(prometheus.CounterOpts{Name: "kds_xds_verdicts_total", Help: "ACKs and NACKs of proxies."}, []string{"type", "verdict"}),
		builds:    factory.NewCounter(prometheus.CounterOpts{Name: "kds_xds_builds_total", Help: "Times that a proxy's configuration was built."}),
	}
	// Prometheus sees no increase in a series that begins at 1.
	for t := range typeCount {
		m.verdicts.WithLabelValues(t.String(), "nack")
	}
	return m
}

// eachStream calls visit with Server.mu held.
func (s *Server) eachStream(visit func(*stream)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, streams := range s.streams {
		for _, connected := range streams {
			visit(connected)
		}
	}
}

func (m *metrics) verdict(t xdsType, accepted bool) {
	verdict := "nack"
	if accepted {
		verdict = "ack"
	}
	m.verdicts.WithLabelValues(t.String(), verdict).Inc()
}
