package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

func timeoutNamed(name string) string {
	return "{type: MeshTimeout, name: " + name + ", spec: {to: [{targetRef: {kind: MeshService, name: other}, default: {idleTimeout: 1s}}]}}"
}

// resourcesSent counts the resources that a process has sent over KDS since it started. Insights are status, and do change with a restart.
func resourcesSent(process *testbed.ControlPlane) float64 {
	const sent = `kds_resources_total{direction="sent"`
	return process.Metric(sent) - process.Metric(sent+`,type="DataplaneInsight"`)
}

var _ = Describe("a crash", func() {
	forEachTransport(func(transport string) {
		It("of the global, the zone, then both, fails no request and resends nothing", func() {
			global := bed.Global()
			global.Apply(meshWithServices, routeTo("v2"))
			east := startSite(global, "east", transport, "--reconnect-backoff", "200ms")
			Eventually(global.Names(api.MeshServiceType)).Should(ConsistOf("backend"))
			east.Settle(global)
			load := testbed.StartLoad(east.port)
			globalRevision, zoneRevision := global.Revision(), east.Revision()

			for _, victims := range [][]*testbed.ControlPlane{{global}, {east.ControlPlane}, {global, east.ControlPlane}} {
				sent := map[*testbed.ControlPlane]float64{global: resourcesSent(global), east.ControlPlane: resourcesSent(east.ControlPlane)}
				for _, victim := range victims {
					victim.Kill()
					sent[victim] = 0
				}
				load.AwaitAnswers("v2", 100)
				for _, victim := range victims {
					victim.Restart()
				}
				Eventually(east.Proxy("web")).Should(HaveField("State", rest.Synced))
				Eventually(func() rest.Link { return east.Link("east") }).Should(HaveField("State", rest.Synced))
				east.Settle(global)
				for process, before := range sent {
					Expect(resourcesSent(process)).To(Equal(before))
				}
				Expect([]api.Revision{global.Revision(), east.Revision()}).To(Equal([]api.Revision{globalRevision, zoneRevision}))
			}
			global.Apply(routeTo("v1"))
			load.AwaitAnswers("v1", 100)
			Expect(load.Stop()).To(Succeed())
			Expect(east.web.Stat("^listener_manager.listener_(modified|removed)")).To(BeZero())
		})

		It("of the zone fails no request when the route moves before the proxy is back", func() {
			global := bed.Global()
			global.Apply(routeTo("v1"))
			east := startSite(global, "east", transport, "--cluster-linger", "200ms")
			load := testbed.StartLoad(east.port)
			for _, next := range []string{"v2", "v1", "v2"} {
				east.Kill()
				global.Apply(routeTo(next))
				// Frozen, the proxy cannot reconnect before the zone has the new route.
				east.web.Signal(syscall.SIGSTOP)
				east.Restart()
				Eventually(func() rest.Link { return east.Link("east") }).Should(HaveField("State", rest.Synced))
				east.web.Signal(syscall.SIGCONT)
				load.AwaitAnswers(next, 50)
				// The cluster that it held, and that was deleted while it was away, goes.
				Eventually(func() float64 { return east.web.Stat("^cluster_manager.active_clusters") }).Should(BeEquivalentTo(1 + bootstrapClusters))
			}
			Expect(load.Stop()).To(Succeed())
		})

		It("leaves a zone that serves a new Envoy from its own store while the global is down", func() {
			global := bed.Global()
			global.Apply(routeTo("v2"))
			east := startSite(global, "east", transport)
			global.Kill()
			east.Kill()
			east.web.Kill()
			east.Restart()
			bed.Envoy(east.ControlPlane, "web", transport)
			for range 10 {
				Expect(call(east.port, "GET /")).To(from("v2"))
			}
			Expect(east.Kdsctl("zone", "list").OK()).To(MatchRegexp(`east +offline .*connection refused`))
		})
	})

	It("of the global sends the proxies nothing, and one of the zone hides that a route was renamed meanwhile", func() {
		global := bed.Global()
		global.Apply(meshWithServices, routeTo("v2"))
		east := startSite(global, "east", "delta", "--reconnect-backoff", "200ms")
		east.Settle(global)
		load, responses := testbed.StartLoad(east.port), east.Metric("kds_xds_responses_total")
		global.Kill()
		global.Restart()
		east.Settle(global)
		Expect(east.Metric("kds_xds_responses_total")).To(Equal(responses))

		east.Kill()
		global.Kill()
		global.Args = append(global.Args, "--kds-addr", testbed.Loopback(bed.Port())) // out of the zone's reach
		global.Restart()
		east.Restart()
		Eventually(east.Proxy("web")).Should(HaveField("State", rest.Synced))
		global.Kdsctl("delete", "meshhttproute", "shift").OK()
		global.Apply(strings.Replace(routeTo("v2"), "shift", "renamed", 1))
		global.Kill()
		global.Args = global.Args[:len(global.Args)-2]
		global.Restart()
		east.Settle(global)
		Expect(east.Names(api.MeshHTTPRouteType)()).To(ConsistOf("renamed"))
		Expect(east.Metric(`kds_xds_responses_total{type="CDS"}`)).To(BeEquivalentTo(1), "without a route, the proxy would have got the cluster of the whole service")
		Expect(load.Stop()).To(Succeed())
		Expect(east.backends["v1"].Requests()).To(BeZero())
	})

	It("in the middle of writes loses none that was acknowledged", func() {
		global := bed.Global()
		east := bed.JoinedZone(global, "east", "--reconnect-backoff", "200ms")
		var acknowledged []string
		for round, victim := range []*testbed.ControlPlane{global, east, global} {
			var written atomic.Int64
			names := make(chan []string)
			go func() {
				var done []string
				defer func() { names <- done }()
				for i := range 5000 {
					name := fmt.Sprintf("w%d-%d", round, i)
					if _, err := victim.Client.Apply(context.Background(), testbed.Parse(timeoutNamed(name)), client.ApplyOptions{}); err != nil {
						return
					}
					done = append(done, name)
					written.Add(1)
				}
			}()
			Eventually(written.Load).Should(BeNumerically(">", 20))
			victim.Kill()
			acknowledged = append(acknowledged, <-names...)
			victim.Restart()
		}
		Eventually(global.Names(api.MeshTimeoutType)).Should(ContainElements(acknowledged))
		Eventually(east.Names(api.MeshTimeoutType)).Should(ContainElements(acknowledged))
	})
})

