package policies_test

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

func perHour(n int) string { return fmt.Sprintf("{num: %d, interval: 1h}", n) }

func abort(status int) string {
	return fmt.Sprintf("{abort: {httpStatus: %d, percentage: 100}}", status)
}

var _ = Describe("an inbound without mTLS", Ordered, ContinueOnFailure, func() {
	var s *site
	BeforeAll(func() { s = startSite(plaintextMesh) })
	faulty := func(service, protocol string, application int, faults string) int {
		return s.web.serves(service, protocol, application, on(api.MeshFaultInjectionType, service, "rules: [{default: {http: ["+faults+"]}}]"))
	}

	DescribeTable("answers requests over a MeshRateLimit itself", func(protocol, list string) {
		port := s.web.serves(protocol, protocol, startApplication("a").port, on(api.MeshRateLimitType, protocol,
			list+"default: {local: {http: {requestRate: "+perHour(3)+", onRateLimit: {status: 423, headers: {set: [{name: x-limited, value: 'yes'}]}}}}}}]"))
		Expect(tally(8, statusOf(port))).To(Equal(map[int]int{200: 3, 423: 5}))
		Expect(call(port, "GET /").Response.Get("x-limited")).To(Equal("yes"))
	}, Entry("by rules", "http", "rules: [{"), Entry("by from", "http2", "from: [{targetRef: {kind: Mesh}, "))

	It("limits gRPC calls, and takes more after the interval", func() {
		port := s.web.serves("rpc", "grpc", startGRPCApplication("a").port, on(api.MeshRateLimitType, "rpc", "rules: [{default: {local: {http: {requestRate: {num: 1, interval: 1s}}}}}]"))
		answer := func() string { return callGRPC(port) }
		Eventually(answer).Should(Equal("Unavailable"))
		Eventually(answer).Should(Equal("a"))
	})

	It("counts on through an edit of another inbound, and afresh after one of its own routes", func() {
		port := s.web.serves("counted", "http", startApplication("a").port, on(api.MeshRateLimitType, "counted", "rules: [{default: {local: {http: {requestRate: "+perHour(1)+"}}}}]"))
		Expect(tally(2, statusOf(port))).To(only(200, 429))
		faulty("beside", "http", startApplication("a").port, abort(500))
		Expect(statusOf(port)()).To(Equal(429))
		s.apply(on(api.MeshTimeoutType, "counted", "rules: [{default: {http: {requestTimeout: 1m}}}]"))
		Eventually(statusOf(port)).Should(Equal(200))
	})

	It("closes connections over a limit, and none that was open before it", func() {
		port := s.web.serves("db", "tcp", testbed.StartTCPBackend("a"))
		open, err := testbed.Connect(port)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(open.Close)
		Expect(open.Ask()).To(Equal("a"))

		s.apply(on(api.MeshRateLimitType, "db", "rules: [{default: {local: {tcp: {connectionRate: "+perHour(2)+"}}}}]"))
		Eventually(func() map[string]int { return tally(5, tcpBackendOf(port)) }).Should(only(""))
		s.apply(on(api.MeshRateLimitType, "db", "rules: [{default: {local: {tcp: {disabled: true, connectionRate: "+perHour(2)+"}}}}]"))
		Eventually(func() map[string]int { return tally(5, tcpBackendOf(port)) }).Should(only("a"))
		Expect(open.Ask()).To(Equal("a"))
	})

	It("limits the connections of an HTTP inbound too", func() {
		port := s.web.serves("opened", "http", startApplication("a").port, on(api.MeshRateLimitType, "opened", "rules: [{default: {local: {tcp: {connectionRate: "+perHour(1)+"}}}}]"))
		Expect(statusOf(port)()).To(Equal(200))
		Expect(testbed.Call(port, "GET /")).Error().To(HaveOccurred())
	})

	It("aborts the share of requests that each item of a MeshFaultInjection names", func() {
		port := faulty("aborted", "http", startApplication("a").port,
			`{abort: {httpStatus: 500, percentage: "50.5"}}, {abort: {httpStatus: 501, percentage: 0}}, {abort: {httpStatus: 502, percentage: 50}}, `+abort(503))
		counts := tally(200, statusOf(port))
		Expect(counts).To(only(500, 502, 503))
		Expect(counts[500]).To(BeNumerically("~", 100, 40))
		s.delete(api.MeshFaultInjectionType, "aborted")
		Eventually(func() map[int]int { return tally(10, statusOf(port)) }).Should(only(200))
	})

	It("aborts gRPC calls", func() {
		Expect(callGRPC(faulty("denied", "grpc", startGRPCApplication("a").port, abort(http.StatusForbidden)))).To(Equal("PermissionDenied"))
	})

	DescribeTable("holds a request up", func(service, fault, statistic string) {
		port := faulty(service, "http2", startApplication("a").port, fault)
		began := time.Now()
		Expect(call(port, "GET /", "x-padding: "+strings.Repeat("x", 8<<10)).Backend).To(Equal("a"))
		Expect(time.Since(began)).To(BeNumerically(">", 400*time.Millisecond))
		Expect(s.web.Stat(`^http\.inbound_` + service + `_\d+\.fault\.` + statistic)).To(Equal(1.0))
	},
		Entry("by a delay", "delayed", "{delay: {value: 500ms, percentage: 100}}", "delays_injected"),
		Entry("by its bandwidth", "slow", "{responseBandwidth: {limit: 10kbps, percentage: 100}}", "response_rl_injected"),
	)

	It("applies no rule that names a client, and says so", func() {
		port := s.web.serves("named", "http", startApplication("a").port,
			on(api.MeshFaultInjectionType, "named", "from: [{targetRef: {kind: MeshService, name: web}, default: {http: ["+abort(500)+"]}}]"))
		Expect(statusOf(port)()).To(Equal(200))
		Expect(s.Proxy("web")().Problems).To(ConsistOf(ContainSubstring("meshfaultinjection/named names clients")))
	})

	It("has drained nothing for any of that", func() {
		Expect(s.web.Stat("^listener_manager.listener_(modified|in_place_updated)")).To(BeZero())
	})
})
