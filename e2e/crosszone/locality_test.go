package crosszone_test

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

func strategy(locality string) string {
	return `{type: MeshLoadBalancingStrategy, mesh: a, name: near, spec: {to: [{targetRef: {kind: Mesh}, default: {localityAwareness: {` + locality + `}}}]}}`
}

func about(count int) OmegaMatcher { return BeNumerically("~", count, 4) }

var _ = Describe("a service in three zones", Ordered, func() {
	var (
		global             *testbed.ControlPlane
		east, west, north  zone
		local, westIngress *testbed.Envoy
		eastServers        string
		web                caller
	)

	BeforeAll(func() {
		global = bed.Global()
		global.Apply(mesh("a", mutualTLS), allowAll("a"), multiZoneService("a", "db"))
		east, west, north = join(global, "east"), join(global, "west"), join(global, "north")
		westIngress = west.ingress("west")
		port := bed.Port()
		north.run("north", strings.Replace(ingressAt("north", port, port), "advertisedAddress: 127.0.0.1", "advertisedAddress: localhost", 1))
		eastServers = server("a", "servers", instance("east", "db"), instance("here", "spread"), instance("same rack", "near", "rack: r1"), instance("other rack", "near", "rack: r2"))
		local = east.run("servers", eastServers)
		west.run("servers", server("a", "servers", instance("west", "db"),
			instance("there", "spread", "version: v1"), instance("there", "spread", "version: v2"), instance("there", "spread", "version: v3")))
		north.run("servers", server("a", "servers", instance("north", "db")))
		for _, z := range []zone{east, west, north} {
			z.Apply(strings.Replace(meshService("a", "db-80", "kuma.io/service: db"), "app: db-80", "app: db", 1))
		}
		web = east.call("a", "web", map[string]string{"db": multiZone("db"), "spread": byTag("spread"), "near": byTag("near"), "north": inZone("db-80", "north")}, "rack: r1")
	})

	It("is reached through an ingress that advertises a host name", func() {
		Eventually(web.answer("north")).Should(Equal("north"))
	})

	It("weighs each instance alike, and prefers the own zone once the mesh says so", func() {
		Eventually(web.tally("spread", 80)).Should(And(HaveKeyWithValue("here", about(20)), HaveKeyWithValue("there", about(60))))
		load := testbed.StartHTTPLoad(web.ports["spread"], true)
		global.Apply(mesh("a", mutualTLS, "routing: {localityAwareLoadBalancing: true}"))
		Eventually(web.tally("spread", 20)).Should(only("here"))
		web.finish(load)
	})

	It("keeps a multi-zone service in the own zone, unless locality is disabled", func() {
		Expect(web.tally("db", 20)()).To(only("east"))
		global.Apply(strategy("disabled: true"))
		Eventually(web.tally("db", 30)).Should(And(HaveKeyWithValue("east", about(10)), HaveKeyWithValue("west", about(10)), HaveKeyWithValue("north", about(10))))
	})

	It("prefers instances that share a tag with the caller", func() {
		global.Apply(strategy("localZone: {affinityTags: [{key: rack}]}"))
		Eventually(web.tally("near", 100)).Should(And(HaveKeyWithValue("same rack", about(90)), HaveKeyWithValue("other rack", about(10))))
	})

	It("fails over by the rules, with no failed request, and to no zone that they leave out", func() {
		global.Apply(strategy("crossZone: {failover: [{to: {type: Only, zones: [north]}}, {to: {type: Any}}]}"))
		east.Settle(global)
		load := testbed.StartHTTPLoad(web.ports["db"], false)
		load.AwaitAnswers("east", 10)
		east.Apply(strings.Replace(eastServers, "name: http,", "name: http, state: NotReady,", 1))
		Eventually(web.tally("db", 20)).Should(only("north"))
		global.Apply(strategy("crossZone: {failover: [{to: {type: AnyExcept, zones: [north]}}]}"))
		Eventually(web.tally("db", 20)).Should(only("west"))
		web.finish(load)

		global.Apply(strategy("crossZone: {failover: [{from: {zones: [west]}, to: {type: Any}}]}"))
		Eventually(web.tally("db", 5)).Should(only("503"))
		east.Apply(eastServers)
		Eventually(web.answer("db")).Should(Equal("east"))
	})

	It("spills over only below the threshold", func() {
		// The second instance refuses connections, so half of the zone is healthy.
		east.Apply(fmt.Sprintf(`{type: Dataplane, mesh: a, name: dead, networking: {address: 127.0.0.1, inbound: [{port: %d, name: http, tags: {kuma.io/service: db}}]}}`, bed.Port()))
		below := func(percentage int) string {
			return strategy(fmt.Sprintf("crossZone: {failover: [{to: {type: Only, zones: [west]}}], failoverThreshold: {percentage: %d}}", percentage))
		}
		global.Apply(below(100))
		Eventually(web.tally("db", 40)).Should(And(HaveLen(2), HaveKey("east"), HaveKey("west")))
		global.Apply(below(40))
		Eventually(web.tally("db", 40)).Should(only("east"))
		remove(east.ControlPlane, api.DataplaneType, "a", "dead")
	})

	It("moves from zone to zone as they die, with no control plane and no health policy", func() {
		global.Apply(strategy("crossZone: {failover: [{to: {type: Only, zones: [west]}}, {to: {type: Any}}]}"))
		east.Settle(global)
		Expect(web.tally("db", 10)()).To(only("east"))
		for _, process := range []*testbed.Process{global.Process, west.Process, east.Process} {
			process.Kill()
		}
		local.Kill()
		Eventually(web.tally("db", 20)).Should(only("west"), "a zone serves without its control plane")
		westIngress.Kill()
		Eventually(web.tally("db", 20)).Should(only("north"))
	})
})

