//go:build kubernetes

package kubernetes_test

import (
	"fmt"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
	"github.com/kds-mesh/kds/internal/pgserver"
)

var _ = Describe("a global on Kubernetes and PostgreSQL", Ordered, func() {
	var (
		kube   *release
		global *testbed.ControlPlane
		store  string
		ports  = map[string]int{}
		zones  = map[string]*testbed.ControlPlane{}
	)
	route := func(value string, metadata ...string) string {
		return custom("MeshHTTPRoute", system+"/stamp", stamping("{kind: MeshService, name: backend}", value), metadata...)
	}

	BeforeAll(func() {
		server, err := pgserver.New()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(server.Close)
		database, err := server.NewDatabase()
		Expect(err).NotTo(HaveOccurred())
		store = "--store=" + server.URL(database)
		// As before Kubernetes 1.32, a watch cannot begin with the objects that there are.
		kube = startCluster("--feature-gates=WatchList=false").install("mode=global", "postgresSecret=database", "replicas=2")
		global = kube.start("", store)
		for _, name := range []string{"east", "west"} {
			zone := bed.JoinedZone(global, name, "--reconnect-backoff=100ms", "--max-backoff=500ms")
			ports[name] = bed.Port()
			zones[name] = zone
			zone.Apply(fmt.Sprintf(`{type: Dataplane, name: web, networking: {address: 127.0.0.1, outbound: [{port: %d, tags: {kuma.io/service: backend}}],
  inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: backend, kuma.io/protocol: http}}]}}`, ports[name], bed.Port(), testbed.StartBackend(name).Port))
			bed.Envoy(zone, "web", "delta")
		}
	})

	It("takes a mesh, its Secret and its policy from one file, in any order, and a policy before its mesh", func() {
		const labels = "labels: {kuma.io/mesh: shop}"
		applied := kube.apply(custom("MeshTimeout", system+"/slow", `{to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 9s}}]}`, labels),
			`{apiVersion: v1, kind: Secret, type: system.kuma.io/secret, metadata: {name: key, namespace: `+system+`, `+labels+`}, stringData: {value: s3cret}}`)
		Expect(applied).To(testbed.Exit(0, `Warning: mesh: there is no mesh "shop"`))
		Eventually(kube.condition(system, "meshtimeout/slow", "Accepted")).Should(HavePrefix("False Invalid"))
		Expect(global.Metric("kds_kubernetes_refused_objects")).To(BeNumerically(">", 0))
		kube.apply(custom("Mesh", "shop", "{}")).OK()
		kube.awaitLive(system, "meshtimeout/slow")
		Expect(global.Names(api.SecretType)()).To(ContainElement("key"))
		Expect(global.Kdsctl("delete", "mesh", "shop")).To(testbed.Exit(1, "owned by Kubernetes"))
		Expect(global.Kdsctl("rollout", "history", "meshtimeout", "slow."+system, "-m", "shop").OK()).To(ContainSubstring("kubernetes"))
		kube.kubectl("delete", "secret/key", "-n", system).OK()
		Eventually(global.Names(api.SecretType)).ShouldNot(ContainElement("key"))
		Expect(global.Log()).NotTo(ContainSubstring("s3cret"))
	})

	It("has listed the newest state, not that of the API server's cache", func() {
		Expect(kube.requests()).To(And(ContainElement(MatchRegexp(`^list .*/meshtimeouts`)), Not(ContainElement(MatchRegexp(`^list .*resourceVersion=0`)))))
	})

	It("mends conditions that another has written, even ones that it cannot read", func() {
		for _, status := range []string{`{"conditions": [{"type": "Live", "status": "False"}]}`, `{"revision": -1, "conditions": []}`} {
			kube.kubectl("patch", "meshtimeout/slow", "-n", system, "--subresource=status", "--type=merge", "-p", `{"status": `+status+`}`).OK()
			kube.awaitLive(system, "meshtimeout/slow")
		}
	})

	It("asks once for its namespace before it follows many deletions", func() {
		var many []string
		for i := range 5 {
			many = append(many, custom("MeshRetry", fmt.Sprint(system, "/many-", i), `{to: [{targetRef: {kind: Mesh}, default: {tcp: {maxConnectAttempt: 2}}}]}`, "labels: {kuma.io/mesh: shop}"))
		}
		kube.apply(many...).OK()
		Eventually(global.Names(api.MeshRetryType)).Should(ContainElements("many-0", "many-4"))
		global.Kill()
		kube.kubectl("delete", "meshretries", "--all", "-n", system, "--as=system:kube-controller-manager", "--as-group=system:masters").OK()
		before := len(kube.requests())
		global.Restart()
		Eventually(global.Names(api.MeshRetryType)).ShouldNot(ContainElement(HavePrefix("many")))
		var asked []string
		Expect(kube.requests()[before:]).To(ContainElement("get /api/v1/namespaces/"+system, &asked))
		Expect(asked).To(HaveLen(2), "one is at each start")
	})

	It("takes over the default mesh, and does not delete it under its proxies", func() {
		Expect(kube.apply(custom("Mesh", "default", "{}"))).To(testbed.Exit(0, "Kubernetes, which owns it from now on"))
		kube.awaitLive(system, "mesh/default")
		Expect(kube.kubectl("delete", "mesh/default")).To(testbed.Exit(1, "still has Dataplanes"))

		By("handing it back if the deletion gets past the webhook")
		kube.kubectl("delete", "mesh/default", "--as=system:kube-controller-manager", "--as-group=system:masters").OK()
		Eventually(global.Log).Should(ContainSubstring("now belongs to the REST API"))
		global.Apply(`{type: Mesh, name: default}`)
	})

	It("stages a change, shows its waves and its abort in the conditions, and keeps it aborted until it is retried", func() {
		kube.apply(route("stable")).OK()
		kube.awaitLive(system, "meshhttproute/stamp")
		Expect([]string{stampOf(ports["east"])(), stampOf(ports["west"])()}).To(HaveEach("stable"))
		const staged = "annotations: {kds/rollout: careful}"
		kube.apply(custom("RolloutPlan", "careful", `{waves: [{name: canary, zones: [east]}, {name: others, waitForPromote: true}]}`), route("new", staged)).OK()
		live := kube.condition(system, "meshhttproute/stamp", "Live")
		Eventually(live).Should(HavePrefix("False Held: zone west"))
		Eventually(stampOf(ports["east"])).Should(Equal("new"))
		Expect(stampOf(ports["west"])()).To(Equal("stable"))

		global.Kdsctl("rollout", "abort").OK()
		Eventually(live).Should(HavePrefix("False Aborted"))
		Eventually(stampOf(ports["east"])).Should(Equal("stable"))
		global.Kill()
		global.Restart()
		Eventually(global.Metric).WithArguments("kds_kubernetes_refused_objects").Should(BeEquivalentTo(1))
		Expect(global.Kdsctl("get", "meshhttproutes", "-o", "yaml").OK()).To(ContainSubstring("stable"))

		aborted := regexp.MustCompile(`kds/retry: "(\d+)"`).FindStringSubmatch(live())[1]
		kube.kubectl("annotate", "meshhttproute/stamp", "-n", system, "kds/retry="+aborted).OK()
		Eventually(live).Should(HavePrefix("False Held"))
		global.Kdsctl("rollout", "promote").OK()
		kube.awaitLive(system, "meshhttproute/stamp")
		Expect(stampOf(ports["west"])()).To(Equal("new"))
	})

	It("keeps one object of an aborted change aborted when another is taken back, and stages a deletion as its object said", func() {
		const staged = "annotations: {kds/rollout: careful}"
		idle := func(timeout string) string {
			return custom("MeshTimeout", system+"/idle", `{to: [{targetRef: {kind: Mesh}, default: {idleTimeout: `+timeout+`}}]}`, staged)
		}
		kube.apply(idle("7s")).OK()
		Eventually(kube.condition(system, "meshtimeout/idle", "Live")).Should(HavePrefix("False Held"))
		global.Kdsctl("rollout", "promote").OK()
		kube.awaitLive(system, "meshtimeout/idle")

		// Objects are one change only if they are close in time. Those that a start finds always are.
		whileDown := func(documents ...string) {
			global.Kill()
			kube.feed("---\n"+strings.Join(documents, "\n---\n"), "apply", "-f", "-", "--as=system:serviceaccount:"+system+":kds", "--as-group=system:masters").OK()
			global.Restart()
		}
		whileDown(idle("8s"), route("harmful", staged))
		Eventually(stampOf(ports["east"])).Should(Equal("harmful"))
		global.Kdsctl("rollout", "abort").OK()
		Eventually(kube.condition(system, "meshtimeout/idle", "Live")).Should(HavePrefix("False Aborted"))
		whileDown(idle("7s"))
		kube.awaitLive(system, "meshtimeout/idle")
		Expect(global.Kdsctl("get", "meshhttproutes", "-o", "yaml").OK()).NotTo(ContainSubstring("harmful"))
		Eventually(stampOf(ports["east"])).Should(Equal("new"))

		kube.kubectl("delete", "meshhttproute/stamp", "-n", system).OK()
		Eventually(stampOf(ports["east"])).Should(BeEmpty())
		Eventually(func() string { return global.Kdsctl("rollout", "status").Stdout }).Should(MatchRegexp(`others +waiting`))
		Expect(stampOf(ports["west"])()).To(Equal("new"))
		global.Kdsctl("rollout", "promote").OK()
		Eventually(stampOf(ports["west"])).Should(BeEmpty())
	})

	It("shows a zone's pin of a policy that was live, though nothing is written here", func() {
		zones["east"].Kdsctl("pin", "previous", "meshtimeout", "idle").OK()
		Eventually(kube.condition(system, "meshtimeout/idle", "Live")).Should(HavePrefix("False Pinned"))
		zones["east"].Kdsctl("pin", "release", "meshtimeout", "idle").OK()
		kube.awaitLive(system, "meshtimeout/idle")
	})

	It("goes on through another replica when the leader is lost", func() {
		other := bed.Global(store, "--kubernetes", "--kubeconfig", kube.account, "--webhook-addr", testbed.Loopback(bed.Port()))
		global.Kill()
		Eventually(other.Log).Should(ContainSubstring("listed the cluster"))
		global.Restart()
		kube.apply(route("after", "annotations: {kds/rollout: none}")).OK()
		kube.awaitLive(system, "meshhttproute/stamp")
		Expect(stampOf(ports["west"])()).To(Equal("after"))
		Expect(global.Metric("kds_replica_leader")).To(BeZero())
		Expect(global.Log()+other.Log()).NotTo(ContainSubstring("forbidden"), "the chart's RBAC is enough")
	})

	It("deletes nothing when it is pointed at another cluster, or when its namespace is deleted", func() {
		empty := startCluster().install("mode=global")
		global.Kill()
		moved := empty.start("", store)
		Eventually(moved.Log).Should(ContainSubstring("it is of another cluster"))
		Expect(moved.Names(api.MeshHTTPRouteType)()).To(ConsistOf("stamp"))
		Expect(moved.Names(api.MeshType)()).To(ConsistOf("default", "shop"))
		moved.Kdsctl("delete", "meshhttproute", "stamp."+system).OK()

		empty.apply(route("kept")).OK()
		Eventually(moved.Names(api.MeshHTTPRouteType)).Should(ConsistOf("stamp"))
		empty.kubectl("delete", "namespace", system, "--wait=false").OK()
		empty.kubectl("delete", "meshhttproute/stamp", "-n", system, "--as=system:kube-controller-manager", "--as-group=system:masters").OK()
		Eventually(moved.Log).Should(ContainSubstring(system + " is being deleted"))
		Expect(moved.Names(api.MeshHTTPRouteType)()).To(ConsistOf("stamp"))
	})
})
