package rollout_test

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
	"github.com/kds-mesh/kds/features"
)

// The mesh is not the default one, which has a policy of retries.
const (
	mesh = "{type: Mesh, name: shop, skipCreatingInitialPolicies: ['*']}"
	// rejected passes Envoy's proto rules, and Envoy rejects it all the same.
	rejected = `{type: MeshProxyPatch, mesh: shop, name: patch, spec: {default: {appendModifications: [
		{cluster: {operation: Add, value: "{name: broken, type: EDS, connect_timeout: 1s}"}}]}}}`
	mended = `{type: MeshProxyPatch, mesh: shop, name: patch, spec: {default: {appendModifications: [
		{cluster: {operation: Add, value: "{name: sound, type: STATIC, connect_timeout: 1s}"}}]}}}`
)

func plan(name, onFailure, second string) string {
	return fmt.Sprintf("{type: RolloutPlan, name: %s, spec: {onFailure: %s, waves: [{name: first, zones: [one]}, {name: second, zones: [two], %s}]}}", name, onFailure, second)
}

// stamp makes each request say which edition of the configuration its proxy has.
func stamp(edition string) string {
	return `{type: MeshHTTPRoute, mesh: shop, name: stamp, spec: {to: [{targetRef: {kind: MeshService, name: web}, rules: [{matches: [{path: {type: PathPrefix, value: /}}],
		default: {filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: x-edition, value: ` + edition + `}]}}]}}]}]}}`
}

