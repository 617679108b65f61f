package nodrop_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// edit is a policy whose spec has a "$" in it, and the values that go there in turn.
type edit struct {
	typ    api.Type
	spec   string
	values []string
}

func toAll(settings string) string {
	return "to: [{targetRef: {kind: Mesh}, default: {" + settings + "}}]"
}

func onInbounds(settings string) string {
	return "targetRef: {kind: Dataplane}, rules: [{default: {" + settings + "}}]"
}

// play writes the policy, edits it and deletes it, and lets requests through after each step.
func (w *world) play(e edit) {
	GinkgoHelper()
	By(string(e.typ))
	for _, value := range e.values {
		responses := w.zone.Metric("kds_xds_responses_total")
		w.apply(fmt.Sprintf("{type: %s, name: edit, spec: {%s}}", e.typ, strings.ReplaceAll(e.spec, "$", value)))
		Expect(w.zone.Metric("kds_xds_responses_total")).To(BeNumerically(">", responses), "%s with %s changed no proxy", e.typ, value)
		w.awaitAnswers("v1")
	}
	w.delete(w.global, e.typ, "edit")
	w.settle()
	w.awaitAnswers("v1")
}

func editsThatDrainNothing() []edit {
	return []edit{
		{api.MeshTimeoutType, toAll("connectionTimeout: $, idleTimeout: $, http: {requestTimeout: $}"), []string{"1m", "2m"}},
		{api.MeshTimeoutType, onInbounds("connectionTimeout: $, idleTimeout: $"), []string{"1m", "2m"}},
		{api.MeshHTTPRouteType, `to: [{targetRef: {kind: MeshService, name: api-http2}, rules: [{matches: [{path: {type: PathPrefix, value: /}}],
			default: {filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: edit, value: $}]}}]}}]}]`, []string{"a", "b"}},
		{api.MeshTCPRouteType, `to: [{targetRef: {kind: MeshService, name: api-tcp}, rules: [{default: {backendRefs: [{kind: MeshService, name: api-tcp},
			{kind: MeshServiceSubset, name: api-tcp, tags: {kuma.io/zone: east}, weight: $}]}}]}]`, []string{"1", "9"}},
		{api.MeshRetryType, toAll("tcp: {maxConnectAttempt: $}, http: {numRetries: $}, grpc: {numRetries: $}"), []string{"2", "3"}},
		{api.MeshCircuitBreakerType, toAll("connectionLimits: {maxRequests: $}, outlierDetection: {detectors: {totalFailures: {consecutive: $}}}"), []string{"500", "600"}},
		{api.MeshHealthCheckType, toAll("interval: $, tcp: {}, http: {path: /}, grpc: {}"), []string{"1s", "2s"}},
		{api.MeshLoadBalancingStrategyType, toAll("loadBalancer: {type: $}"), []string{"LeastRequest", "Random"}},
		{api.MeshTrafficPermissionType, "from: [{targetRef: {kind: MeshSubset, tags: {team: $}}, default: {action: Deny}}], targetRef: {kind: Dataplane}", []string{"a", "b"}},
		{api.MeshRateLimitType, onInbounds("local: {http: {requestRate: {num: $, interval: 1s}}, tcp: {connectionRate: {num: $, interval: 1s}}}"), []string{"50000", "60000"}},
		{api.MeshFaultInjectionType, onInbounds("http: [{delay: {value: $, percentage: 50}}]"), []string{"1ms", "2ms"}},
		{api.MeshTLSType, onInbounds("mode: $"), []string{"Permissive", "Strict"}},
		{api.MeshProxyPatchType, `default: {appendModifications: [{cluster: {operation: Patch, value: "connectTimeout: $"}},
			{networkFilter: {operation: Patch, match: {name: envoy.filters.network.tcp_proxy}, jsonPatches: [{op: replace, path: /idleTimeout, value: $}]}}]}`, []string{"70s", "80s"}},
	}
}

func editsThatDrainHTTP() []edit {
	log, collector := filepath.Join(GinkgoT().TempDir(), "access.log"), testbed.Loopback(testbed.StartBackend("collector").Port)
	backends := "backends: [{type: File, file: {path: " + log + "-$}}]"
	return []edit{
		{api.MeshAccessLogType, toAll(backends), []string{"a", "b"}},
		{api.MeshAccessLogType, onInbounds(backends), []string{"a", "b"}},
		{api.MeshTraceType, "default: {backends: [{type: Zipkin, zipkin: {url: 'http://" + collector + "/spans'}}], sampling: {overall: $}}", []string{"1", "2"}},
	}
}

var _ = Describe("an edit of each policy", func() {
	forEachTransport(func(transport string) {
		It("fails no request and touches no listener", func() {
			w := startWorld(transport, mesh("ca-1", ""))
			w.startLoads("v1")
			for _, e := range editsThatDrainNothing() {
				w.play(e)
				Expect(w.stat("^listener_manager.listener_(modified|in_place_updated)")).To(BeZero())
			}
			// This one has a listener of its own.
			w.play(edit{api.MeshMetricType, fmt.Sprintf("targetRef: {kind: MeshService, name: web}, default: {backends: [{type: Prometheus, prometheus: {port: %d, path: $}}]}",
				bed.Port()), []string{"/a", "/b"}})
			w.expectNoFailure("v1")
		})
	})

	Context("that drains HTTP listeners", func() {
		It("cuts no TCP connection", func() {
			w := startWorld("delta", mesh("ca-1", ""))
			w.loads = map[string]*testbed.Load{"tcp": testbed.StartTCPLoad(w.ports["tcp"])}
			for _, e := range editsThatDrainHTTP() {
				w.play(e)
			}
			Expect(w.stat("^listener_manager.listener_(modified|in_place_updated)")).To(BeNumerically(">", 0))
			w.expectNoFailure("v1")
		})

		// At its end a drain cuts idle connections, which a request may race with.
		It("fails no request while they drain, nor does one of TLS versions", func() {
			w := startWorld("delta", mesh("ca-1", ""))
			for name, envoy := range w.envoys {
				envoy.Kill()
				Eventually(w.zone.Proxy(name)).Should(HaveField("State", rest.Offline))
				envoy.Args[slices.Index(envoy.Args, "--drain-time-s")+1] = "600"
				envoy.Start()
				Eventually(w.zone.Proxy(name)).Should(HaveField("State", rest.Synced))
			}
			Eventually(func() (string, error) { return testbed.AskTCP(w.ports["tcp"]) }).Should(Equal("v1"))
			w.startLoads("v1")
			for _, e := range append(editsThatDrainHTTP(), edit{api.MeshTLSType, "rules: [{default: {tlsVersion: {$}}}]", []string{"max: TLS12", "min: TLS13, max: TLS13"}}) {
				w.play(e)
			}
			for protocol, load := range w.loads {
				Expect(load.Stop()).To(Succeed(), protocol)
			}
			Expect(w.stat("upstream_rq_retry|update_rejected")).To(BeZero())
		})
	})
})
