package observe_test

import (
	"encoding/json"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

type zipkinSpan struct {
	TraceID       string
	Kind          string
	Shared        bool
	Tags          map[string]string
	LocalEndpoint struct{ ServiceName string }
}

func traceSpecs(m *mesh) {
	It("reports both ends of a call to Zipkin, and changes sampling and tags without a drain", func() {
		server := startCollector()
		m.apply(api.MeshTraceType, "all", `default: {tags: [{name: team, literal: core}, {name: user, header: {name: x-user, default: nobody}}],
			backends: [{type: Zipkin, zipkin: {url: "http://`+testbed.Loopback(server.port)+`/spans", traceId128bit: true}}]}`)
		spans := func() (all []zipkinSpan) {
			for _, body := range server.at("/spans") {
				var batch []zipkinSpan
				Expect(json.Unmarshal([]byte(body), &batch)).To(Succeed())
				all = append(all, batch...)
			}
			return all
		}
		trace := call(m.toBackend, "GET /", "x-user: ada").Header.Get("X-B3-Traceid")
		Expect(trace).To(HaveLen(32))
		tagged := HaveField("Tags", And(HaveKeyWithValue("team", "core"), HaveKeyWithValue("user", "ada"), HaveKeyWithValue("kuma.zone", "east")))
		Eventually(spans).Should(ConsistOf(
			And(tagged, HaveField("TraceID", trace), HaveField("Kind", "CLIENT")),
			And(tagged, HaveField("TraceID", trace), HaveField("Kind", "SERVER"), HaveField("Shared", true))))

		useKept, edits := keptConnection(m.toBackend), m.listenerEdits()
		sampled := func(headers ...string) string {
			return call(m.toBackend, "GET /", headers...).Header.Get("X-B3-Sampled")
		}
		m.apply(api.MeshTraceType, "web", on("web")+`default: {backends: [{type: Zipkin, zipkin: {url: "http://`+testbed.Loopback(server.port)+`/spans", traceId128bit: true}}],
			sampling: {random: 0}, tags: [{name: team, literal: site}]}`)
		Eventually(sampled).MustPassRepeatedly(20).Should(Equal("0"))
		Expect(sampled("x-client-trace-id: 1")).To(Equal("1"))
		Eventually(spans).Should(ContainElement(HaveField("Tags", HaveKeyWithValue("team", "site"))))
		useKept()
		Expect(m.listenerEdits()).To(Equal(edits))
	})

	It("reports over HTTPS only to a collector whose certificate has its name", func() {
		zipkin := func(host string) string {
			return fmt.Sprintf(`default: {backends: [{type: Zipkin, zipkin: {url: "https://%s:%d", apiVersion: httpProto}}]}`, host, m.secure.port)
		}
		m.apply(api.MeshTraceType, "web", on("web")+zipkin("127.0.0.1"))
		m.apply(api.MeshTraceType, "backend", on("backend")+zipkin("localhost"))
		Eventually(func() float64 { call(m.toBackend, "GET /secret"); return m.backend.Stat(`ssl.fail_verify_san`) }).Should(BeNumerically(">", 0))
		Eventually(m.secure.at).WithArguments("/api/v2/spans").Should(ContainElement(ContainSubstring("/secret")))
	})

	It("reports to Datadog, with a service for each direction", func() {
		server := startCollector()
		m.apply(api.MeshTraceType, "all", `default: {backends: [{type: Datadog, datadog: {url: "http://`+testbed.Loopback(server.port)+`", splitService: true}}]}`)
		Expect(call(m.toBackend, "GET /").Header).To(HaveKey("X-Datadog-Trace-Id"))
		Eventually(func() string { return strings.Join(server.at("/v0.4/traces"), "") }).Should(
			And(ContainSubstring("web_OUTBOUND_backend"), ContainSubstring("backend_INBOUND")))
	})

	It("reports to OpenTelemetry over gRPC and HTTP", func() {
		server := startCollector()
		m.apply(api.MeshOpenTelemetryBackendType, "main", fmt.Sprintf("protocol: http, endpoint: {port: %d}", server.port))
		m.write(api.MeshTraceType, "all", `default: {backends: [{type: OpenTelemetry, openTelemetry: {endpoint: "`+testbed.Loopback(server.port)+`"}}]}`)
		m.apply(api.MeshTraceType, "web", on("web")+
			`default: {backends: [{type: OpenTelemetry, openTelemetry: {backendRef: {kind: MeshOpenTelemetryBackend, labels: {kuma.io/display-name: main}}}}]}`)
		parent := call(m.toBackend, "GET /").Header.Get("Traceparent")
		for service, path := range map[string]string{"web": "/v1/traces", "backend": "/opentelemetry.proto.collector.trace.v1.TraceService/Export"} {
			Eventually(server.at).WithArguments(path).ShouldNot(BeEmpty())
			spans := mergedAt(server, path, &tracev1.TracesData{}).GetResourceSpans()[0]
			Expect(textsOf(spans.GetResource().GetAttributes())).To(HaveKeyWithValue("service.name", service))
			Expect(parent).To(ContainSubstring("-%x-", spans.GetScopeSpans()[0].GetSpans()[0].GetTraceId()))
		}
	})
}
