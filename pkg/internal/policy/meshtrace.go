package policy

import (
	"cmp"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

func meshTraceApplier() applier {
	return applier{typ: api.MeshTraceType, listener: func(b *builder, listener *plain.Listener) { listener.Tracing = b.tracing(listener) }}
}

// tracing is the merged MeshTrace of a listener, or nil.
func (b *builder) tracing(listener *plain.Listener) *plain.Tracing {
	entries := inboundEntries(b, nil, func(p *api.MeshTrace) []api.Tracing { return []api.Tracing{p.Default} })
	if listener.HTTP == nil || len(entries) == 0 {
		return nil
	}
	settings := merged(entries)
	if len(settings.Backends) == 0 {
		return nil
	}
	tracing, err := b.tracer(settings.Backends[0], listener)
	if err != nil {
		b.problemf("%s: no spans are sent: %v", titleOf(entries[len(entries)-1].policy), err)
		return nil
	}
	percent := func(setting *api.IntOrString) float64 {
		if setting == nil {
			return 100
		}
		return decimal(*setting)
	}
	sampling := cmp.Or(settings.Sampling, &api.TraceSampling{})
	tracing.Overall, tracing.Client, tracing.Random = percent(sampling.Overall), percent(sampling.Client), percent(sampling.Random)
	for _, tag := range settings.Tags {
		own := plain.SpanTag{Name: tag.Name, Value: valueOr(tag.Literal, "")}
		if tag.Header != nil {
			own.Header, own.Value = tag.Header.Name, valueOr(tag.Header.Default, "")
		}
		tracing.Tags = append(tracing.Tags, own)
	}
	for _, attribute := range b.whereabouts() {
		if !slices.ContainsFunc(tracing.Tags, func(tag plain.SpanTag) bool { return tag.Name == attribute.Key }) {
			tracing.Tags = append(tracing.Tags, plain.SpanTag{Name: attribute.Key, Value: attribute.Value})
		}
	}
	return &tracing
}

func (b *builder) tracer(sink api.TraceSink, listener *plain.Listener) (tracing plain.Tracing, err error) {
	tracing.Service = b.ownService()
	switch sink.Type {
	case "Zipkin":
		if tracing.Tracer = plain.ZipkinJSON; sink.Zipkin.APIVersion == "httpProto" {
			tracing.Tracer = plain.ZipkinProto
		}
		tracing.LongIDs, tracing.SharedSpans = valueOr(sink.Zipkin.TraceID128Bit, false), valueOr(sink.Zipkin.SharedSpanContext, true)
		tracing.Collector, err = b.httpCollector(sink.Zipkin.URL)
		tracing.Collector.Path = cmp.Or(tracing.Collector.Path, "/api/v2/spans")
	case "Datadog":
		tracing.Tracer = plain.Datadog
		tracing.Collector, err = b.httpCollector(sink.Datadog.URL)
		if split := valueOr(sink.Datadog.SplitService, false); split && listener.Inbound {
			tracing.Service += "_INBOUND"
		} else if split {
			tracing.Service += "_OUTBOUND_" + listener.Service
		}
	default:
		tracing.Tracer = plain.OpenTelemetry
		tracing.Collector, err = b.otelCollector(*sink.OpenTelemetry, "traces")
	}
	return tracing, err
}
