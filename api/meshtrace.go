package api

import (
	"net/url"
	"strconv"
	"strings"
)

// MeshTraceType is the type of [MeshTrace].
const MeshTraceType Type = "MeshTrace"

// MeshTrace makes a proxy report spans of its HTTP requests.
type MeshTrace struct {
	TargetRef *TargetRef `json:"targetRef,omitempty"`
	Default   Tracing    `json:"default,omitzero"`
}

// Tracing is the settings of a MeshTrace. An empty list of backends turns tracing off.
type Tracing struct {
	Backends []TraceSink    `json:"backends,omitzero"`
	Sampling *TraceSampling `json:"sampling,omitempty"`
	Tags     []SpanTag      `json:"tags,omitzero"`
}

// TraceSink is where spans go. Type names the one field that is set.
type TraceSink struct {
	Type          string       `json:"type" enum:"Zipkin,Datadog,OpenTelemetry"`
	Zipkin        *ZipkinSink  `json:"zipkin,omitempty"`
	Datadog       *DatadogSink `json:"datadog,omitempty"`
	OpenTelemetry *Collector   `json:"openTelemetry,omitempty"`
}

// ZipkinSink is a server that speaks Zipkin's protocol.
type ZipkinSink struct {
	URL               string `json:"url"`
	TraceID128Bit     *bool  `json:"traceId128bit,omitempty" default:"false"`
	APIVersion        string `json:"apiVersion,omitempty" enum:"httpJson,httpProto" default:"httpJson"`
	SharedSpanContext *bool  `json:"sharedSpanContext,omitempty" default:"true"`
}

// DatadogSink is a Datadog agent.
type DatadogSink struct {
	URL string `json:"url"`
	// SplitService reports each direction and destination as a service of its own.
	SplitService *bool `json:"splitService,omitempty" default:"false"`
}

// TraceSampling gives the percentages of requests that are traced.
type TraceSampling struct {
	// Overall caps the result of the other two.
	Overall *IntOrString `json:"overall,omitempty" min:"0" max:"100"`
	// Client applies to requests that ask to be traced, and Random to the rest.
	Client *IntOrString `json:"client,omitempty" min:"0" max:"100"`
	Random *IntOrString `json:"random,omitempty" min:"0" max:"100"`
}

// SpanTag is added to every span, with a fixed value or that of a header.
type SpanTag struct {
	Name    string         `json:"name" nonempty:"true"`
	Literal *string        `json:"literal,omitempty"`
	Header  *SpanTagHeader `json:"header,omitempty"`
}

// SpanTagHeader names a request header, and the value to use without it.
type SpanTagHeader struct {
	Name    string  `json:"name"`
	Default *string `json:"default,omitempty"`
}

// IsSpec implements [Spec].
func (*MeshTrace) IsSpec() {}

// Target implements [Policy].
func (p *MeshTrace) Target() *TargetRef { return p.TargetRef }

// Destinations implements [Policy].
func (*MeshTrace) Destinations() []TargetRef { return nil }

func meshTraceDescriptor() *Descriptor {
	return policyDescriptor(MeshTraceType, "meshtraces", "mtr", func() Spec { return &MeshTrace{} }, checkMeshTrace).
		withConditions().applied("they apply it to the HTTP listeners of sidecars")
}

func checkMeshTrace(root field, r *Resource) {
	backends, f := r.Spec.(*MeshTrace).Default.Backends, root.at("spec").at("default")
	checkWholeProxyTarget(root, r)
	checkAnySet(f, "backends; an empty list turns tracing off", backends != nil)
	if len(backends) > 1 {
		f.at("backends").invalidf("may hold only one backend")
	}
}

func (s TraceSink) check(f field) {
	checkVariant(f, s.Type,
		variant{"Zipkin", "zipkin", s.Zipkin != nil},
		variant{"Datadog", "datadog", s.Datadog != nil},
		variant{"OpenTelemetry", "openTelemetry", s.OpenTelemetry != nil},
	)
	switch {
	case s.Type == "Zipkin" && s.Zipkin != nil:
		checkURL(f.at("zipkin").at("url"), s.Zipkin.URL, "http://zipkin.example:9411/api/v2/spans", 80)
	case s.Type == "Datadog" && s.Datadog != nil && !isBareHTTPAddress(s.Datadog.URL):
		f.at("datadog").at("url").invalidf("must be http://HOST:PORT and no more")
	case s.Type == "OpenTelemetry" && s.OpenTelemetry != nil:
		checkCollector(f.at("openTelemetry"), *s.OpenTelemetry)
	}
}

func isBareHTTPAddress(text string) bool {
	parsed, err := url.ParseRequestURI(text)
	if err != nil {
		return false
	}
	port, err := strconv.ParseUint(parsed.Port(), 10, 16)
	return err == nil && port > 0 && parsed.Scheme == "http" && parsed.User == nil && parsed.Path == "" && parsed.RawQuery == ""
}

func (t SpanTag) check(f field) {
	if (t.Literal == nil) == (t.Header == nil) {
		f.invalidf("needs either literal or header")
	}
	if t.Literal != nil && *t.Literal == "" {
		f.at("literal").ignored("Envoy sets no tag whose value is empty")
	}
	if t.Header != nil {
		HeaderName(strings.ToLower(strings.TrimPrefix(t.Header.Name, ":"))).check(f.at("header").at("name").leniently())
	}
}
