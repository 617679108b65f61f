package policies_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// probed is a MeshHealthCheck that decides quickly.
func probed(service, settings string) string {
	return to(api.MeshHealthCheckType, service, "interval: 100ms, noTrafficInterval: 100ms, unhealthyThreshold: 1, "+settings)
}

var _ = Describe("MeshHealthCheck", Ordered, ContinueOnFailure, func() {
	var s *site
	BeforeAll(func() { s = startSite(plaintextMesh) })
	backends := func(port int) func() map[string]int {
		return func() map[string]int { return tally(10, backendOf(port, "GET /")) }
	}

	DescribeTable("takes an endpoint out and back in by its answer to an HTTP probe", func(protocol, version string) {
		a, b, log := startApplication("a"), startApplication("b"), filepath.Join(GinkgoT().TempDir(), "events")
		b.healthStatus.Store(http.StatusAccepted)
		port := s.web.calls(protocol, instances(protocol, protocol, a.port, b.port), probed(protocol, "eventLogPath: "+log+
			", http: {path: /healthz, expectedStatuses: [200, 202], requestHeadersToAdd: {set: [{name: x-probe, value: 100%}]}}"))
		Expect(backends(port)()).To(only("a", "b"))
		Expect(*a.lastProbe.Load()).To(And(HaveField("Proto", version), HaveField("Host", protocol), HaveField("Header", HaveKeyWithValue("X-Probe", []string{"100%"}))))

		a.healthStatus.Store(http.StatusNoContent)
		Eventually(backends(port)).Should(only("b"))
		a.healthStatus.Store(0)
		Eventually(backends(port)).Should(only("a", "b"))
		Eventually(func() ([]byte, error) {
			Expect(http.Post(s.web.Admin+"/reopen_logs", "", nil)).To(HaveHTTPStatus(http.StatusOK))
			return os.ReadFile(log)
		}).Should(ContainSubstring("eject_unhealthy_event"))
	}, Entry(nil, "http", "HTTP/1.1"), Entry(nil, "http2", "HTTP/2.0"))

	It("asks gRPC's health service", func() {
		a, b := startGRPCApplication("a"), startGRPCApplication("b")
		a.SetServingStatus("orders", healthv1.HealthCheckResponse_NOT_SERVING)
		b.SetServingStatus("orders", healthv1.HealthCheckResponse_SERVING)
		port := s.web.calls("rpc", instances("rpc", "grpc", a.port, b.port), probed("rpc", "grpc: {serviceName: orders}, http: {}"))
		answer := func() string { return callGRPC(port) }
		Expect(tally(10, answer)).To(only("b"))
		a.SetServingStatus("orders", healthv1.HealthCheckResponse_SERVING)
		Eventually(answer).Should(Equal("a"))
	})

	It("sends a TCP payload and expects another", func() {
		port := s.web.calls("db", instances("db", "tcp", testbed.StartTCPBackend("primary"), testbed.StartTCPBackend("replica")),
			probed("db", `timeout: 500ms, tcp: {send: "who\n", receive: [primary]}`))
		Eventually(func() map[string]int { return tally(10, tcpBackendOf(port)) }).Should(only("primary"))
	})

	It("falls back to TCP where the HTTP probe is disabled, and says so where it is missing", func() {
		port := s.web.calls("fallback", instances("fallback", "http", bed.Port(), startApplication("a").port), probed("fallback", "tcp: {}, http: {disabled: true}"))
		Expect(backends(port)()).To(only("a"))
		s.apply(probed("fallback", "tcp: {}"))
		Eventually(backends(port)).Should(only("a", ""))
		Expect(s.Proxy("web")().Problems).To(ConsistOf(ContainSubstring("its protocol needs the setting http")))
	})

	It("uses unhealthy endpoints in a panic, unless it is to fail", func() {
		sick := startApplication("sick")
		sick.healthStatus.Store(http.StatusInternalServerError)
		port := s.web.calls("panic", instances("panic", "http", sick.port), probed("panic", "http: {path: /healthz}"))
		Expect(backends(port)()).To(only("sick"))
		s.apply(probed("panic", "failTrafficOnPanic: true, http: {path: /healthz}"))
		Eventually(statusOf(port)).Should(Equal(http.StatusServiceUnavailable))
	})
})

