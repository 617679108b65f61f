//go:build postgres

package replicas_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("three globals and a zone of two replicas", Ordered, func() {
	var (
		globals, zones group
		web            *testbed.Envoy
		port           int
		load           *testbed.Load
	)
	edition := func() string {
		answer, err := testbed.Call(port, "GET /")
		Expect(err).NotTo(HaveOccurred())
		return answer.Header.Get("x-edition")
	}
	holder := func() replica { GinkgoHelper(); return globals.theOne("kds_connected_peers") }
	// serving returns the replica of the zone that a proxy's newest connection is to.
	serving := func(proxy string) replica {
		GinkgoHelper()
		for _, r := range zones {
			if strings.Count(r.Log(), `"proxy connected" zone=east mesh=shop proxy=`+proxy) > strings.Count(r.Log(), `"proxy disconnected" zone=east mesh=shop proxy=`+proxy) {
				return r
			}
		}
		Fail(proxy + " is connected to no replica")
		return replica{}
	}

	BeforeAll(func() {
		globals = startGroup(3, bed.Global)
		globals[0].Apply(plainMesh, allowAll, stamp("first"))
		join := testbed.File("east.join", globals[2].Kdsctl("token", "create", "zone", "east").OK())
		zones = startGroup(2, func(flags ...string) *testbed.ControlPlane {
			return bed.Zone("east", append(flags, "--join-file", join, "--mtls-soak", "300ms", "--reconnect-backoff", "300ms")...)
		})
		Eventually(zones[1].Names(api.MeshType)).Should(ContainElement("shop"))
		port = bed.Port()
		zones[1].Apply(
			fmt.Sprintf(`{type: Dataplane, mesh: shop, name: api, networking: {address: 127.0.0.1,
				inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: api, kuma.io/protocol: http}}]}}`, bed.Port(), testbed.StartBackend("api").Port),
			fmt.Sprintf(`{type: Dataplane, mesh: shop, name: web, networking: {address: 127.0.0.1,
				inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: web}}], outbound: [{port: %d, tags: {kuma.io/service: api}}]}}`, bed.Port(), bed.Port(), port))
		// This one stays with the replica that does not lead at first; the other gets both addresses.
		bed.Envoy(zones[0].ControlPlane, "api", "sotw", "--xds-server", zones[1].Address)
		web = bed.Envoy(zones[1].ControlPlane, "web", "delta")
		globals[1].awaitLive(globals[1].Revision())
		load = testbed.StartLoad(port)
	})

	AfterEach(func() { load.AwaitAnswers("api", 5) })

	It("answers for every proxy through every replica", func() {
		for i, r := range append(globals[1:], zones...) {
			Expect(r.Link("east").Proxies).To(Equal(2))
			Eventually(r.Kdsctl).WithArguments("proxy", "list").Should(HaveField("Stdout", MatchRegexp(`(?s)api.*(synced|online).*web.*(synced|online)`)), "replica %d", i)
		}
		for _, r := range []replica{globals.without(holder())[0], zones[0]} {
			Expect(r.Kdsctl("proxy", "config", "api", "--mesh", "shop").OK()).To(ContainSubstring("ListenersConfigDump"))
		}
		globals.without(holder())[1].Kdsctl("apply", "--wait", "-f", testbed.File("stamp.yaml", stamp("second"))).OK()
		Eventually(edition).Should(Equal("second"))
		zones[1].Kdsctl("apply", "--wait", "-f", testbed.File("own.yaml", "{type: MeshService, mesh: shop, name: own, spec: {ports: [{port: 80}]}}")).OK()
	})

	It("does not call a change live while a proxy of another replica lacks it", func() {
		web.Signal(syscall.SIGSTOP)
		revision := globals[0].Apply(stamp("third"))
		isWeb := ContainElement(HaveField("Name", HavePrefix("web")))
		Eventually(globals.without(holder())[0].Client.ProxiesBehind).WithArguments(context.Background(), revision, noWait).Should(isWeb)
		for _, r := range zones {
			Expect(r.Client.ProxiesBehind(context.Background(), r.Revision(), noWait)).To(isWeb)
		}
		web.Signal(syscall.SIGCONT)
		globals[2].awaitLive(revision)
	})

	It("shows a rejection through every replica, and starts the proxy on its last good configuration at another", func() {
		port := bed.Port()
		zones[0].Apply(fmt.Sprintf(`{type: Dataplane, mesh: shop, name: probe, networking: {address: 127.0.0.1,
			inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: probe}}]}}`, port, testbed.StartTCPBackend("probe")))
		probe := bed.Envoy(zones[1].ControlPlane, "probe", "delta", "--xds-server", zones[1].Address)
		globals[0].Apply(`{type: MeshProxyPatch, mesh: shop, name: broken, spec: {targetRef: {kind: MeshService, name: probe}, default: {appendModifications: [
			{cluster: {operation: Add, value: "{name: broken, type: EDS, connect_timeout: 1s}"}}]}}}`)
		for _, r := range append(globals[:3:3], zones...) {
			Eventually(r.Kdsctl).WithArguments("proxy", "list").Should(HaveField("Stdout", MatchRegexp(`probe.*rejected`)))
		}
		Eventually(server.Exec).WithArguments(zones[0].database, `SELECT 1 / count(*) FROM kds_rows WHERE key = 'record/xds/history/Dataplane/shop/probe' AND position('setbacks' IN value) > 0`).Should(Succeed())
		probe.Kill()
		probe = bed.Envoy(zones[1].ControlPlane, "probe", "delta", "--xds-server", zones[0].Address)
		Expect(testbed.AskTCP(port)).To(Equal("probe"))
		Expect(probe.Stat("update_rejected")).To(BeZero())
		globals[1].Kdsctl("delete", "meshproxypatch", "broken", "--mesh", "shop").OK()
		zones[1].Kdsctl("delete", "dataplane", "probe", "--mesh", "shop").OK()
	})

	It("takes a mesh into mTLS, and a change through a rollout, with the link on a replica that does not lead", func() {
		Expect(globals.leader().URL).NotTo(Equal(holder().URL))
		through := globals.without(globals.leader())[0]
		through.awaitLive(through.Apply(mutualMesh))
		Eventually(web.Stat).WithArguments(`^cluster\..*api.*\.ssl\.handshake`).Should(BeNumerically(">", 0))

		through.Apply("{type: RolloutPlan, name: plan, spec: {waves: [{name: first, zones: [east]}]}}")
		through.Kdsctl("apply", "--rollout", "plan", "--wait", "-f", testbed.File("stamp.yaml", stamp("staged"))).OK()
		Eventually(through.Kdsctl).WithArguments("rollout", "list").Should(HaveField("Stdout", ContainSubstring("completed")))
		Expect(through.Client.Delete(context.Background(), api.Key{Type: api.RolloutPlanType, Name: "plan"})).Error().NotTo(HaveOccurred())
	})

	It("moves a zone and a proxy away from replicas that are cut off from the database", func() {
		global, zone := holder(), serving("web")
		global.cutOff()
		zone.cutOff()
		globals.without(global)[0].Apply(stamp("moved"))
		Eventually(edition).Should(Equal("moved"))
		global.reconnect()
		zone.reconnect()
		global.awaitLive(global.Revision())
	})

	It("sends neither a zone nor a proxy back to the older configuration of a replica that is cut off", func() {
		staleGlobal, staleZone := globals.without(holder())[0], zones.without(serving("web"))[0]
		staleGlobal.cutOff()
		staleZone.cutOff()
		left, current := holder(), zones.without(staleZone)[0]
		left.Apply(stamp("newer"))
		Eventually(edition).Should(Equal("newer"))

		answer := staleGlobal.Kdsctl("get", "meshhttproutes", "--mesh", "shop", "-o", "yaml")
		Expect(answer.OK()).To(ContainSubstring("moved"))
		Expect(answer.Stderr).To(ContainSubstring("out of touch with its database"))
		_, err := staleGlobal.Client.Apply(context.Background(), testbed.Parse(stamp("refused")), client.ApplyOptions{})
		Expect(client.HasStatus(err, http.StatusServiceUnavailable)).To(BeTrue())
		Expect(err).To(MatchError(ContainSubstring("nothing was written: the database is unavailable")))
		Expect(staleGlobal.Metric("kds_store_write_failures_total")).To(BeNumerically(">", 0))
		Expect(staleGlobal.Kdsctl("backup", "-")).To(testbed.Exit(2, "no backup was taken"))
		Expect(staleGlobal.Kdsctl("backup", "-", "--stale")).To(testbed.Exit(0, "saved revision"))

		// Only the stale replicas are left to turn to.
		for _, r := range globals.without(staleGlobal) {
			r.Kill()
		}
		Eventually(staleGlobal.Log).Should(ContainSubstring("may be behind the others"))
		current.Kill()
		Eventually(staleZone.Log).Should(ContainSubstring("may hold newer configuration"))
		Expect(edition()).To(Equal("newer"))

		staleGlobal.reconnect()
		staleZone.reconnect()
		for _, r := range append(globals.without(staleGlobal), current) {
			r.Restart()
		}
		staleGlobal.awaitLive(staleGlobal.Revision())
		Expect(edition()).To(Equal("newer"))
	})

	It("loses no acknowledged write while each replica in turn is killed, and PostgreSQL crashes", func() {
		down, up := startWriter(globals, "down"), startWriter(zones, "up")
		goesOn := func(zone, global replica) {
			GinkgoHelper()
			down.awaitMore()
			up.awaitMore()
			down.awaitAllIn(zone)
			up.awaitAllIn(global)
			load.AwaitAnswers("api", 5)
		}
		for _, r := range globals {
			r.Kill()
			goesOn(zones[0], globals.without(r)[0])
			r.Restart()
		}
		for _, r := range zones {
			r.Kill()
			goesOn(zones.without(r)[0], globals[0])
			r.Restart()
		}
		server.Crash()
		load.AwaitAnswers("api", 5)
		Expect(server.Start()).To(Succeed())
		goesOn(zones[0], globals[0])

		down.stop()
		up.stop()
		for _, r := range append(globals[:3:3], zones...) {
			down.awaitAllIn(r)
			up.awaitAllIn(r)
		}
		globals[0].awaitLive(globals[0].Apply(stamp("last")))
		Eventually(edition).Should(Equal("last"))
		Expect(globals[0].Link("east").RejectedByZone).To(BeEmpty())

		By("closing the subscriptions that the killed replicas left open")
		open := func(insights api.Type) func() int {
			return func() (count int) {
				for _, r := range globals[1].List(insights) {
					text, err := api.NewTypes().Get(insights).Marshal(r)
					Expect(err).NotTo(HaveOccurred())
					count += strings.Count(string(text), `"connectTime"`) - strings.Count(string(text), `"disconnectTime"`)
				}
				return count
			}
		}
		Eventually(open(api.ZoneInsightType)).Should(Equal(1))
		Eventually(open(api.DataplaneInsightType)).Should(Equal(2))
	})

	It("goes on without a leader of the zone that is paused, and takes it back as a follower", func() {
		paused := zones.leader()
		other := zones.without(paused)[0]
		paused.Signal(syscall.SIGSTOP)
		globals[0].Apply("{type: MeshRetry, mesh: default, name: meanwhile, spec: {to: [{targetRef: {kind: Mesh}, default: {tcp: {maxConnectAttempt: 2}}}]}}")
		Eventually(other.Names(api.MeshRetryType)).Should(ContainElement("meanwhile"))
		paused.Signal(syscall.SIGCONT)
		Eventually(paused.Log).Should(ContainSubstring("no longer leads"))
		Expect(zones.leader().URL).To(Equal(other.URL))
		globals[0].awaitLive(globals[0].Apply(stamp("resumed")))
	})

	It("disables a zone and revokes its token through a replica that does not hold it", func() {
		others := globals.without(holder())
		through, west := others[0], bed.JoinedZone(others[0].ControlPlane, "west", "--global", "grpcs://"+others[1].Address)
		Eventually(west.Names(api.MeshServiceType)).Should(ContainElement("own"))
		through.Kdsctl("zone", "disable", "east").OK()
		Eventually(west.Names(api.MeshServiceType)).Should(BeEmpty())

		tokens, err := through.Client.Tokens(context.Background())
		Expect(tokens, err).To(HaveExactElements(HaveField("Name", "east"), HaveField("Name", "west")))
		Expect(through.Client.RevokeToken(context.Background(), tokens[0].ID)).To(Succeed())
		for _, r := range zones {
			Eventually(r.Link).WithArguments("east").Should(HaveField("Error", ContainSubstring("revoked")))
		}
		Eventually(through.Link).WithArguments("east").Should(HaveField("State", rest.Offline))
	})

	It("has failed no request, and shown the password nowhere", func() {
		DeferCleanup(func() { Expect(load.Stop()).To(Succeed()) })
		for _, r := range append(globals[:3:3], zones...) {
			metrics, err := testbed.Fetch(r.URL + "/metrics")
			Expect(r.Log()+metrics, err).NotTo(ContainSubstring(server.Password))
		}
	})
})

