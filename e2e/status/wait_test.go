package status_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// brokenPatch passes Envoy's proto rules, and web rejects it all the same.
const brokenPatch = `{type: MeshProxyPatch, name: broken, spec: {targetRef: {kind: MeshSubset, tags: {kuma.io/service: web}}, default: {appendModifications: [
	{cluster: {operation: Add, value: "{name: broken, type: EDS, connect_timeout: 1s}"}}]}}}`

func listenerOn(name string, port int) string {
	return fmt.Sprintf(`{type: EnvoyConfig, name: %s, spec: {targetRef: {kind: MeshSubset, tags: {kuma.io/service: web}}, listeners: [{name: %[1]s-port,
		address: {socket_address: {address: 127.0.0.1, port_value: %d}}, filter_chains: [{filters: [{name: echo,
		typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.network.echo.v3.Echo}}]}]}]}}`, name, port)
}

var _ = Describe("a wait", Ordered, func() {
	var (
		global     *testbed.ControlPlane
		east, west *site
	)
	status := func(args ...string) func() testbed.Result {
		return func() testbed.Result { return global.Kdsctl(append([]string{"status"}, args...)...) }
	}

	BeforeAll(func() {
		global = bed.Global("--max-backoff", "200ms")
		east, west = startSite(global, "east", "delta"), startSite(global, "west", "sotw")
		Expect(wait(global, global.Revision()).State.IsDone()).To(BeTrue())
	})

	It("ends only when the next request shows the change, hundreds of times", func() {
		for i := range 200 {
			Expect(wait(global, global.Apply(stamp(i)))).To(beLive())
			Expect([]string{east.stamp(), west.stamp()}).To(HaveEach(strconv.Itoa(i)))
		}
		Expect(global.Metric("kds_propagation_seconds_count")).To(BeNumerically(">=", 400))
	})

	It("does so for a zone's own changes, in the zone and on the global", func() {
		for i := range 100 {
			Expect(wait(east.ControlPlane, east.Apply(stamp(-i)))).To(beLive())
			Expect(east.stamp()).To(Equal(strconv.Itoa(-i)))
		}
		Expect(east.Kdsctl("delete", "meshhttproute", "stamp", "--wait")).To(exit(0, `east +synced +1 acked, 1 unaffected`))
		Expect(east.stamp()).To(Equal("199"))

		east.web.Signal(syscall.SIGSTOP)
		east.Apply(`{type: MeshTimeout, name: own, spec: {to: [{targetRef: {kind: MeshService, name: api}, default: {connectionTimeout: 7s}}]}}`)
		Eventually(status("meshtimeout", "own")).Should(exit(3, `east +pending`, `web pending`, `west +unaffected`))
		east.web.Signal(syscall.SIGCONT)
		Expect(global.Kdsctl("wait", "meshtimeout", "own")).To(exit(0))
		Expect(east.web.Page("/config_dump?resource=dynamic_active_clusters")).To(ContainSubstring(`"connect_timeout": "7s"`))

		By("following its deletion under the name that it was written with")
		east.web.Signal(syscall.SIGSTOP)
		east.Kdsctl("delete", "meshtimeout", "own").OK()
		Eventually(global.Names(api.MeshTimeoutType)).ShouldNot(ContainElement("own"))
		Eventually(status("meshtimeout", "own")).Should(exit(3, `web pending`))
		east.web.Signal(syscall.SIGCONT)
		Expect(global.Kdsctl("wait", "meshtimeout", "own")).To(exit(0))
	})

	It("lasts until a zone is rid of what is written again for another", func() {
		const again = `{type: MeshTimeout, name: again, labels: {%s}, spec: {to: [{targetRef: {kind: MeshService, name: api}, default: {idleTimeout: 7s}}]}}`
		Expect(applyAndWait(global, fmt.Sprintf(again, ""))).To(exit(0))
		west.web.Signal(syscall.SIGSTOP)
		global.Kdsctl("delete", "meshtimeout", "again").OK()
		global.Apply(fmt.Sprintf(again, `to-zone.kds/east: "true"`))
		Eventually(status("meshtimeout", "again")).Should(exit(3, `west +pending`, `web pending`))
		west.web.Signal(syscall.SIGCONT)
		Expect(global.Kdsctl("delete", "meshtimeout", "again", "--wait")).To(exit(0))
	})

	It("says in a zone that it does not follow what the zone shares, and how to", func() {
		const next = "wait meshservice shared -l kuma.io/zone=east"
		Expect(applyAndWait(east.ControlPlane, "{type: MeshService, name: shared, spec: {selector: {dataplaneTags: {app: shared}}, ports: [{port: 80}]}}")).
			To(exit(0, "this covers zone east only; .*against the global: kdsctl "+next))
		Eventually(global.Names(api.MeshServiceType)).Should(ContainElement("shared"))
		Expect(global.Kdsctl(strings.Fields(next)...)).To(exit(0, "2 of 2 zones"))
		Expect(west.Names(api.MeshServiceType)()).To(ContainElement("shared"))
		Expect(east.Kdsctl("wait", "meshtimeout", "own").OK()).NotTo(ContainSubstring("covers"))
	})

	It("counts and times, and follows a deletion", func() {
		Expect(applyAndWait(global, stamp("a"))).To(exit(0, `meshhttproute/stamp configured
east  synced  1 acked, 1 unaffected  \S+s
west  synced  1 acked, 1 unaffected  \S+s
revision \d+ is live: 2 of 2 zones, 2 of 2 affected proxies`))
		global.Apply(strings.Replace(slowInbound(2), "spec:", "labels: {to-zone.kds/east: 'true'}, spec:", 1))
		Expect(global.Kdsctl("delete", "meshtimeout", "inbound", "--wait")).To(exit(0, `west +unaffected`))
		Expect(applyAndWait(global, stamp("a"))).To(exit(0, "unchanged", "2 of 2 affected proxies"))
		var result struct{ Progress rest.Progress }
		Expect(json.Unmarshal([]byte(applyAndWait(global, stamp("b"), "-o", "json").OK()), &result)).To(Succeed())
		Expect(result.Progress.Zones).To(HaveEach(And(HaveField("Stored", BeTemporally(">", result.Progress.Stored)), HaveField("Live", Not(BeZero())))))

		Expect(global.Kdsctl("delete", "meshhttproute", "stamp", "--wait")).To(exit(0, "2 of 2 affected"))
		Expect([]string{east.stamp(), west.stamp()}).To(HaveEach(""))
		Expect(status("meshhttproute", "stamp")()).To(exit(0, "is live"))
		Expect(status("--revision", fmt.Sprint(result.Progress.Revision))()).To(exit(1, `east +synced`, "superseded by revision"))
		Expect(status("meshhttproute", "never")()).To(exit(1, "not found"))
		Expect(applyAndWait(global, stamp("c"), "--zone", "north")).To(exit(1, `no zone "north"`))
		Expect(global.Kdsctl("wait")).To(exit(2))
		Expect(global.Names(api.MeshHTTPRouteType)()).To(BeEmpty())
	})

	It("names a frozen proxy, waits for it only where it is concerned, and survives a restart of the global", func() {
		east.web.Signal(syscall.SIGSTOP)
		waiter := inBackground(global, applyArguments(stamp("frozen"), "--timeout", "1m")...)
		Eventually(waiter.Log).Should(ContainSubstring("zone east pending: web"))
		Expect(applyAndWait(global, stamp("frozen"), "--timeout", "2s")).To(exit(3, "unchanged", "timed out; revision \\d+ is not live: east/web pending"))
		Expect(global.Kdsctl("wait", "meshhttproute", "stamp", "--zone", "west")).To(exit(0, "left out: east"))
		Expect(applyAndWait(global, slowInbound(3))).To(exit(0, `east +synced +1 acked`))

		global.Kill()
		Eventually(waiter.Log).Should(ContainSubstring("still waiting"))
		global.Restart()
		Eventually(status("meshhttproute", "stamp")).Should(exit(3, "web pending", `west +synced`))
		Expect(waiter.HasExited()).To(BeFalse())
		east.web.Signal(syscall.SIGCONT)
		Expect(waiter.Wait()).To(BeZero(), waiter.Log())
		Expect(east.stamp()).To(Equal("frozen"))
	})

	It("does not take a later write for its own", func() {
		east.web.Signal(syscall.SIGSTOP)
		defer east.web.Signal(syscall.SIGCONT)
		waiter := inBackground(global, applyArguments(stamp("first"))...)
		Eventually(waiter.Log).Should(ContainSubstring("pending: web"))
		global.Apply(stamp("second"))
		Expect(waiter.Wait()).To(Equal(1))
		Expect(waiter.Log()).To(MatchRegexp(`east +superseded`))
	})

	It("ends at a rejection, which is traced to its resource and blocks no other, through a restart of the zone", func() {
		isRejected := exit(1, `web rejected meshproxypatch/broken: .*broken`, "To go back: kdsctl rollout undo meshproxypatch broken")
		Expect(applyAndWait(global, brokenPatch)).To(isRejected)
		Expect(applyAndWait(global, stamp("beside"))).To(exit(0))
		Expect([]string{east.stamp(), west.stamp()}).To(HaveEach("beside"))
		Expect(applyAndWait(global, brokenPatch)).To(isRejected)
		Expect(status()()).To(exit(1, `NOT DONE\ndefault +meshproxypatch/broken +\d+ +rejected +0/2 +rejected: east, west\n`, `meshhttproute/stamp +\d+ +synced +2/2`))

		Expect(east.Stop()).To(BeZero())
		east.Restart()
		Expect(east.Kdsctl("wait", "meshproxypatch", "broken")).To(exit(1, "web rejected meshproxypatch/broken"))
		Expect(applyAndWait(global, stamp("restarted"))).To(exit(0))
		Expect(east.stamp()).To(Equal("restarted"))

		Expect(global.Kdsctl("rollout", "undo", "meshproxypatch", "broken", "--wait")).To(exit(0))
		Expect(status()()).To(exit(0))
	})

	It("holds up a policy that repeats a value which is held back, although the rest of it is in effect", func() {
		timeout := func(name, settings string) string {
			return fmt.Sprintf("{type: MeshTimeout, name: %s, spec: {targetRef: {kind: MeshSubset, tags: {kuma.io/service: web}}, to: [{targetRef: {kind: Mesh}, default: {%s}}]}}", name, settings)
		}
		const held = "http: {requestTimeout: 7s}"
		// A wait ends at the first rejection, and the next write could then share a response with it in the other zone.
		rejectedInBoth := exit(1, `east +rejected +.*1 rejected`, `west +rejected +.*1 rejected`)
		global.Apply(brokenPatch, timeout("held", held))
		Eventually(status("meshtimeout", "held")).Should(rejectedInBoth)
		global.Apply(timeout("repeat", held+", connectionTimeout: 3s"))
		Eventually(status("meshtimeout", "repeat")).Should(rejectedInBoth)
		Expect(wait(global, global.Apply(timeout("apart", "connectionTimeout: 4s")))).To(beLive())
		Expect(global.Kdsctl("delete", "meshtimeout", "held", "--wait")).To(exit(1))
		Expect(status("meshtimeout", "repeat")()).To(exit(1, "rejected"))
		for _, resource := range [][]string{{"meshtimeout", "repeat"}, {"meshtimeout", "apart"}, {"meshproxypatch", "broken"}} {
			Expect(global.Kdsctl("delete", resource[0], resource[1])).To(exit(0))
		}
		Eventually(status()).Should(exit(0))
	})

	It("blames the one resource of a change that Envoy's text names", func() {
		_, taken := testbed.Listen()
		progress := wait(east.ControlPlane, east.Apply(listenerOn("good", bed.Port()), listenerOn("bad", taken)))
		Expect(progress.Zones[0].Behind).To(ConsistOf(And(
			HaveField("Reason", ContainSubstring("Address already in use")), HaveField("Causes", ConsistOf(HaveField("Name", "bad"))))))
		Expect(east.Kdsctl("status", "envoyconfig", "good")).To(exit(1, "because of envoyconfig/bad"))
		Expect(east.Kdsctl("delete", "envoyconfig", "bad", "--wait")).To(exit(0))
		Expect(east.Kdsctl("status", "envoyconfig", "good")).To(exit(0))
	})

	It("lasts until callers have a port that is added, which they get only after its proxy's ACK", func() {
		for i := range 10 {
			backend := fmt.Sprint("moved-", i)
			Expect(wait(east.ControlPlane, east.Apply(server("api", inbound("api", backend))))).To(beLive())
			Expect(east.call().Echo.Backend).To(Equal(backend))
		}
		Expect(applyAndWait(east.ControlPlane, east.server)).To(exit(0))
	})

	It("follows a staged change, which is held from the later wave", func() {
		global.Apply("{type: RolloutPlan, name: careful, spec: {waves: [{name: first, zones: [east], soak: 0s}, {name: second, zones: [west], soak: 0s, waitForPromote: true}]}}")
		Expect(applyAndWait(global, stamp("staged"), "--rollout", "careful")).To(exit(1, `west +held`))
		Expect(global.Kdsctl("wait", "meshhttproute", "stamp", "--zone", "east")).To(exit(0))
		Expect([]string{east.stamp(), west.stamp()}).To(HaveExactElements("staged", "restarted"))
		Expect(status("meshhttproutes")()).To(exit(3, `held +1/2 +held: west`))
		global.Kdsctl("rollout", "promote", "meshhttproute", "stamp").OK()
		Expect(global.Kdsctl("wait", "meshhttproute", "stamp")).To(exit(0))
		Expect(west.stamp()).To(Equal("staged"))
		global.Kdsctl("delete", "rolloutplan", "careful").OK()
	})

	It("never counts what is offline, unless it is told to leave that out", func() {
		west.api.Kill()
		Eventually(west.Proxy("api")).Should(HaveField("State", rest.Offline))
		Expect(applyAndWait(global, stamp("elsewhere"))).To(exit(0))
		Expect(applyAndWait(global, slowInbound(4), "--skip-offline")).To(exit(0, `api offline since .* \(left out\)`, "left out: west/api"))
		Expect(status("meshtimeout", "inbound")()).To(exit(3, "west/api offline"))
		west.api.Start()
		Expect(global.Kdsctl("wait", "meshtimeout", "inbound")).To(exit(0))

		west.Kill()
		Eventually(func() rest.Link { return global.Link("west") }).Should(HaveField("State", rest.Offline))
		Expect(applyAndWait(global, stamp("away"), "--skip-offline")).To(exit(0, "1 of 2 zones", "left out: west"))
		global.Kdsctl("zone", "disable", "west").OK()
		Expect(global.Kdsctl("wait", "meshhttproute", "stamp", "--timeout", "1s")).To(exit(3, "zone west offline"))
		global.Kdsctl("zone", "enable", "west").OK()
		waiter := inBackground(global, "wait", "meshhttproute", "stamp")
		west.Restart()
		Expect(waiter.Wait()).To(BeZero(), waiter.Log())
		Expect(west.stamp()).To(Equal("away"))
	})

	It("waits for a zone that has never connected, unless it is disabled", func() {
		global.Apply("{type: Zone, name: north}")
		Expect(applyAndWait(global, stamp("early"), "--timeout", "1s")).To(exit(3, "never connected.*kdsctl zone disable north", "zone north offline; --skip-offline"))
		Expect(east.Kdsctl("zone", "disable", "north")).To(exit(2, "managed on the global"))
		global.Kdsctl("zone", "disable", "north").OK()
		Expect(applyAndWait(global, stamp("reserved"))).To(exit(0, "north +unaffected +the zone is disabled, and has never connected"))
	})

	It("lasts through the phases of mTLS", func() {
		global.Apply("{type: MeshTrafficPermission, name: all, spec: {from: [{targetRef: {kind: Mesh}, default: {action: Allow}}]}}")
		Expect(applyAndWait(global, "{type: Mesh, name: default, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}")).To(exit(0, `east +synced`))
		for _, s := range []*site{east, west} {
			Expect(s.Kdsctl("mtls", "status", "-o", "json").OK()).To(MatchRegexp(`(?s)"state": "synced".*"inEffect": {\s*"mode": "strict"`))
			s.call()
			Expect(s.api.Stat(`^listener\..*ssl.handshake`)).To(BeNumerically(">", 0))
		}
	})

	It("lasts until an egress serves a new service and its callers know", func() {
		outbound := bed.Port()
		east.Apply(fmt.Sprintf("{type: ZoneEgress, name: egress, networking: {address: 127.0.0.1, port: %d}}", bed.Port()),
			fmt.Sprintf(`{type: Dataplane, name: web, networking: {address: 127.0.0.1, inbound: [%s],
			outbound: [{port: %d, backendRef: {kind: MeshExternalService, labels: {app: outside}, port: 80}}]}}`, inbound("web", "web"), outbound))
		bed.Envoy(east.ControlPlane, "egress", "delta")
		Expect(applyAndWait(global, "{type: Mesh, name: default, routing: {zoneEgress: true}, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}")).To(exit(0))
		for i := range 10 {
			name := fmt.Sprint("outside-", i)
			Expect(wait(global, global.Apply(fmt.Sprintf(`{type: MeshExternalService, name: %s, labels: {app: outside},
				spec: {match: {type: HostnameGenerator, port: 80, protocol: http}, endpoints: [{address: 127.0.0.1, port: %d}]}}`, name, testbed.StartBackend(name).Port)))).To(beLive())
			Expect(testbed.Call(outbound, "GET /")).To(HaveField("Echo.Backend", name))
			deletion, err := global.Client.Delete(GinkgoT().Context(), api.Key{Type: api.MeshExternalServiceType, Mesh: api.DefaultMesh, Name: name})
			Expect(err).NotTo(HaveOccurred())
			Expect(wait(global, deletion.Revision)).To(beLive())
		}
	})
})
