package observe_test

import (
	"fmt"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	logsv1 "go.opentelemetry.io/proto/otlp/logs/v1"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

func toMesh(backends string) string {
	return "to: [{targetRef: {kind: Mesh}, default: {backends: [" + backends + "]}}]"
}

func logSpecs(m *mesh) {
	It("writes Kuma's formats and variables to files, and keeps what is no variable as text", func() {
		usual, own, structured := newLogFile(), newLogFile(), newLogFile()
		m.apply(api.MeshAccessLogType, "out", on("web")+toMesh(fmt.Sprintf(`{type: File, file: {path: %s}}, %s,
			{type: File, file: {path: %s, format: {type: Json, omitEmptyValues: true, json: [
				{key: code, value: "%%RESPONSE_CODE%%"}, {key: to, value: "%%KUMA_DESTINATION_SERVICE%%"}, {key: none, value: "%%REQ(none)%%"}]}}}`,
			usual, own.backend("%KUMA_ZONE% %KUMA_WORKLOAD% %KUMA_TRAFFIC_DIRECTION% %KUMA_SOURCE_ADDRESS% %RESPONSE_COD% 100% sure"), structured)))
		call(m.toBackend, "GET /cart")
		call(m.toDB, "GET /")
		Eventually(usual.lines).Should(ConsistOf(
			MatchRegexp(`^\[.+\] shop "GET /cart HTTP/1.1" 200 - .* "web" "backend" "127.0.0.1" "127.0.0.1:%d"$`, m.inbound),
			MatchRegexp(`^\[.+\] - shop 127.0.0.1\(web\)->127.0.0.1:\d+\(db\) took \d+ms, sent \d+ bytes`)))
		Eventually(own.lines).Should(ContainElement("east kri_wl_shop_east__site_ OUTBOUND 127.0.0.1:0 %RESPONSE_COD% 100% sure"))
		Eventually(structured.lines).Should(ContainElement(MatchJSON(`{"code": 200, "to": "backend"}`)))
	})

	It("lets a service and a route override the mesh, and logs an answer of the proxy's own", func() {
		all, route := newLogFile(), newLogFile()
		m.apply(api.MeshHTTPRouteType, "moved", `to: [{targetRef: {kind: MeshService, name: backend}, rules: [{matches: [{path: {type: Exact, value: /old}}],
			default: {filters: [{type: RequestRedirect, requestRedirect: {path: {type: ReplaceFullPath, replaceFullPath: /new}}}]}}]}]`)
		m.apply(api.MeshAccessLogType, "out", on("web")+`to: [{targetRef: {kind: MeshService, name: db}, default: {backends: []}},
			{targetRef: {kind: MeshHTTPRoute, name: moved}, default: {backends: [`+route.backend("%REQ(:PATH)% %RESPONSE_CODE%")+`]}},
			{targetRef: {kind: Mesh}, default: {backends: [`+all.backend("%KUMA_DESTINATION_SERVICE% %REQ(:PATH)%")+`]}}]`)
		call(m.toDB, "GET /")
		Expect(call(m.toBackend, "GET /old").Status).To(Equal(http.StatusFound))
		call(m.toBackend, "GET /other")
		Eventually(route.lines).Should(ConsistOf("/old 302"))
		Eventually(all.lines).Should(ConsistOf("backend /other"))
	})

	It("writes each inbound rule to its own backends, for the clients that it names", func() {
		all, web, others := newLogFile(), newLogFile(), newLogFile()
		m.apply(api.MeshAccessLogType, "everyone", `from: [{targetRef: {kind: Mesh}, default: {backends: [`+all.backend("%KUMA_TRAFFIC_DIRECTION% %REQ(:PATH)%")+`]}}]`)
		m.apply(api.MeshAccessLogType, "some", on("backend")+`rules: [
			{matches: [{spiffeID: {type: Exact, value: "spiffe://shop/web"}}], default: {backends: [`+web.backend("%REQ(:PATH)%")+`]}},
			{matches: [{spiffeID: {type: Prefix, value: "spiffe://shop/batch"}}], default: {backends: [`+others.backend("%REQ(:PATH)%")+`]}}]`)
		call(m.inbound, "GET /plaintext")
		call(m.toBackend, "GET /from-web")
		Eventually(all.lines).Should(ContainElements("INBOUND /plaintext", "INBOUND /from-web"))
		Eventually(web.lines).Should(ConsistOf("/from-web"))
		Expect(others.lines()).To(BeEmpty())
	})

	It("sends lines to a TCP server", func() {
		server := startLineCollector()
		m.apply(api.MeshAccessLogType, "out", on("web")+toMesh(fmt.Sprintf(`
			{type: Tcp, tcp: {address: "%[1]s", format: {type: Plain, plain: "%%REQ(:PATH)%% [%%REQ(none)%%] 5%%%%"}}},
			{type: Tcp, tcp: {address: "%[1]s", format: {type: Plain, plain: "terse [%%REQ(none)%%] - %%RESPONSE_CODE%%", omitEmptyValues: true}}},
			{type: Tcp, tcp: {address: "%[1]s", format: {type: Json, omitEmptyValues: true, json: [
				{key: said, value: "%%REQ(x-said)%%"}, {key: none, value: "%%REQ(none)%%"}]}}}`, testbed.Loopback(server.port))))
		const requests = 300 // more than one batch
		for range requests {
			call(m.toBackend, "GET /cart", `x-said: "a\b"`)
		}
		Eventually(server.lines).Should(HaveLen(3 * requests))
		Expect(server.lines()).To(And(HaveEach(Or(Equal("/cart [-] 5%"), Equal("terse [] - 200"), MatchJSON(`{"said": "\"a\\b\""}`))),
			ContainElements("/cart [-] 5%", "terse [] - 200", HavePrefix("{"))))
	})

	It("sends records to OpenTelemetry over gRPC, and over HTTP once the named backend exists", func() {
		server := startCollector()
		m.apply(api.MeshAccessLogType, "out", on("web")+toMesh(`
			{type: OpenTelemetry, openTelemetry: {endpoint: "`+testbed.Loopback(server.port)+`", attributes: [{key: code, value: "%RESPONSE_CODE%"}],
				body: {kvlistValue: {values: [{key: mesh, value: {stringValue: "%KUMA_MESH%"}}, {key: version, value: {intValue: 2}}]}}}},
			{type: OpenTelemetry, openTelemetry: {body: "%REQ(:PATH)%", backendRef: {kind: MeshOpenTelemetryBackend, labels: {kuma.io/display-name: main}}}}`))
		Expect(m.zone.Proxy("web")().Problems).To(ContainElement(ContainSubstring("no MeshOpenTelemetryBackend has the labels")))
		m.apply(api.MeshOpenTelemetryBackendType, "main", fmt.Sprintf("protocol: http, endpoint: {address: 127.0.0.1, port: %d, path: /otlp}", server.port))
		call(m.toBackend, "GET /cart")
		firstAt := func(path string) (*logsv1.ResourceLogs, *logsv1.LogRecord) {
			Eventually(server.at).WithArguments(path).ShouldNot(BeEmpty())
			logs := mergedAt(server, path, &logsv1.LogsData{}).GetResourceLogs()[0]
			return logs, logs.GetScopeLogs()[0].GetLogRecords()[0]
		}
		logs, record := firstAt("/opentelemetry.proto.collector.logs.v1.LogsService/Export")
		Expect(textsOf(logs.GetResource().GetAttributes())).To(HaveKeyWithValue("kuma.zone", "east"))
		Expect(textsOf(record.GetAttributes(), record.GetBody().GetKvlistValue().GetValues())).To(Equal(map[string]string{"code": "200", "mesh": "shop", "version": "2"}))
		_, record = firstAt("/otlp/v1/logs")
		Expect(record.GetBody().GetStringValue()).To(Equal("/cart"))
	})

	It("starts to log a TCP listener without a drain", func() {
		file, useKept, edits := newLogFile(), keptConnection(m.toDB), m.listenerEdits()
		m.apply(api.MeshAccessLogType, "out", `to: [{targetRef: {kind: MeshService, name: db}, default: {backends: [`+file.backend("closed")+`]}}]`)
		Eventually(func() []string { call(m.toDB, "GET /"); return file.lines() }).Should(ContainElement("closed"))
		useKept()
		Expect(m.listenerEdits()).To(Equal(edits))
	})

	It("keeps serving when Envoy cannot open the file", func() {
		m.write(api.MeshAccessLogType, "out", on("web")+toMesh((newLogFile()+"/no/such/folder").backend("lost")))
		Eventually(m.zone.Proxy("web")).Should(HaveField("State", rest.Rejected))
		Eventually(func() error { return InterceptGomegaFailure(func() { keptConnection(m.toBackend)() }) }).Should(Succeed())
		Expect(call(m.toDB, "GET /").Status).To(Equal(http.StatusOK))
	})

	It("fails no request while HTTP listeners drain for it", func() {
		load, file := testbed.StartLoad(m.toBackend), newLogFile()
		load.AwaitAnswers("backend", 10)
		for _, word := range []string{"one", "two", "three"} {
			m.apply(api.MeshAccessLogType, "in", `rules: [{default: {backends: [`+file.backend("in "+word)+`]}}]`)
			m.apply(api.MeshAccessLogType, "out", toMesh(file.backend("out "+word)))
			load.AwaitAnswers("backend", 10)
		}
		Expect(load.Stop()).To(Succeed())
		Eventually(file.lines).Should(ContainElements("in one", "out three"))
	})
}
