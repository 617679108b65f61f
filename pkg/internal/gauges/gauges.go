// Package gauges exports the state of links, proxies and credentials to Prometheus.
//
// Each value is worked out during a scrape, so nothing runs between two. No label
// names a zone, a proxy or a resource: the number of series is fixed.
package gauges

import "github.com/prometheus/client_golang/prometheus"

// report hands over one sample.
type report func(gauge *prometheus.Desc, value float64, labels ...string)

// collector reads several gauges from one look at their source.
type collector struct {
	gauges []*prometheus.Desc
	read   func(report)
}

func (c collector) Describe(to chan<- *prometheus.Desc) {
	for _, gauge := range c.gauges {
		to <- gauge
	}
}

func (c collector) Collect(to chan<- prometheus.Metric) {
	c.read(func(gauge *prometheus.Desc, value float64, labels ...string) {
		to <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value, labels...)
	})
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}