var _ = Describe("a staged rollout", Ordered, func() {
	var (
		global *testbed.ControlPlane
		sites  []*site
		loads  []*testbed.Load
	)
	editions := func() string { return editionsOf(sites) }
	stage := func(plan string, documents ...string) api.Revision {
		GinkgoHelper()
		applied, err := global.Client.Apply(context.Background(), testbed.Parse(strings.Join(documents, "\n---\n")),
			client.ApplyOptions{ChangeOptions: client.ChangeOptions{Rollout: plan}})
		Expect(applied.Rollout, err).To(Equal(applied.Revision))
		return applied.Rollout
	}
	await := func(revision api.Revision) (rest.Rollout, error) {
		return global.Client.Rollout(context.Background(), revision, time.Minute)
	}

	BeforeAll(func() {
		global = bed.Global()
		global.Apply(mesh, stamp("a"), plan("undoing", "Rollback", ""), plan("halting", "Halt", ""), plan("manual", "Halt", "waitForPromote: true"))
		for _, name := range []string{"one", "two", "three"} {
			sites = append(sites, startSite(global, name))
		}
	})
	BeforeEach(func() {
		loads = nil
		for _, s := range sites {
			loads = append(loads, testbed.StartHTTPLoad(s.port, false))
			loads[len(loads)-1].AwaitAnswers(s.Name, 4)
		}
	})
	AfterEach(func() {
		for i, load := range loads {
			load.AwaitAnswers(sites[i].Name, 4)
			Expect(load.Stop()).To(Succeed())
		}
	})

	It("keeps what Envoy rejects from the second zone, rolls it back in the first, and fails no request", func() {
		const received = `kds_resources_total{direction="received",type=`
		staged := stage("undoing", rejected, stamp("b"))
		ended, err := await(staged)
		Expect(ended, err).To(And(HaveField("State", rest.RolloutAborted), HaveField("Reason", MatchRegexp(`^one/web \(rejected\).*broken`))))
		Expect(sites[0].envoy.Stat(`cds\.update_rejected`)).To(BeNumerically(">", 0))

		Eventually(func() ([]rest.Proxy, error) {
			return global.Client.ProxiesBehind(context.Background(), ended.EndRevision, time.Second)
		}).Should(BeEmpty())
		Expect(sites[0].Proxy("web")()).To(HaveField("State", rest.Synced))
		Expect(sites[0].List(api.MeshProxyPatchType)).To(BeEmpty())
		Expect(editions()).To(Equal("a a a"))
		Expect(sites[0].Metric(received+`"MeshProxyPatch"`)).To(Equal(2.0), "the patch and its removal")
		for _, later := range sites[1:] {
			Expect(later.Metric(received + `"MeshProxyPatch"`)).To(BeZero())
			Expect(later.Metric(received+`"MeshHTTPRoute"`)).To(Equal(1.0), "only the route from before")
		}
		Expect(global.Client.ProxiesBehind(context.Background(), staged, 0)).To(And(HaveLen(3), HaveEach(HaveField("State", rest.Rejected))))

		again := global.Kdsctl("apply", "-f", testbed.File("change.yaml", rejected+"\n---\n"+stamp("b")), "--rollout", "undoing")
		Expect(again.Code).To(Equal(1))
		Expect(again.Stderr).To(ContainSubstring("was aborted in rollout %d", staged))
	})

	It("halts if it is not to roll back, and takes a correction through all waves", func() {
		Expect(await(stage("halting", rejected, stamp("c")))).To(HaveField("State", rest.RolloutHalted))
		Expect(global.Metric("kds_rollouts_halted")).To(Equal(1.0))
		Expect(global.Kdsctl("wait", "meshproxypatch", "patch", "-m", "shop")).To(testbed.Exit(1, `rejected by one/web. It is staged: kdsctl rollout status`, `two +held`))
		Expect(editions()).To(Equal("a a a"))
		Expect(await(stage("", mended))).To(HaveField("State", rest.RolloutCompleted))
		Eventually(editions).Should(Equal("c c c"))
	})

	It("is followed by apply --wait, which ends where it needs an operator, and shows whom it holds back", func() {
		apply := func(plan string, documents ...string) testbed.Result {
			return global.Kdsctl("apply", "--wait", "--rollout", plan, "-f", testbed.File("change.yaml", strings.Join(documents, "\n---\n")))
		}
		Expect(apply("halting", stamp("through"))).To(testbed.Exit(0, "is live: 3 of 3 zones"))
		Expect(editions()).To(Equal("through through through"))

		Expect(apply("undoing", rejected, stamp("never"))).To(testbed.Exit(1, `rejected|superseded`))
		Eventually(func() testbed.Result { return global.Kdsctl("rollout", "list") }).ShouldNot(testbed.Exit(0, "progressing"))
		Expect(global.Kdsctl("wait", "meshproxypatch", "patch", "-m", "shop")).To(testbed.Exit(0))
		Expect(editions()).To(Equal("through through through"))

		Expect(apply("manual", stamp("c"))).To(testbed.Exit(1, `two +held +it is in wave second of rollout \d+, which is waiting`))
		Expect(editions()).To(Equal("c through through"))
		Eventually(func() testbed.Result { return global.Kdsctl("zone", "list") }).Should(testbed.Exit(0, `one +synced`, `two +held .*waits for its wave of rollout \d+`))
		Expect(global.Kdsctl("wait", "meshhttproute", "stamp", "-m", "shop", "--zone", "one")).To(testbed.Exit(0))
		global.Kdsctl("rollout", "promote").OK()
		Expect(global.Kdsctl("wait", "meshhttproute", "stamp", "-m", "shop")).To(testbed.Exit(0))
		Expect(editions()).To(Equal("c c c"))
		Expect(global.Kdsctl("rollout", "status", "--wait", "meshhttproute", "stamp", "-m", "shop")).To(testbed.Exit(0))
		Expect(global.Kdsctl("zone", "list").OK()).NotTo(ContainSubstring("held"))
	})

	It("is not halted by a proxy that rejects something else", func() {
		other := strings.Replace(rejected, "name: patch", "name: other", 1)
		Expect(global.Kdsctl("apply", "--wait", "-f", testbed.File("other.yaml", other))).To(testbed.Exit(1, "rejected"))
		for _, s := range sites {
			Eventually(s.Proxy("web")).Should(HaveField("State", rest.Rejected))
		}
		Expect(await(stage("undoing", stamp("past")))).To(HaveField("State", rest.RolloutCompleted))
		Expect(editions()).To(Equal("past past past"))
		global.Kdsctl("delete", "meshproxypatch", "other", "-m", "shop", "--wait").OK()
		global.Kdsctl("apply", "--wait", "-f", testbed.File("stamp.yaml", stamp("c"))).OK()
	})

	It("outlasts a crash of the global, and gives a zone that joins meanwhile its wave's version", func() {
		staged := stage("manual", stamp("d"))
		Expect(await(staged)).To(HaveField("State", rest.RolloutWaiting))
		global.Kill()
		global.Restart()
		// Without the watermark it reports as little as a Kuma zone.
		joined := bed.JoinedZone(global, "four", brisk("--disable-feature", features.Watermark)...)
		stored := func() string { return joined.Kdsctl("get", "meshhttproute", "stamp", "-m", "shop", "-o", "yaml").OK() }
		for _, s := range sites {
			s.Settle(global)
		}
		Eventually(editions).Should(Equal("d c c"))
		Expect(stored()).To(ContainSubstring("value: c"))
		Eventually(func() ([]rest.Proxy, error) { return global.Client.ProxiesBehind(context.Background(), staged, 0) }).
			Should(And(HaveLen(3), HaveEach(HaveField("State", rest.Held))))

		By("crashing again while a wave is under way")
		sites[1].Signal(syscall.SIGSTOP)
		global.Kdsctl("rollout", "promote", "meshhttproute", "stamp", "-m", "shop").OK()
		global.Kill()
		sites[1].Signal(syscall.SIGCONT)
		global.Restart()
		Expect(global.Kdsctl("rollout", "status", "--wait", "--timeout", "1m").OK()).To(MatchRegexp(`(?s)is completed\n.*gated on stored.*: four\n`))
		Eventually(editions).Should(Equal("d d d"))
		Expect(stored()).To(ContainSubstring("value: d"))
		Expect(global.Kdsctl("rollout", "history", "--revision", fmt.Sprint(staged)).OK()).To(MatchRegexp(`(?s)staged under manual.*\n\+ +value: d`))

		By("not taking that zone's word for its proxies")
		joined.Apply("{type: Dataplane, mesh: shop, name: web, networking: {address: 127.0.0.1, inbound: [{port: 1, tags: {kuma.io/service: web}}]}}")
		Eventually(global.Names(api.DataplaneType)).Should(HaveLen(4))
		Expect(global.Kdsctl("wait", "meshhttproute", "stamp", "-m", "shop")).To(testbed.Exit(3, `four +unknown`, "whether it is live is unknown for zone four"))
		Expect(global.Kdsctl("check", "meshhttproute", "stamp", "-m", "shop")).To(testbed.Exit(1))
		Expect(global.Kdsctl("wait", "meshhttproute", "stamp", "-m", "shop", "--zone", "one,two,three")).To(testbed.Exit(0))
	})
})