var _ = Describe("two zones", func() {
	It("start and stop calling each other with mTLS, and replace an ingress, with no failed request and no cut connection", func() {
		global := bed.Global()
		global.Apply(mesh("a"), allowAll("a"))
		east, west := join(global, "east"), join(global, "west", "--cluster-linger", "2s")
		first := bed.Port()
		leaving := bed.Start("kdsctl", []string{"TMPDIR=" + GinkgoT().TempDir()},
			"--api", west.URL, "proxy", "run", "--drain-time", "20s", "-f", testbed.File("ingress.yaml", ingressAt("first", first, first)))
		Eventually(leaving.Log).Should(ContainSubstring("the proxy is ready"))
		east.run("servers", server("a", "servers", instance("east", "api")))
		inbounds := []string{instance("west", "api"),
			fmt.Sprintf(`{port: %d, servicePort: %d, tags: {kuma.io/service: rpc, kuma.io/protocol: grpc}}`, bed.Port(), testbed.StartGRPCBackend("rpc")),
			fmt.Sprintf(`{port: %d, servicePort: %d, tags: {kuma.io/service: db}}`, bed.Port(), testbed.StartTCPBackend("db"))}
		west.run("servers", server("a", "servers", inbounds...))
		web := east.call("a", "web", map[string]string{"api": byTag("api"), "rpc": byTag("rpc"), "db": byTag("db")})
		requests := testbed.StartHTTPLoad(web.ports["api"], false)
		Expect(web.tally("api", 10)()).To(only("east"))

		global.Apply(mesh("a", mutualTLS))
		requests.AwaitAnswers("west", 20)
		Eventually(func() (string, error) { return testbed.AskTCP(web.ports["db"]) }).Should(Equal("db"))
		Eventually(east.Proxy("web")).Should(And(isSynced(), HaveField("Problems", BeEmpty())))
		calls := testbed.StartGRPCLoad(web.ports["rpc"])

		By("stopping one ingress after another has started")
		second := west.ingress("second")
		Eventually(func() float64 { return second.Stat(`tcp.passage.downstream_cx_total`) }).ShouldNot(BeZero())
		Expect(leaving.Stop()).To(BeZero())
		calls.AwaitAnswers("rpc", 20)

		By("adding and removing other services for longer than the drain time")
		connections := testbed.StartTCPLoad(web.ports["db"])
		connections.AwaitAnswers("kept", 5)
		modified := second.Stat(`listener_manager.listener_in_place_updated`)
		west.Apply(server("a", "servers", append(inbounds, instance("more", "more"))...))
		Eventually(func() float64 { return second.Stat(`listener_manager.listener_in_place_updated`) }).Should(BeNumerically(">", modified))
		west.Apply(server("a", "servers", inbounds...))
		Eventually(func() string { return second.Page("/config_dump") }).ShouldNot(ContainSubstring("more{mesh=a}"))
		Eventually(func() float64 { return second.Stat(`listener_manager.total_filter_chains_draining`) }).Should(BeZero())
		connections.AwaitAnswers("kept", 5)
		web.finish(connections)
		web.finish(calls)

		global.Apply(mesh("a"))
		Eventually(east.Proxy("web")).Should(hasProblem("traffic between zones needs mTLS"))
		Eventually(web.tally("api", 20)).Should(only("east"))
		web.finish(requests)
	})
})