var _ = It("refuses the database of another role or zone, and a mistyped URL without quoting it", func() {
	url := server.URL(newDatabase())
	bed.Zone("east", "--store", url)
	run := func(program string, flags ...string) testbed.Result {
		return bed.Run("", program, append([]string{"run", "--api-addr", "127.0.0.1:0"}, flags...)...)
	}
	for refusal, result := range map[string]testbed.Result{
		"belongs to zone east, and this is zone west":  run("kds-zone", "--name", "west", "--store", url),
		"belongs to zone east, and this is the global": run("kds-global", "--store", url),
		"--store must be bolt, memory or a postgres":   run("kds-global", "--store", strings.Replace(url, "postgres", "postgre", 1)),
	} {
		Expect(result.Code).NotTo(BeZero())
		Expect(result.Stderr).To(And(ContainSubstring(refusal), Not(ContainSubstring(server.Password))))
	}
})

var _ = It("passes an adoption on to the replica that the zone turns to next", func() {
	former := bed.Global("--insecure")
	former.Apply(plainMesh)
	east := bed.Zone("east", "--global", "grpc://"+former.Address)
	Eventually(east.Names(api.MeshType)).Should(ContainElement("shop"))
	east.Kill()

	globals := startGroup(2, func(flags ...string) *testbed.ControlPlane { return bed.Global(append(flags, "--insecure")...) })
	east.Args[len(east.Args)-1] = globals.addresses("grpc://")
	east.Restart()
	Eventually(globals[1].Link).WithArguments("east").Should(HaveField("State", rest.Held))
	globals[1].Kdsctl("zone", "adopt", "east", "--yes").OK()
	Eventually(east.Names(api.MeshType)).ShouldNot(ContainElement("shop"))
	Expect(globals.theOne("kds_connected_peers").URL).To(Equal(globals[1].URL))
})
