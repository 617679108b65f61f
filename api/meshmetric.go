package api

import "net"

// MeshMetricType is the type of [MeshMetric].
const MeshMetricType Type = "MeshMetric"

// MeshMetric publishes the metrics of a proxy and of its application.
type MeshMetric struct {
	TargetRef *TargetRef `json:"targetRef,omitempty"`
	Default   Metrics    `json:"default,omitzero"`
}

// Metrics are the settings of a MeshMetric.
type Metrics struct {
	Sidecar      *ProxyMetrics        `json:"sidecar,omitempty"`
	Applications []ApplicationMetrics `json:"applications,omitzero"`
	Backends     []MetricSink         `json:"backends,omitzero"`
}

// ProxyMetrics chooses among Envoy's own metrics.
type ProxyMetrics struct {
	Profiles      *MetricFilter `json:"profiles,omitempty"`
	IncludeUnused *bool         `json:"includeUnused,omitempty"`
}

// MetricFilter starts from profiles, then takes metrics out and puts some back.
type MetricFilter struct {
	AppendProfiles []MetricProfile `json:"appendProfiles,omitzero"`
	Exclude        []MetricMatch   `json:"exclude,omitzero"`
	Include        []MetricMatch   `json:"include,omitzero"`
}

// MetricProfile names a ready-made set of metrics.
type MetricProfile struct {
	Name string `json:"name" enum:"All,Basic,None"`
}

// MetricMatch compares the name of a metric.
type MetricMatch struct {
	Type  string `json:"type" enum:"Prefix,Regex,Exact,Contains"`
	Match string `json:"match"`
}

// ApplicationMetrics is an endpoint that the proxy scrapes and publishes with its own metrics.
type ApplicationMetrics struct {
	Name    string  `json:"name,omitempty"`
	Path    *string `json:"path,omitempty" default:"/metrics"`
	Address string  `json:"address,omitempty"`
	Port    uint32  `json:"port" min:"1" max:"65535"`
}

// MetricSink is where metrics go. Type names the one field that is set.
type MetricSink struct {
	Type          string               `json:"type" enum:"Prometheus,OpenTelemetry"`
	Prometheus    *PrometheusSink      `json:"prometheus,omitempty"`
	OpenTelemetry *CollectorMetricSink `json:"openTelemetry,omitempty"`
}

// PrometheusSink is a port on which the proxy waits to be scraped.
type PrometheusSink struct {
	ClientID string     `json:"clientId,omitempty"`
	Port     uint32     `json:"port,omitempty" default:"5670"`
	Path     *string    `json:"path,omitempty" default:"/metrics"`
	TLS      *ScrapeTLS `json:"tls,omitempty"`
}

// ScrapeTLS says which certificate, if any, guards a PrometheusSink.
type ScrapeTLS struct {
	Mode string `json:"mode,omitempty" enum:"Disabled,ProvidedTLS,ActiveMTLSBackend" default:"Disabled"`
}

// CollectorMetricSink pushes metrics to an OpenTelemetry collector.
type CollectorMetricSink struct {
	Collector
	RefreshInterval Duration `json:"refreshInterval,omitempty" lenient:"true"`
}

// IsSpec implements [Spec].
func (*MeshMetric) IsSpec() {}

// Target implements [Policy].
func (p *MeshMetric) Target() *TargetRef { return p.TargetRef }

// Destinations implements [Policy].
func (*MeshMetric) Destinations() []TargetRef { return nil }

func meshMetricDescriptor() *Descriptor {
	check := func(root field, r *Resource) { checkTarget(root, r, false, ifSystem(r, KindMeshGateway)...) }
	return policyDescriptor(MeshMetricType, "meshmetrics", "mm", func() Spec { return &MeshMetric{} }, check).
		withConditions().applied("they open its Prometheus ports on sidecars")
}

func (m MetricMatch) check(f field) {
	if m.Type == "Regex" {
		checkRegex(f.at("match"), m.Match)
	}
}

func (a ApplicationMetrics) check(f field) {
	if a.Address != "" {
		checkHost(f.at("address").leniently(), a.Address)
	}
}

func (s MetricSink) check(f field) {
	checkVariant(f, s.Type,
		variant{"Prometheus", "prometheus", s.Prometheus != nil},
		variant{"OpenTelemetry", "openTelemetry", s.OpenTelemetry != nil},
	)
	switch {
	case s.Type == "Prometheus" && s.Prometheus != nil:
		checkPort(f.at("prometheus").at("port"), s.Prometheus.Port)
		if s.Prometheus.ClientID != "" {
			f.at("prometheus").at("clientId").ignored("they offer Prometheus no service discovery, so any client may scrape the port")
		}
		if tls := s.Prometheus.TLS; tls != nil && tls.Mode == "ProvidedTLS" {
			f.at("prometheus").at("tls").at("mode").ignored("their proxies have no certificate for ProvidedTLS, so the port stays closed")
		}
	case s.Type == "OpenTelemetry" && s.OpenTelemetry != nil:
		f.at("openTelemetry").ignored("their proxies push no metrics; have the collector scrape a Prometheus backend")
		endpoint := s.OpenTelemetry.Endpoint
		if _, _, err := net.SplitHostPort(endpoint); err != nil && endpoint != "" {
			f.at("openTelemetry").at("endpoint").invalidf("must be HOST:PORT")
			return
		}
		checkCollector(f.at("openTelemetry"), s.OpenTelemetry.Collector)
	}
}
