package crosszone_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("a mesh that requires a zone egress", Ordered, func() {
	const required = "routing: {zoneEgress: true}"
	var (
		global            *testbed.ControlPlane
		east, west, north zone
		ingress, egress   *testbed.Envoy
		web               caller
	)
	passed := func(e *testbed.Envoy) float64 { return e.Stat(`tcp.passage.downstream_cx_total`) }

	BeforeAll(func() {
		global = bed.Global()
		global.Apply(mesh("a", mutualTLS, required), allowAll("a"), shortConnections, multiZoneService("a", "db"))
		east, west, north = join(global, "east"), join(global, "west"), join(global, "north")
		ingress = west.ingress("west")
		north.ingress("north")
		for _, z := range []zone{west, north} {
			z.run("db", server("a", "db", instance(z.Name, "store", "site: "+z.Name)))
			z.Apply(meshService("a", "db", "kuma.io/service: store"))
		}
		web = east.call("a", "web", map[string]string{
			"west": inZone("db", "west"), "north": inZone("db", "north"), "any": multiZone("db"), "subset": byTag("store", "site: north"),
		})
	})

	It("sends nothing to another zone while none runs, and says why", func() {
		Eventually(east.Proxy("web")).Should(hasProblem("db is reached only through a ZoneEgress, and none is running"))
		for word := range web.ports {
			Eventually(web.answer(word)).Should(Equal("503"))
		}
		Expect(passed(ingress)).To(BeZero())
	})

	Context("once one runs", func() {
		BeforeAll(func() { egress = east.egress() })

		It("reaches each zone's service of one name, a subset and a multi-zone service through it", func() {
			Eventually(web.tally("west", 5)).Should(only("west"))
			Eventually(web.tally("north", 5)).Should(only("north"))
			Eventually(web.tally("subset", 5)).Should(only("north"))
			Eventually(web.answer("any")).Should(BeElementOf("west", "north"))
			Expect(passed(egress)).To(BeNumerically(">=", 4))
		})

		It("follows mesh-wide failover rules there, and sends nothing where a caller's own are narrower", func() {
			onlyNorth := strategy("crossZone: {failover: [{to: {type: Only, zones: [north]}}]}")
			global.Apply(strings.Replace(onlyNorth, "spec: {", "spec: {targetRef: {kind: MeshService, name: web}, ", 1))
			Eventually(east.Proxy("web")).Should(hasProblem("the ZoneEgress follows only mesh-wide failover rules"))
			Eventually(web.tally("any", 5)).Should(only("503"))
			global.Apply(onlyNorth)
			Eventually(web.tally("any", 10)).Should(only("north"))
			remove(global, api.MeshLoadBalancingStrategyType, "a", "near")
			Eventually(web.answer("west")).Should(Equal("west"))
		})

		It("stops and starts requiring it with no failed request", func() {
			load := testbed.StartHTTPLoad(web.ports["west"], false)
			// relayed is how much passes the egress while some requests are answered.
			relayed := func() float64 {
				before := egress.Stat(`tcp.passage.downstream_cx_rx_bytes_total`)
				load.AwaitAnswers("west", 10)
				return egress.Stat(`tcp.passage.downstream_cx_rx_bytes_total`) - before
			}
			global.Apply(mesh("a", mutualTLS))
			Eventually(relayed).Should(BeZero())
			global.Apply(mesh("a", mutualTLS, required))
			Eventually(relayed).ShouldNot(BeZero())
			east.Settle(global)
			web.finish(load)
		})

		It("does not go around an egress that has died", func() {
			egress.Kill()
			before := passed(ingress)
			Expect(web.tally("west", 10)()).To(only("503"))
			Expect(passed(ingress)).To(Equal(before))
		})
	})
})
