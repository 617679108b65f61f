package policies_test

import (
	"fmt"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc/codes"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("MeshRetry", Ordered, ContinueOnFailure, func() {
	var s *site
	var services int
	BeforeAll(func() { s = startSite(plaintextMesh) })
	// retried returns the port of a new service with these settings.
	retried := func(protocol, settings string, ports ...int) int {
		services++
		service := fmt.Sprint("service", services)
		return s.web.calls(service, instances(service, protocol, ports...), to(api.MeshRetryType, service, settings))
	}
	try := func(port int, script string, headers ...string) int {
		return call(port, "POST /", append(headers, "x-script: "+script)...).Status
	}

	It("retries nothing without a policy", func() {
		Expect(try(s.web.calls("once", instances("once", "http", startApplication("a").port)), "503")).To(Equal(503))
	})

	DescribeTable("retries a gateway error numRetries times", func(protocol string) {
		port := retried(protocol, "http: {numRetries: 2}", startApplication("a").port)
		Expect(try(port, "503 502")).To(Equal(200))
		Expect(try(port, "503 502 504")).To(Equal(504))
		Expect(try(port, "500")).To(Equal(500))
	}, Entry(nil, "http"), Entry(nil, "http2"))

	It("retries on the conditions, statuses and methods of retryOn", func() {
		port := retried("http", `http: {retryOn: [5xx, "429", HttpMethodPost]}`, startApplication("a").port)
		Expect(try(port, "500")).To(Equal(200))
		Expect(try(port, "429")).To(Equal(200))
		Expect(try(port, "409")).To(Equal(409))
		Expect(call(port, "PUT /", "x-script: 500").Status).To(Equal(500))
	})

	It("retries by the headers of request and response", func() {
		port := retried("http", "http: {retriableRequestHeaders: [{name: x-safe, value: 'yes'}], retriableResponseHeaders: [{type: Present, name: x-again}]}", startApplication("a").port)
		Expect(try(port, "400", "x-safe: yes", "x-script-header: x-again=1")).To(Equal(200))
		Expect(try(port, "400", "x-safe: yes")).To(Equal(400))
		Expect(try(port, "503")).To(Equal(503))
	})

	It("gives up a try after perTryTimeout", func() {
		Expect(try(retried("http", "http: {numRetries: 20, perTryTimeout: 300ms}", startApplication("a").port), "hang")).To(Equal(200))
	})

	It("waits for backOff, or for as long as the server asks", func() {
		port := s.web.calls("patient", instances("patient", "http", startApplication("a").port),
			to(api.MeshRetryType, "patient", "http: {backOff: {baseInterval: 10000h}, rateLimitedBackOff: {resetHeaders: [{name: retry-after, format: Seconds}]}}"),
			onRoute(api.MeshTimeoutType, "patient", "http: {requestTimeout: 500ms}"))
		began := time.Now()
		Expect(try(port, "503", "x-script-header: retry-after=1")).To(Equal(200))
		Expect(time.Since(began)).To(BeNumerically(">", 900*time.Millisecond))
		Expect(call(port, "GET /route", "x-script: 503").Status).To(Equal(http.StatusGatewayTimeout))
	})

	It("keeps a retry away from the endpoint that failed", func() {
		bad := startApplication("bad")
		bad.status.Store(http.StatusServiceUnavailable)
		port := s.web.calls("previous", instances("previous", "http", bad.port, startApplication("good").port),
			to(api.MeshRetryType, "previous", "http: {hostSelection: [{predicate: OmitPreviousHosts}], hostSelectionMaxAttempts: 40}"),
			to(api.MeshLoadBalancingStrategyType, "previous", "loadBalancer: {type: Random}"))
		Expect(tally(50, backendOf(port, "GET /"))).To(only("good"))
	})

	It("keeps a retry away from the endpoints with a tag, from the moment that it is told to", func() {
		bad := startApplication("v1")
		bad.status.Store(http.StatusServiceUnavailable)
		port := s.web.calls("tagged", instances("tagged", "http", bad.port, startApplication("v2").port),
			to(api.MeshLoadBalancingStrategyType, "tagged", "loadBalancer: {type: Random}"))
		s.apply(to(api.MeshRetryType, "tagged", "http: {hostSelection: [{predicate: OmitHostsWithTags, tags: {version: v1}}], hostSelectionMaxAttempts: 40}"))
		Eventually(func() map[string]int { return tally(80, backendOf(port, "GET /")) }).Should(only("v2"))
	})

	It("has other settings for one route", func() {
		port := s.web.calls("routed", instances("routed", "http", startApplication("a").port),
			to(api.MeshRetryType, "routed", "http: {numRetries: 1}"), onRoute(api.MeshRetryType, "routed", "http: {numRetries: 0}"))
		Expect(call(port, "GET /route", "x-script: 503").Status).To(Equal(503))
		Expect(call(port, "GET /other", "x-script: 503").Status).To(Equal(200))
	})

	It("retries gRPC by its codes", func() {
		port := retried("grpc", "grpc: {numRetries: 2}, http: {numRetries: 0}", startGRPCApplication("a").port)
		Expect(callGRPC(port, codes.Unavailable, codes.ResourceExhausted)).To(Equal("a"))
		Expect(callGRPC(port, codes.Unavailable, codes.Unavailable, codes.Unavailable)).To(Equal("Unavailable"))
		Expect(callGRPC(port, codes.Internal)).To(Equal("Internal"))

		port = retried("grpc", "grpc: {numRetries: 3, retryOn: [Internal, Canceled, DeadlineExceeded]}", startGRPCApplication("a").port)
		Expect(callGRPC(port, codes.Internal, codes.Canceled, codes.DeadlineExceeded)).To(Equal("a"))
		Expect(callGRPC(port, codes.Unavailable)).To(Equal("Unavailable"))
	})

	It("tries another endpoint when a TCP connection is refused", func() {
		Expect(tally(10, tcpBackendOf(retried("tcp", "tcp: {maxConnectAttempt: 1}", bed.Port(), testbed.StartTCPBackend("a"))))).To(only("a", ""))
		Expect(tally(10, tcpBackendOf(retried("tcp", "tcp: {maxConnectAttempt: 2}", bed.Port(), testbed.StartTCPBackend("a"))))).To(only("a"))
	})
})

var _ = It("a new mesh retries five times", func() {
	s := startSite("{type: Mesh, name: shop}")
	port := s.web.calls("api", instances("api", "http", startApplication("a").port))
	Expect(call(port, "GET /", "x-script: 503 503 503 503 503").Status).To(Equal(200))
	Expect(call(port, "GET /", "x-script: 503 503 503 503 503 503").Status).To(Equal(503))
	Expect(s.web.Page("/config_dump?resource=dynamic_active_clusters")).To(ContainSubstring(`"max_retries": 3`))
})
