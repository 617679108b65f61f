//go:build kubernetes

package kubernetes_test

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("a Kubernetes zone and a Universal zone under one global", Ordered, func() {
	const inMesh = "kuma.io/sidecar-injection: enabled"
	var (
		kube                *release
		global, east, west  *testbed.ControlPlane
		web, first          *pod
		toAPI, toDB, toEast int
		toOutside           int
	)
	const apiByName = "{kind: MeshService, name: api}"

	BeforeAll(func() {
		global = bed.Global()
		west = bed.JoinedZone(global, "west", "--mtls-soak=100ms")
		global.Apply(`{type: Mesh, name: mesh, skipCreatingInitialPolicies: ['*'], meshServices: {mode: Everywhere}, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}`,
			`{type: MeshTrafficPermission, mesh: mesh, name: all, spec: {from: [{targetRef: {kind: Mesh}, default: {action: Allow}}]}}`,
			fmt.Sprintf(`{type: MeshExternalService, mesh: mesh, name: outside, spec: {match: {port: 80, protocol: http}, endpoints: [{address: 127.0.0.1, port: %d}]}}`, testbed.StartBackend("outside").Port))
		kube = startCluster().install("zone.joinSecret=join", "ingress.enabled=true", fmt.Sprint("ingress.port=", bed.Port()), "egress.enabled=true", fmt.Sprint("egress.port=", bed.Port()))
		east = kube.start("east", "--join-file", global.JoinFile("east"))
		east.Settle(global)
		toAPI, toDB, toEast, toOutside = bed.Port(), bed.Port(), bed.Port(), bed.Port()
		kube.addNamespace("shop", inMesh, "kuma.io/mesh: mesh")
		kube.addNamespace("data", inMesh, "kuma.io/mesh: mesh")
		kube.apply(serviceOf("data", "api"), podOf("data", "api-1", "api"),
			podOf("shop", "web", "web", fmt.Sprintf(`kds/outbounds: "%d=api.data:80, %d=db@west:80, %d=MeshExternalService/outside"`, toAPI, toDB, toOutside))).OK()
		first, web = kube.runPod("data", "api-1"), kube.runPod("shop", "web").setReady("True")
		ingress := kube.runDeployment("kds-ingress")
		kube.runDeployment("kds-egress")
		kube.kubectl("patch", "service/kds-ingress", "-n", system, "--subresource=status", "--type=merge", "-p", `{"status": {"loadBalancer": {"ingress": [{"ip": "`+ingress.ip+`"}]}}}`).OK()

		door := bed.Port()
		west.Settle(global)
		west.Apply(fmt.Sprintf(`{type: ZoneIngress, name: ingress, networking: {address: 127.0.0.1, port: %d, advertisedAddress: 127.0.0.1, advertisedPort: %[1]d}}`, door),
			`{type: MeshService, mesh: mesh, name: db, spec: {selector: {dataplaneTags: {kuma.io/service: db}}, ports: [{port: 80, targetPort: http, appProtocol: http}]}}`,
			fmt.Sprintf(`{type: Dataplane, mesh: mesh, name: db, networking: {address: 127.0.0.1,
  inbound: [{name: http, port: %d, servicePort: %d, tags: {kuma.io/service: db, kuma.io/protocol: http}}],
  outbound: [{port: %d, backendRef: {kind: MeshService, labels: {kuma.io/display-name: api, k8s.kuma.io/namespace: data}, port: 80}}]}}`, bed.Port(), testbed.StartBackend("db").Port, toEast))
		bed.Envoy(west, "ingress", "delta")
		bed.Envoy(west, "db", "delta")
	})

	It("sends callers to a Pod once it is ready, and traffic across the zones both ways and out through the egress", func() {
		Eventually(answerOf(toAPI)).Should(Equal("503"))
		first.setReady("True")
		Eventually(answerOf(toAPI)).Should(Equal("api-1"))
		Eventually(answerOf(toDB)).Should(Equal("db"))
		Eventually(answerOf(toEast)).Should(Equal("api-1"))
		Eventually(answerOf(toOutside)).Should(Equal("outside"))
		Eventually(kube.field("data", "dataplane/api-1", "{.spec.networking.inbound[0].tags.kuma\\.io/service}")).Should(Equal("api_data_svc_80"))
		Eventually(kube.field("data", "meshservice/api", "{.spec.state}")).Should(Equal("Available"))
	})

	It("takes a Pod that is deleted from its callers, and fails no request", func() {
		kube.apply(podOf("data", "api-2", "api")).OK()
		load := testbed.StartLoad(toAPI)
		second := kube.runPod("data", "api-2").setReady("True")
		load.AwaitAnswers("api-2", 10)
		kube.kubectl("delete", "pod/api-2", "-n", "data", "--wait=false").OK()
		Expect(second.Stop()).To(BeZero())
		load.AwaitAnswers("api-1", 10)
		Expect(load.Stop()).To(Succeed())
		kube.kubectl("delete", "pod/api-2", "-n", "data", "--force").OK()
		Eventually(east.Names(api.DataplaneType)).Should(ConsistOf("web", "api-1"))
		Eventually(kube.field("data", "dataplanes", "{.items[*].metadata.name}")).Should(Equal("api-1"))
	})

	It("keeps a Pod with a broken annotation as it was, but only while it is ready", func() {
		kube.apply(podOf("data", "api-3", "api")).OK()
		third := kube.runPod("data", "api-3").setReady("True")
		Eventually(answerOf(toAPI)).Should(Equal("api-3"))
		kube.kubectl("annotate", "pod/api-3", "-n", "data", "kds/outbounds=nonsense").OK()
		Eventually(kube.field("data", "events", "{.items[*].message}")).Should(ContainSubstring(`kds/outbounds: "nonsense": must be LOCAL_PORT=`))
		Eventually(answerOf(toAPI)).Should(Equal("api-3"))
		third.setReady("False")
		Eventually(east.Names(api.DataplaneType)).Should(ConsistOf("web", "api-1"))
		kube.kubectl("delete", "pod/api-3", "-n", "data", "--force").OK()
	})

	It("shows a policy of the global read-only, and a pin in its conditions", func() {
		global.Apply(`{type: MeshHTTPRoute, mesh: mesh, name: down, spec: ` + stamping("{kind: MeshService, labels: {kuma.io/display-name: db}}", "global") + `}`)
		name := kube.field(system, "meshhttproutes", "{.items[*].metadata.name}")
		Eventually(name).Should(HavePrefix("down-"))
		copied := "meshhttproute/" + name()
		kube.awaitLive(system, copied)
		Expect(stampOf(toDB)()).To(Equal("global"))
		Expect(kube.kubectl("get", "kds", "-n", system).OK()).To(MatchRegexp(`meshhttproute.kuma.io/down-\w+ +True +True +Synced +global`))
		Expect(kube.kubectl("label", copied, "-n", system, "mine=true")).To(testbed.Exit(1, "read-only copy; change it on the global"))
		Expect(kube.kubectl("delete", copied, "-n", system)).To(testbed.Exit(1, "read-only copy"))
		Expect(kube.kubectl("get", "secrets", "-A", "-o", "name").OK()).NotTo(ContainSubstring("ca-builtin"))

		By("repairing what gets past the webhook")
		kube.kubectl("delete", copied, "-n", system, "--as=system:kube-controller-manager", "--as-group=system:masters").OK()
		Eventually(name).Should(HavePrefix("down-"))

		global.Apply(`{type: MeshHTTPRoute, mesh: mesh, name: down, spec: ` + stamping("{kind: MeshService, labels: {kuma.io/display-name: db}}", "second") + `}`)
		Eventually(stampOf(toDB)).Should(Equal("second"))
		east.Kdsctl("pin", "previous", "meshhttproute", "down", "-m", "mesh").OK()
		Eventually(kube.condition(system, copied, "Live")).Should(HavePrefix("False Pinned"))
		east.Kdsctl("pin", "release", "meshhttproute", "down", "-m", "mesh").OK()
		global.Kdsctl("delete", "meshhttproute", "down", "-m", "mesh").OK()
		Eventually(name).Should(BeEmpty())
	})

	It("sends a producer's policy to callers in all zones, and keeps a consumer's to its namespace", func() {
		const labels = "labels: {kuma.io/mesh: mesh}"
		for _, value := range []string{"one", "two", "producer"} {
			kube.apply(custom("MeshHTTPRoute", "data/stamp", stamping(apiByName, value), labels)).OK()
			kube.awaitLive("data", "meshhttproute/stamp")
			Expect(stampOf(toAPI)()).To(Equal(value))
		}
		Eventually(stampOf(toEast)).Should(Equal("producer"))

		kube.apply(custom("MeshHTTPRoute", "shop/stamp", stamping("{kind: MeshService, name: api, namespace: data}", "consumer"), labels)).OK()
		kube.awaitLive("shop", "meshhttproute/stamp")
		Expect(stampOf(toAPI)()).To(Equal("consumer"))
		Eventually(global.Names(api.MeshHTTPRouteType)).Should(HaveExactElements("stamp", "stamp"), "the namespaces keep their names apart")
		west.Settle(global)
		Expect(stampOf(toEast)()).To(Equal("producer"))

		Expect(east.Kdsctl("delete", "meshhttproute", "stamp.shop", "-m", "mesh")).To(testbed.Exit(1, "owned by Kubernetes"))
		exported := testbed.File("stamp.yaml", kube.kubectl("get", "meshhttproute/stamp", "-n", "shop", "-o", "yaml").OK())
		Expect(east.Kdsctl("apply", "-f", exported)).To(testbed.Exit(1, "owned by Kubernetes"))
		kube.kubectl("delete", "meshhttproute/stamp", "-n", "shop").OK()
		Eventually(stampOf(toAPI)).Should(Equal("producer"))
	})

	It("writes Envoy's rejection into the conditions", func() {
		kube.apply(custom("MeshProxyPatch", "shop/broken", rejectedPatch, "labels: {kuma.io/mesh: mesh}")).OK()
		Eventually(kube.condition("shop", "meshproxypatch/broken", "Live")).Should(MatchRegexp(`^False Rejected: zone east: .*web.* rejected: CDS: .*broken`))
		Expect(kube.condition("shop", "meshproxypatch/broken", "Stalled")()).To(HavePrefix("True"))
		Expect(kube.condition("shop", "meshproxypatch/broken", "Accepted")()).To(HavePrefix("True"))
		Expect(answerOf(toAPI)()).To(Equal("api-1"))
		kube.kubectl("delete", "meshproxypatch/broken", "-n", "shop").OK()
		Eventually(east.Proxy("web.shop")).Should(HaveField("State", rest.Synced))
	})

	It("writes a rejection that comes only with a later Pod", func() {
		kube.apply(custom("MeshProxyPatch", "shop/later", brokenForSome, "labels: {kuma.io/mesh: mesh}")).OK()
		kube.awaitLive("shop", "meshproxypatch/later")
		kube.apply(podOf("shop", "late", "late")).OK()
		late := kube.startPod("shop", "late")
		Eventually(kube.condition("shop", "meshproxypatch/later", "Live")).Should(HavePrefix("False Rejected"))
		late.Stop()
		kube.kubectl("delete", "pod/late", "-n", "shop", "--force").OK()
		kube.awaitLive("shop", "meshproxypatch/later")
	})

	It("counts as one byte each character that HTML escapes", func() {
		// The annotation of kubectl apply could not hold it.
		kube.feed("---\n"+custom("MeshAccessLog", "shop/markup", `{targetRef: {kind: Dataplane, labels: {app: none}}, to: [{targetRef: {kind: Mesh},
  default: {backends: [{type: File, file: {path: /dev/stdout, format: {type: Plain, plain: "`+strings.Repeat("<", 200_000)+`"}}}]}}]}`), "create", "-f", "-").OK()
		kube.awaitLive("shop", "meshaccesslog/markup")
		kube.kubectl("delete", "meshaccesslog/markup", "-n", "shop").OK()
	})

	It("gives up on a copy that is too large for etcd", func(ctx SpecContext) {
		// Go's JSON spells each "<" in six bytes, so the copy is larger than the resource may be.
		large := `{"type": "MeshAccessLog", "mesh": "mesh", "name": "large", "spec": {"targetRef": {"kind": "Dataplane", "labels": {"app": "none"}}, "to": [{"targetRef": {"kind": "Mesh"},
  "default": {"backends": [{"type": "File", "file": {"path": "/dev/stdout", "format": {"type": "Plain", "plain": "` + strings.Repeat("<", 300_000) + `"}}}]}}]}}`
		put, err := http.NewRequestWithContext(ctx, http.MethodPut, global.URL+"/meshes/mesh/meshaccesslogs/large", strings.NewReader(large))
		Expect(err).NotTo(HaveOccurred())
		put.Header.Set("Content-Type", "application/json")
		answer, err := http.DefaultClient.Do(put)
		Expect(err).NotTo(HaveOccurred())
		defer answer.Body.Close()
		Expect(answer).To(HaveHTTPStatus(http.StatusCreated))
		Eventually(east.Log).Should(MatchRegexp("does not take the copy.*MeshAccessLog"))
		global.Kdsctl("delete", "meshaccesslog", "large", "-m", "mesh").OK()
	})

	DescribeTable("refuses at kubectl apply", func(document func() string, reason string) {
		Expect(kube.apply(document())).To(testbed.Exit(1, reason))
	},
		Entry("a misspelt field", func() string {
			return custom("MeshTimeout", "shop/bad", `{to: [{targetRef: {kind: Mesh}, default: {idleTimout: 1s}}]}`)
		}, `spec.to\[0\].default: unknown field "idleTimout"; did you mean "idleTimeout"`),
		Entry("a producer that is a consumer too", func() string {
			return custom("MeshTimeout", "data/bad", `{to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 1s}}, {targetRef: `+apiByName+`, default: {idleTimeout: 1s}}]}`)
		}, "write two policies"),
		Entry("what belongs to the global", func() string { return custom("Mesh", "mine", "{}") }, "written to the global"),
		Entry("a Dataplane in the namespace of an application", func() string {
			return custom("Dataplane", "shop/bad", `{networking: {address: 10.0.0.1}}`)
		}, "must be kuma-system"),
		Entry("an outbound without a port", func() string { return podOf("shop", "bad", "bad", "kds/outbounds: 10001=api") }, "kds/outbounds.*needs the service's port"),
	)

	It("tells of a Service that cannot be in the mesh, in an Event", func() {
		kube.apply(`{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: bare}, spec: {ports: [{port: 80}]}}`).OK()
		Eventually(kube.field("shop", "events", "{.items[*].message}")).Should(ContainSubstring("it has no selector"))
	})

	DescribeTable("gives a Pod's configuration to no other", func(token func() string, reason string) {
		intruder := web.startProxy(token(), fmt.Sprint("--admin-port=", bed.Port()), fmt.Sprint("--ready-port=", bed.Port()))
		Eventually(intruder.Log).Should(ContainSubstring(reason))
	},
		Entry("Pod", func() string { return first.token("--audience=kds") }, "is not the proxy of the token's Pod"),
		Entry("audience", func() string { return web.token() }, "does not take the token"),
		Entry("user of its account", func() string { return kube.kubectl("create", "token", "default", "-n", "shop", "--audience=kds").OK() }, "bound to no Pod"),
	)

	It("keeps all that it has while the API server is down, also when it starts then", func() {
		load := testbed.StartLoad(toAPI)
		kube.apiServer.Kill()
		east.Kill()
		east.Restart()
		Eventually(east.Metric).WithArguments("kds_kubernetes_failures_total").Should(BeNumerically(">", 0))
		Expect(east.Metric("kds_kubernetes_unlisted")).To(BeEquivalentTo(1))
		Expect(east.Names(api.DataplaneType)()).To(ConsistOf("web", "api-1"))
		Expect(east.Names(api.MeshHTTPRouteType)()).To(ConsistOf("stamp"))
		load.AwaitAnswers("api-1", 10)
		Expect(load.Stop()).To(Succeed())

		By("following what was deleted while it was down itself")
		east.Kill()
		kube.apiServer.Start()
		kube.awaitReady()
		kube.kubectl("delete", "meshhttproute/stamp", "-n", "data", "--as=system:kube-controller-manager", "--as-group=system:masters").OK()
		east.Restart()
		Eventually(stampOf(toAPI)).WithTimeout(time.Minute).Should(BeEmpty())
		Expect(answerOf(toAPI)()).To(Equal("api-1"))
		Expect(east.Log()).NotTo(ContainSubstring("forbidden"), "the chart's RBAC is enough")
	})

	It("gets no ingress without the webhook, which Helm installs last", func() {
		kube.kubectl("delete", "mutatingwebhookconfiguration/kds").OK()
		early := strings.Replace(kube.podOfDeployment("kds-ingress"), "name: kds-ingress", "name: early", 1)
		Eventually(kube.feed).WithArguments("---\n"+early, "create", "--dry-run=server", "-f", "-").Should(testbed.Exit(1, "trailing whitespace"))
	})
})
