package xds

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	responses, verdicts *prometheus.CounterVec
	builds              prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer, proxies func() []ProxyStatus) *metrics {
	factory := promauto.With(registerer)
	gauge := func(name, help string, counts func(ProxyStatus) bool) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() (total float64) {
			for _, proxy := range proxies() {
				if counts(proxy) {
					total++
				}
			}
			return total
		})
	}
	gauge("kds_xds_connected_proxies", "Connected proxies, on any transport.", func(ProxyStatus) bool { return true })
	gauge("kds_xds_rejecting_proxies", "Proxies whose configuration is rejected or cannot be built.", ProxyStatus.IsStuck)
	return &metrics{
		responses: factory.NewCounterVec(prometheus.CounterOpts{Name: "kds_xds_responses_total", Help: "Responses sent to proxies."}, []string{"type"}),
		verdicts:  factory.NewCounterVec(prometheus.CounterOpts{Name: "kds_xds_verdicts_total", Help: "ACKs and NACKs of proxies."}, []string{"type", "verdict"}),
		builds:    factory.NewCounter(prometheus.CounterOpts{Name: "kds_xds_builds_total", Help: "Times that a proxy's configuration was built."}),
	}
}

func (m *metrics) verdict(t xdsType, accepted bool) {
	verdict := "nack"
	if accepted {
		verdict = "ack"
	}
	m.verdicts.WithLabelValues(t.String(), verdict).Inc()
}
