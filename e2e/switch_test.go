package e2e_test

import (
	"context"
	"fmt"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("a change under steady requests", func() {
	forEachTransport(func(transport string) {
		It("moves the traffic of two zones 100 times and fails no request", func() {
			global := bed.Global()
			global.Apply(routeTo("v1"))
			east, west := startSite(global, "east", transport, "--cluster-linger", "200ms"), startSite(global, "west", transport)
			loads := []*testbed.Load{testbed.StartLoad(east.port), testbed.StartLoad(west.port)}
			const switches = 100
			for i := 1; i <= switches; i++ {
				// A service that no proxy has seen makes each switch add a cluster, and drop one later.
				service, backend := "next-"+strconv.Itoa(i), []string{"v1", "v2"}[i%2]
				for _, zone := range []*site{east, west} {
					zone.Apply(server(service, service, "http", zone.backends[backend].Port, 0))
				}
				global.Apply(routeWith("shift", "{matches: [{path: {type: PathPrefix, value: /}}], default: {backendRefs: [{kind: MeshService, name: "+service+"}]}}"))
				for _, load := range loads {
					load.AwaitAnswers(backend, 8)
				}
			}
			Eventually(func() float64 { return east.web.Stat("^cluster_manager.active_clusters") }).Should(BeEquivalentTo(1 + bootstrapClusters))
			for i, zone := range []*site{east, west} {
				zone.Settle(global)
				Expect(loads[i].Stop()).To(Succeed())
				Expect(zone.web.Stat("^cluster_manager.cluster_added")).To(BeNumerically(">", switches))
				Expect(zone.web.Stat("upstream_rq_retry|update_rejected|^listener_manager.listener_modified")).To(BeZero())
			}
		})

		It("fails none when one write moves the route and deletes the old service", func() {
			zone, port := bed.Zone("east", "--cluster-linger", "200ms"), bed.Port()
			backends := []*testbed.Backend{testbed.StartBackend("0"), testbed.StartBackend("1")}
			// The Dataplane changes its version, so the old subset is empty from the same revision on.
			state := func(i int) []string {
				return []string{routeTo("s" + strconv.Itoa(i)), fmt.Sprintf(`{type: Dataplane, name: only, networking: {address: 127.0.0.1, inbound: [
					{port: %d, tags: {kuma.io/service: backend, kuma.io/protocol: http, version: s%d}}]}}`, backends[i%2].Port, i)}
			}
			zone.Apply(append(state(0), caller("web", port, "backend"))...)
			bed.Envoy(zone, "web", transport)
			load := testbed.StartLoad(port)
			for i := 1; i <= 30; i++ {
				zone.Apply(state(i)...)
				load.AwaitAnswers(strconv.Itoa(i%2), 8)
			}
			Expect(load.Stop()).To(Succeed())
		})

		It("fails none while clusters are edited and endpoints come and go", func() {
			global := bed.Global()
			east := startSite(global, "east", transport)
			load := testbed.StartLoad(east.port)
			for i := 1; i <= 20; i++ {
				global.Apply(fmt.Sprintf("{type: MeshTimeout, name: edit, spec: {targetRef: {kind: Dataplane}, to: [{targetRef: {kind: Mesh}, default: {connectionTimeout: %ds}}]}}", 10+i))
				Expect(east.Client.Delete(context.Background(), api.Key{Type: api.DataplaneType, Mesh: "default", Name: "v2"})).Error().NotTo(HaveOccurred())
				east.Settle(global)
				east.Apply(server("v2", "backend", "http", east.backends["v2"].Port, 0))
				load.AwaitAnswers("v2", 4)
			}
			Expect(load.Stop()).To(Succeed())
			Expect(east.web.Stat("^cluster_manager.cluster_modified")).To(BeEquivalentTo(20))
			Expect(east.web.Stat("^cluster_manager.warming_clusters")).To(BeZero())
		})

		It("keeps serving when Envoy rejects a listener, says why, and sends the correction at once", func() {
			global := bed.Global()
			global.Apply(routeTo("v1"))
			east := startSite(global, "east", transport)
			load := testbed.StartLoad(east.port)
			_, taken := testbed.Listen()
			withSecondOutbound := func(port int) string {
				return fmt.Sprintf(`{type: Dataplane, name: web, networking: {address: 127.0.0.1, outbound: [
					{port: %d, tags: {kuma.io/service: backend}}, {port: %d, tags: {kuma.io/service: backend}}]}}`, east.port, port)
			}
			east.Apply(withSecondOutbound(taken))
			Eventually(east.Proxy("web")).Should(And(HaveField("State", rest.Rejected), HaveField("Rejection", ContainSubstring("Address already in use"))))
			Expect(east.Kdsctl("proxy", "list").OK()).To(MatchRegexp(`web +east +rejected.*\n +rejected LDS: .*Address already in use`))

			By("still moving the routes of the listener that works")
			global.Apply(routeTo("v2"))
			load.AwaitAnswers("v2", 8)
			Expect(east.web.Stat("^listener_manager.lds.update_rejected")).To(BeEquivalentTo(1))

			free := bed.Port()
			east.Apply(withSecondOutbound(free))
			east.Settle(global)
			Eventually(answerAt(free, "GET /")).Should(from("v2"))
			Expect(load.Stop()).To(Succeed())
		})
	})

	It("builds nothing and sends nothing for a change that concerns no proxy", func() {
		global := bed.Global()
		east := startSite(global, "east", "delta")
		east.Settle(global)
		builds, responses := east.Metric("kds_xds_builds_total"), east.Metric("kds_xds_responses_total")
		global.Apply("{type: MeshTimeout, name: other, spec: {to: [{targetRef: {kind: MeshService, name: other}, default: {idleTimeout: 1s}}]}}")
		east.Apply(server("other", "other", "http", 1, 0))
		east.Settle(global)
		Expect(east.Metric("kds_xds_builds_total")).To(Equal(builds))
		Expect(east.Metric("kds_xds_responses_total")).To(Equal(responses))

		By("and only endpoints for a new instance")
		east.Apply(server("v3", "backend", "http", 1, 0))
		east.Settle(global)
		Expect(east.Metric("kds_xds_builds_total")).To(Equal(builds))
		Expect(east.Metric("kds_xds_responses_total")).To(Equal(responses + 1))
	})
})