var _ = Describe("a process", func() {
	It("stops cleanly on SIGTERM, with a link and a proxy connected", func() {
		global := bed.Global("--log-format", "json")
		east := startSite(global, "east", "delta")
		Expect(global.Stop()).To(BeZero())
		Expect(east.Stop()).To(BeZero())
		Expect(global.Log()).To(MatchRegexp(`\{"time":"[^"]+","level":"INFO","msg":"stopping"\}`))
		Expect(call(east.port, "GET /").Status).To(Equal(200))
	})

	It("is refused a directory that another has open, by name", func() {
		first := bed.Global()
		Expect(bed.Run("", "kds-global", "run", "--data-dir", first.DataDir)).To(And(HaveField("Code", 2),
			HaveField("Stderr", ContainSubstring(fmt.Sprintf("%s is in use by kds-global (pid %d", first.DataDir, first.PID())))))
	})

	It("works with the plain flags under --insecure", func() {
		global := bed.Global("--insecure")
		east := bed.Zone("east", "--global", "grpc://"+global.Address, "--insecure")
		east.Apply(caller("web", bed.Port(), "backend")) // at once: the write waits for the mesh
		Eventually(global.Names(api.DataplaneType)).Should(ConsistOf("web"))
	})

	It("gives a proxy nothing, rather than an empty configuration, until its Dataplane is there", func() {
		zone, port, admin := bed.Zone("east"), bed.Port(), bed.Port()
		backend := server("v1", "backend", "http", testbed.StartBackend("v1").Port, 0)
		zone.Apply(backend, caller("web", port, "backend"))
		bootstrap := zone.Kdsctl("proxy", "bootstrap", "web", "--admin-port", fmt.Sprint(admin), "-o", "yaml").OK()
		zone.Kdsctl("delete", "dataplane", "web").OK()

		bed.Start(bed.EnvoyPath, nil, "-c", testbed.File("envoy.yaml", bootstrap), "--disable-hot-restart", "--concurrency", "1", "--log-level", "warn")
		Eventually(zone.Proxy("web")).Should(HaveField("Problems", ConsistOf(ContainSubstring("no Dataplane"))))
		Expect(zone.Metric("kds_xds_responses_total")).To(BeZero())
		Expect(testbed.Fetch("http://" + testbed.Loopback(admin) + "/ready")).Error().To(MatchError(ContainSubstring("503")))

		zone.Apply(caller("web", port, "backend"))
		Eventually(answerAt(port, "GET /")).Should(from("v1"))
	})
})
