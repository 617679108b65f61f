package policies_test

import (
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("MeshCircuitBreaker", Ordered, ContinueOnFailure, func() {
	var s *site
	BeforeAll(func() { s = startSite(plaintextMesh) })
	broken := func(service, protocol, settings string, ports ...int) int {
		return s.web.calls(service, instances(service, protocol, ports...), to(api.MeshCircuitBreakerType, service, settings))
	}
	overloaded := And(HaveField("Status", http.StatusServiceUnavailable), HaveField("Response", HaveKey("X-Envoy-Overloaded")))

	It("refuses a request beyond maxRequests", func() {
		a := startApplication("a")
		port := broken("requests", "http2", "connectionLimits: {maxRequests: 1}", a.port)
		hang(port)
		Eventually(a.held.Load).Should(BeEquivalentTo(1))
		Expect(call(port, "GET /")).To(overloaded)
	})

	It("queues requests beyond maxConnections, up to maxPendingRequests", func() {
		a := startApplication("a")
		port := broken("pending", "http", "connectionLimits: {maxConnections: 1, maxPendingRequests: 1}", a.port)
		// Each worker may open one connection whatever the limit.
		for sent := 1.0; a.held.Load() == 0 || s.web.clusterStat("pending", "upstream_cx_overflow")() == 0 || s.web.clusterStat("pending", "upstream_rq_pending_active")() == 0; sent++ {
			Expect(sent).To(BeNumerically("<=", 3))
			hang(port)
			Eventually(func() float64 {
				return float64(a.held.Load()) + s.web.clusterStat("pending", "upstream_rq_pending_active")()
			}).Should(Equal(sent))
		}
		Expect(call(port, "GET /")).To(overloaded)
	})

	It("retries no more requests at once than maxRetries", func() {
		a := startApplication("a")
		port := s.web.calls("retries", instances("retries", "http", a.port),
			to(api.MeshCircuitBreakerType, "retries", "connectionLimits: {maxRetries: 1}"), to(api.MeshRetryType, "retries", "http: {numRetries: 1}"))
		Expect(statusOf(port, "x-script: 502")()).To(Equal(200))
		Eventually(s.web.clusterStat("retries", `circuit_breakers\.default\.rq_retry_open`)).Should(BeZero())
		hang(port, "502")
		Eventually(a.held.Load).Should(BeEquivalentTo(1))
		Expect(statusOf(port, "x-script: 502")()).To(Equal(502))
	})

	It("closes a TCP connection beyond maxConnections", func() {
		port := broken("connections", "tcp", "connectionLimits: {maxConnections: 1}", testbed.StartTCPBackend("a"))
		open, err := testbed.Connect(port)
		Expect(err).NotTo(HaveOccurred())
		Expect(open.Ask()).To(Equal("a"))
		Expect(tcpBackendOf(port)()).To(BeEmpty())
		Expect(open.Close()).To(Succeed())
		Eventually(tcpBackendOf(port)).Should(Equal("a"))
	})

	It("holds an inbound to its rules", func() {
		a := startApplication("a")
		port := s.web.serves("own", "http2", a.port, on(api.MeshCircuitBreakerType, "own", "rules: [{default: {connectionLimits: {maxRequests: 1}}}]"))
		hang(port)
		Eventually(a.held.Load).Should(BeEquivalentTo(1))
		Expect(call(port, "GET /")).To(overloaded)
	})

	DescribeTable("ejects an endpoint that fails", func(service, detector string, status int) {
		bad := startApplication("bad")
		bad.status.Store(int32(status))
		port := broken(service, "http", "outlierDetection: {interval: 300ms, baseEjectionTime: 1h, detectors: {"+detector+"}}", bad.port, startApplication("good").port)
		Eventually(func() map[int]int { return tally(10, statusOf(port)) }).Should(only(200))
		Expect(s.web.clusterStat(service, "outlier_detection.ejections_enforced_"+strings.ReplaceAll(service, "-", "_"))()).To(Equal(1.0))
	},
		Entry("by totalFailures", "consecutive-5xx", "totalFailures: {consecutive: 2}", 500),
		Entry("by gatewayFailures", "consecutive-gateway-failure", "gatewayFailures: {consecutive: 2}", 502),
		Entry("by successRate", "success-rate", `successRate: {minimumHosts: 2, requestVolume: 1, standardDeviationFactor: "0.5"}`, 500),
		Entry("by failurePercentage", "failure-percentage", "failurePercentage: {minimumHosts: 2, requestVolume: 1, threshold: 50}", 500),
	)

	DescribeTable("ejects none", func(service, settings string) {
		bad := startApplication("bad")
		bad.status.Store(http.StatusInternalServerError)
		port := broken(service, "http", "outlierDetection: {"+settings+"}", bad.port, startApplication("good").port)
		Expect(tally(40, statusOf(port))[500]).To(BeNumerically("~", 20, 2))
	},
		Entry("by a detector that is not set", "unset", "detectors: {gatewayFailures: {consecutive: 1}}"),
		Entry("when it is disabled", "disabled", "disabled: true, detectors: {totalFailures: {consecutive: 1}}"),
		Entry("in a panic", "panic", "healthyPanicThreshold: 90, detectors: {totalFailures: {consecutive: 1}}"),
	)

	It("takes an endpoint back after baseEjectionTime", func() {
		flaky := startApplication("flaky")
		flaky.status.Store(http.StatusInternalServerError)
		port := broken("back", "http", "outlierDetection: {interval: 50ms, baseEjectionTime: 100ms, detectors: {totalFailures: {consecutive: 1}}}", flaky.port, startApplication("good").port)
		Eventually(statusOf(port)).Should(Equal(500))
		Eventually(s.web.clusterStat("back", "outlier_detection.ejections_enforced_total")).Should(Equal(1.0))
		flaky.status.Store(0)
		Eventually(backendOf(port, "GET /")).Should(Equal("flaky"))
	})
})

var _ = It("a dead endpoint leaves by outlier detection and by health checks, with the zone stopped", func() {
	s := startSite(plaintextMesh)
	ports, doomed := map[string]int{}, []*application{}
	for service, policy := range map[string]func(string) string{
		"ejected": func(service string) string {
			return to(api.MeshCircuitBreakerType, service, "outlierDetection: {baseEjectionTime: 1h, splitExternalAndLocalErrors: true, detectors: {localOriginFailures: {consecutive: 2}}}")
		},
		"probed": func(service string) string { return probed(service, "tcp: {}, http: {path: /healthz}") },
	} {
		for _, protocol := range []string{"http", "tcp"} {
			name, dying := fmt.Sprint(service, "-", protocol), startApplication("dying")
			ports[name] = s.web.calls(name, instances(name, protocol, dying.port, startApplication("alive").port), policy(name))
			Expect(tally(10, backendOf(ports[name], "GET /"))).To(only("dying", "alive"))
			doomed = append(doomed, dying)
		}
	}
	s.Kill()
	for _, a := range doomed {
		a.stop()
	}
	for name, port := range ports {
		answer := func() string {
			answer, _ := testbed.Call(port, "GET /") // a TCP listener closes the connection
			return answer.Backend
		}
		Eventually(func() map[string]int { return tally(20, answer) }).Should(only("alive"), name)
	}
})