var _ = DescribeTable("a MeshHealthCheck fails no request when it is added, edited or deleted, or all endpoints change under it", func(mesh string) {
	s := startSite(mesh, allowAll)
	protocols := []string{"http", "http2", "grpc", "tcp"}
	startServer := func(name string) *sidecar {
		server, web := s.startSidecar(name, "team: back"), startApplication(name).port
		for i, application := range []int{web, web, startGRPCApplication(name).port, testbed.StartTCPBackend(name)} {
			// It listens from the start, and is an endpoint once it is ready.
			server.inbounds = append(server.inbounds, fmt.Sprintf("{state: NotReady, port: %d, servicePort: %d, tags: {kuma.io/service: %s, kuma.io/protocol: %[3]s}}", bed.Port(), application, protocols[i]))
		}
		s.apply(server.document())
		return server
	}
	ready := func(server *sidecar) string { return strings.ReplaceAll(server.document(), "NotReady", "Ready") }
	check := func(settings string) string {
		return "{type: MeshHealthCheck, mesh: shop, name: all, spec: {to: [{targetRef: {kind: Mesh}, default: {tcp: {}, grpc: {}, http: {path: /healthz}, " + settings + "}}]}}"
	}
	blue, green := startServer("blue"), startServer("green")
	s.apply(ready(blue))
	loads := []*testbed.Load{
		testbed.StartHTTPLoad(s.web.calls("http"), false), testbed.StartHTTPLoad(s.web.calls("http2"), true),
		testbed.StartGRPCLoad(s.web.calls("grpc")), testbed.StartTCPLoad(s.web.calls("tcp")),
	}
	expectAnswers := func(backend string, documents ...string) {
		GinkgoHelper()
		s.apply(documents...)
		for _, load := range loads {
			load.AwaitAnswers(backend, 10)
		}
	}
	expectAnswers("blue", check("interval: 100ms"))
	for _, service := range protocols {
		Expect(s.web.clusterStat(service, "health_check.success")()).To(BeNumerically(">", 0), service)
	}
	expectAnswers("green", ready(green), blue.document())
	// The jitter keeps new endpoints unchecked for a while.
	expectAnswers("green", check("interval: 200ms, initialJitter: 500ms"))
	expectAnswers("blue", ready(blue), green.document())
	for _, service := range protocols {
		Expect(s.web.clusterStat(service, "membership_total")()).To(Equal(1.0), "an endpoint that was taken out is gone, though it answers")
	}
	s.delete(api.MeshHealthCheckType, "all")
	expectAnswers("blue", allowAll)
	for _, load := range loads {
		Expect(load.Stop()).To(Succeed())
	}
	Expect(s.web.Stat("health_check.failure|upstream_rq_retry|listener_modified")).To(BeZero())
},
	Entry("in plaintext", plaintextMesh),
	Entry("with mTLS", mtlsMesh),
)

var _ = It("a dead ingress leaves by a gRPC health check, with every control plane stopped", func() {
	global := bed.Global()
	global.Apply(mtlsMesh, allowAll, probed("rpc", "grpc: {}"))
	east, west := &site{ControlPlane: bed.JoinedZone(global, "east")}, &site{ControlPlane: bed.JoinedZone(global, "west")}
	west.startSidecar("server", "team: back").serves("rpc", "grpc", startGRPCApplication("a").port)
	var ingress *testbed.Envoy
	for _, name := range []string{"alive", "dying"} {
		west.Apply(fmt.Sprintf("{type: ZoneIngress, name: %s, networking: {address: 127.0.0.1, port: %d, advertisedAddress: 127.0.0.1, advertisedPort: %[2]d}}", name, bed.Port()))
		ingress = bed.Envoy(west.ControlPlane, name, "delta")
	}
	web := east.startSidecar("web", "team: front")
	port := web.calls("rpc")
	healthy := func() float64 { return web.Stat(`^cluster\.http2_.*rpc.*\.membership_healthy`) }
	Eventually(healthy).Should(Equal(2.0))
	Eventually(func() string { return callGRPC(port) }).Should(Equal("a"))

	for _, process := range []*testbed.Process{global.Process, east.Process, west.Process, ingress.Process} {
		process.Kill()
	}
	Eventually(healthy).Should(Equal(1.0))
	// The workers learn of it a moment after the statistic.
	Eventually(func() map[string]int { return tally(10, func() string { return callGRPC(port) }) }).Should(only("a"))
	Expect(web.Stat("outlier_detection.ejections_enforced_total")).To(BeZero())
})
