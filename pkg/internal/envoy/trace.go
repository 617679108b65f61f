package envoy

import (
	"math"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tracev3 "github.com/envoyproxy/go-control-plane/envoy/config/trace/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tagv3 "github.com/envoyproxy/go-control-plane/envoy/type/tracing/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// tracer is the part of tracing that only a listener can hold. The rest is in its routes.
func (m *Messages) tracer(t *plain.Tracing) *hcmv3.HttpConnectionManager_Tracing {
	if t == nil {
		return nil
	}
	name, config := m.traceProvider(*t)
	return &hcmv3.HttpConnectionManager_Tracing{
		Provider: &tracev3.Tracing_Http{Name: "envoy.tracers." + name, ConfigType: &tracev3.Tracing_Http_TypedConfig{TypedConfig: m.pack(config)}},
		// Until its routes have arrived, it must not trace everything.
		RandomSampling: &typev3.Percent{},
	}
}

func (m *Messages) traceProvider(t plain.Tracing) (name string, config validated) {
	switch t.Tracer {
	case plain.OpenTelemetry:
		otel := &tracev3.OpenTelemetryConfig{ServiceName: t.Service}
		otel.GrpcService, otel.HttpService = m.otlpService(forTraces, t.Collector)
		return "opentelemetry", otel
	case plain.Datadog:
		return "datadog", &tracev3.DatadogConfig{
			CollectorCluster: m.collectorCluster(forTraces, t.Collector), CollectorHostname: t.Collector.Authority(), ServiceName: t.Service,
		}
	default:
		version := tracev3.ZipkinConfig_HTTP_JSON
		if t.Tracer == plain.ZipkinProto {
			version = tracev3.ZipkinConfig_HTTP_PROTO
		}
		return "zipkin", &tracev3.ZipkinConfig{
			CollectorCluster: m.collectorCluster(forTraces, t.Collector), CollectorHostname: t.Collector.Authority(), CollectorEndpoint: t.Collector.Path,
			CollectorEndpointVersion: version, TraceId_128Bit: t.LongIDs, SharedSpanContext: wrapperspb.Bool(t.SharedSpans),
		}
	}
}

// traceRoutes holds sampling and tags, so that an edit of them drains nothing.
func traceRoutes(routes []*routev3.Route, t *plain.Tracing) {
	if t == nil {
		return
	}
	share := func(percent float64) *typev3.FractionalPercent {
		return &typev3.FractionalPercent{Numerator: uint32(math.Round(percent * 100)), Denominator: typev3.FractionalPercent_TEN_THOUSAND}
	}
	settings := &routev3.Tracing{OverallSampling: share(t.Overall), ClientSampling: share(t.Client), RandomSampling: share(t.Random)}
	for _, tag := range t.Tags {
		switch {
		case tag.Header != "":
			settings.CustomTags = append(settings.CustomTags, &tagv3.CustomTag{
				Tag: tag.Name, Type: &tagv3.CustomTag_RequestHeader{RequestHeader: &tagv3.CustomTag_Header{Name: tag.Header, DefaultValue: tag.Value}},
			})
		case tag.Value != "": // Envoy has no empty tags
			settings.CustomTags = append(settings.CustomTags, &tagv3.CustomTag{
				Tag: tag.Name, Type: &tagv3.CustomTag_Literal_{Literal: &tagv3.CustomTag_Literal{Value: tag.Value}},
			})
		}
	}
	for _, route := range routes {
		route.Tracing = settings
	}
}
