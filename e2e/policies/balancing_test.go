package policies_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("MeshLoadBalancingStrategy", Ordered, ContinueOnFailure, func() {
	var s *site
	BeforeAll(func() { s = startSite(plaintextMesh) })
	balanced := func(service, settings string, more ...string) int {
		return s.web.calls(service, append(more, to(api.MeshLoadBalancingStrategyType, service, settings),
			instances(service, "http", startApplication("a").port, startApplication("b").port, startApplication("c").port))...)
	}
	// longestRun is the most calls in a row that one backend answered.
	longestRun := func(port int) (longest int) {
		last, run := "", 0
		for range 200 {
			if backend := backendOf(port, "GET /")(); backend == last {
				run++
			} else {
				last, run = backend, 1
			}
			longest = max(longest, run)
		}
		return longest
	}

	It("goes round in turn, or picks at random", func() {
		Expect(longestRun(balanced("turns", "loadBalancer: {type: RoundRobin}"))).To(BeNumerically("<=", 2), "each worker has its own turn")
		Expect(longestRun(balanced("random", "loadBalancer: {type: Random}"))).To(BeNumerically(">", 2))
	})

	It("avoids a busy endpoint with LeastRequest", func() {
		a, b := startApplication("a"), startApplication("b")
		port := s.web.calls("least", instances("least", "http", a.port, b.port),
			to(api.MeshLoadBalancingStrategyType, "least", "loadBalancer: {type: LeastRequest, leastRequest: {choiceCount: 40}}"))
		hang(port)
		Eventually(func() int32 { return a.held.Load() + b.held.Load() }).Should(BeEquivalentTo(1))
		idle := map[bool]string{true: "a", false: "b"}[a.held.Load() == 0]
		// A request counts as active for a moment after its answer.
		Expect(tally(40, backendOf(port, "GET /"))[idle]).To(BeNumerically(">=", 34))
	})

	DescribeTable("keeps each key on one endpoint", func(service, settings, target, header string) {
		port := balanced(service, settings)
		used := map[string]int{}
		for key := range 12 {
			answers := tally(5, backendOf(port, fmt.Sprintf(target, key), fmt.Sprintf(header, key)))
			Expect(answers).To(HaveLen(1))
			maps.Copy(used, answers)
		}
		Expect(slices.Collect(maps.Keys(used))).To(And(Not(HaveLen(1)), Not(ContainElement(""))))
	},
		Entry("by a header, on a ring", "header", "loadBalancer: {type: RingHash}, hashPolicies: [{type: Header, header: {name: x-user}}]", "GET /%d", "x-user: %d"),
		Entry("by a query parameter, in a table", "query",
			"loadBalancer: {type: Maglev, maglev: {tableSize: 1000, hashPolicies: [{type: QueryParameter, queryParameter: {name: user}}]}}", "GET /?user=%d", "x-unused: %d"),
		Entry("by a cookie", "cookie",
			"loadBalancer: {type: RingHash, ringHash: {hashFunction: MurmurHash2, hashPolicies: [{type: Cookie, cookie: {name: user}}]}}", "GET /%d", "cookie: user=%d"),
	)

	It("sets a cookie that has a ttl, and stops at a terminal input", func() {
		port := balanced("session", "loadBalancer: {type: Maglev}, hashPolicies: [{type: Cookie, cookie: {name: session, ttl: 1h, path: /}, terminal: true}, {type: Header, header: {name: x-user}}]")
		first := call(port, "GET /")
		cookie, err := http.ParseSetCookie(first.Response.Get("set-cookie"))
		Expect(err).NotTo(HaveOccurred())
		Expect(cookie).To(And(HaveField("MaxAge", 3600), HaveField("Path", "/")))
		for user := range 12 {
			Expect(call(port, "GET /", "cookie: session="+cookie.Value, fmt.Sprint("x-user: ", user)).Backend).To(Equal(first.Backend))
		}
	})

	It("hashes on one route alone", func() {
		port := balanced("routed", "loadBalancer: {type: RingHash}", onRoute(api.MeshLoadBalancingStrategyType, "routed", "hashPolicies: [{type: SourceIP, connection: {sourceIP: true}}]"))
		Expect(tally(20, backendOf(port, "GET /route"))).To(HaveLen(1))
		Expect(tally(20, backendOf(port, "GET /other"))).NotTo(HaveLen(1))
	})

	It("hashes TCP connections by their source", func() {
		port := s.web.calls("db", instances("db", "tcp", testbed.StartTCPBackend("a"), testbed.StartTCPBackend("b")),
			to(api.MeshLoadBalancingStrategyType, "db", "loadBalancer: {type: Maglev}, hashPolicies: [{type: Connection, connection: {sourceIP: true}}]"))
		Expect(tally(20, tcpBackendOf(port))).To(Or(only("a"), only("b")))
	})

	It("reports hashPolicies that nothing uses", func() {
		balanced("unused", "hashPolicies: [{type: Header, header: {name: x-user}}]")
		Expect(s.Proxy("web")().Problems).To(ConsistOf(ContainSubstring("meshloadbalancingstrategy/unused: hashPolicies have no effect")))
	})
})
