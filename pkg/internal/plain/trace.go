package plain

// Tracer is the protocol in which spans are reported.
type Tracer string

// The tracers.
const (
	ZipkinJSON    Tracer = "zipkin-json"
	ZipkinProto   Tracer = "zipkin-proto"
	Datadog       Tracer = "datadog"
	OpenTelemetry Tracer = "opentelemetry"
)

// Tracing makes an HTTP listener report spans.
type Tracing struct {
	Tracer    Tracer    `json:"tracer"`
	Collector Collector `json:"collector"`
	// Service is what the proxy calls itself.
	Service string `json:"service"`
	// LongIDs and SharedSpans are Zipkin's.
	LongIDs     bool `json:"longIDs,omitempty"`
	SharedSpans bool `json:"sharedSpans,omitempty"`
	// The shares of requests that are traced, in percent.
	Overall float64   `json:"overall"`
	Client  float64   `json:"client"`
	Random  float64   `json:"random"`
	Tags    []SpanTag `json:"tags,omitempty"`
}

// SpanTag takes the value of Header, or else Value.
type SpanTag struct {
	Name   string `json:"name"`
	Header string `json:"header,omitempty"`
	Value  string `json:"value,omitempty"`
}
