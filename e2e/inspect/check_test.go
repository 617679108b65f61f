package inspect_test

import (
	"context"
	"fmt"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

func timeout(name, labels, app, value string) string {
	return fmt.Sprintf(`{type: MeshTimeout, mesh: shop, name: %s, labels: {%s}, spec: {targetRef: {kind: Dataplane, labels: {app: %s}},
		to: [{targetRef: {kind: MeshService, name: backend}, default: {connectionTimeout: 3s, http: {requestTimeout: %s}}}]}}`, name, labels, app, value)
}

func caller(name, labels string) string {
	return fmt.Sprintf(`{type: Dataplane, mesh: shop, name: %s, labels: {%s}, networking: {address: 127.0.0.1,
		inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: %[1]s}}], outbound: [{port: %[5]d, tags: {kuma.io/service: backend}}]}}`,
		name, labels, bed.Port(), bed.Port(), bed.Port())
}

func addCluster(name, fields string) string {
	return fmt.Sprintf(`{type: MeshProxyPatch, mesh: shop, name: %s, spec: {targetRef: {kind: Dataplane, labels: {app: web}},
		default: {appendModifications: [{cluster: {operation: Add, value: %q}}]}}}`, name, "{name: "+name+", connect_timeout: 1s, "+fields+"}")
}

// rejectedCluster passes Envoy's proto rules, and Envoy rejects it all the same.
func rejectedCluster(name string) string { return addCluster(name, "type: EDS") }

func ends(code int, pattern string) types.GomegaMatcher {
	return And(HaveField("Stdout", MatchRegexp(pattern)), HaveField("Code", code))
}

var _ = Describe("a global with proxies on ADS, REST and files", Ordered, ContinueOnFailure, func() {
	var global, east *testbed.ControlPlane
	var web *testbed.Envoy
	var files *testbed.Process
	callers := []string{"web", "polls", "files"}
	kdsctl := func(args ...string) testbed.Result { return global.Kdsctl(append(args, "-m", "shop")...) }
	checking := func(args ...string) func() testbed.Result {
		return func() testbed.Result { return kdsctl(append([]string{"check"}, args...)...) }
	}
	remove := func(from *testbed.ControlPlane, typ api.Type, name string) {
		Expect(from.Client.Delete(context.Background(), api.Key{Type: typ, Mesh: "shop", Name: name})).Error().NotTo(HaveOccurred())
	}

	BeforeAll(func() {
		global = bed.Global()
		global.Apply(`{type: Mesh, name: shop, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}`, timeout("web", "", "web", "5s"))
		east = bed.JoinedZone(global, "east")
		east.Apply(caller("web", "app: web, k8s.kuma.io/namespace: front"), caller("polls", "app: web"),
			fmt.Sprintf(`{type: Dataplane, mesh: shop, name: backend, networking: {address: 127.0.0.1,
				inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: backend, kuma.io/protocol: http}}]}}`, bed.Port(), bed.Port()))
		files = bed.Start("kdsctl", nil, "--api", east.URL, "proxy", "run", "--transport", "file", "--drain-time", "1s", "-f", testbed.File("files.yaml", caller("files", "app: web")))
		web = bed.Envoy(east, "web", "delta")
		bed.Envoy(east, "polls", "rest")
		Eventually(files.Log).Should(ContainSubstring("the proxy is ready"))
		Eventually(global.Names(api.DataplaneType)).Should(HaveLen(4))
		east.Settle(global)
	})

	It("shows each proxy, also one with a namespace and a plain name", func() {
		for _, name := range callers {
			Eventually(func() string { return kdsctl("proxy", "show", name).OK() }).Should(And(
				MatchRegexp(`(?s)CDS +synced +2 +[1-9].*EDS +synced +\d +[1-9].*SDS +synced +2 +[1-9].*LDS +synced +2 +[1-9].*RDS +synced +1 +[1-9].*ECDS +synced +\d +[1-9]`),
				MatchRegexp(`to backend +http.requestTimeout +5s +meshtimeout/web; over meshtimeout/mesh-timeout`), Not(ContainSubstring("estimated"))), name)
		}
		for verb, wanted := range map[string]string{"config": "dynamic_listeners", "stats": "cds.update_success", "clusters": "backend"} {
			Expect(kdsctl("proxy", verb, "web").OK()).To(ContainSubstring(wanted))
		}
		Eventually(global.Proxy("web")).Should(And(HaveField("Zone", "east"), HaveField("State", rest.Synced)))
	})

	It("says which zones and proxies a change would alter", func() {
		before := global.Revision()
		dryRun := func(on *testbed.ControlPlane, document string) []rest.ZonePreview {
			preview, err := on.Client.Preview(context.Background(), testbed.Parse(document), client.ApplyOptions{})
			Expect(err).NotTo(HaveOccurred())
			return preview.Zones
		}
		Expect(kdsctl("apply", "--dry-run", "-f", testbed.File("web.yaml", timeout("web", "", "web", "6s"))).OK()).
			To(MatchRegexp(`configured \(dry run\)\neast +3 affected, 1 unaffected +files, polls, web\n.*1 zone and change 3 proxies`))
		Expect(dryRun(global, timeout("web", "", "web", "5s"))).To(BeEmpty())
		Expect(dryRun(global, timeout("a", "to-zone.kds/west: 'true'", "web", "6s"))).To(BeEmpty())
		Expect(dryRun(global, timeout("weaker", "", "nobody", "6s"))).To(ConsistOf(HaveField("Affected", 0)))
		Expect(dryRun(global, timeout("zzz-weaker", "", "web", "6s"))).To(ConsistOf(HaveField("Affected", 0)))
		Expect(dryRun(east, timeout("zzz-stronger", "", "web", "6s"))).To(ConsistOf(HaveField("Affected", 3)))
		Expect(dryRun(global, `{type: Mesh, name: shop}`)).To(ConsistOf(HaveField("Affected", 4)))
		Expect(global.Client.History(context.Background(), client.HistoryOptions{})).NotTo(HaveField("Items", ContainElement(HaveField("Revision", BeNumerically(">", before)))))
	})

	It("follows a policy that is in effect to /config_dump", func() {
		for _, name := range callers {
			Eventually(checking("meshtimeout", "web", "--proxy", name)).Should(ends(0, `(?s)stored on the global.*selects `+name+`.*wins.*acknowledged.*ok +is in the dynamic part.*RDS`))
		}
		Eventually(checking("meshtimeout", "web")).Should(ends(0, "3 of the 3 proxies"))
		Expect(east.Kdsctl("check", "meshtimeout", "web", "-m", "shop", "--proxy", "web")).To(ends(0, "stored in zone east"))
	})

	It("names what is not stored, not sent, or selects another proxy", func() {
		global.Apply(timeout("west", "to-zone.kds/west: 'true'", "web", "6s"))
		Expect(checking("meshtimeout", "absent")()).To(ends(1, "FAIL +meshtimeout/absent in mesh shop not found"))
		Eventually(checking("meshtimeout", "west", "--proxy", "web")).Should(ends(1, "FAIL +zone east.*its labels address other zones"))
		Eventually(checking("meshtimeout", "west")).Should(ends(1, "FAIL +it selects no proxy"))
		Eventually(checking("meshtimeout", "web", "--proxy", "backend")).Should(ends(1, "FAIL +it does not select backend: .*app=web"))
	})

	It("names the policy that overrides it", func() {
		east.Apply(timeout("slow", "", "web", "30s"))
		DeferCleanup(remove, east, api.MeshTimeoutType, "slow")
		Eventually(checking("meshtimeout", "web")).Should(And(HaveField("Stderr", "arrived but overridden\n"),
			ends(1, `FAIL +to backend: http.requestTimeout is 30s, not 5s: meshtimeout/slow \(zone east\) takes precedence\nnext: kdsctl get meshtimeout slow -m shop -l kuma.io/zone=east`)))
		Eventually(checking("meshtimeout", "slow", "--proxy", "web")).Should(ends(0, "is in the dynamic part"))
	})

	It("tells a rejection on each transport, and blames no other policy for it", func() {
		east.Settle(global)
		global.Apply(rejectedCluster("broken"))
		DeferCleanup(remove, global, api.MeshProxyPatchType, "broken")
		for _, name := range callers {
			Eventually(checking("meshproxypatch", "broken", "--proxy", name)).Should(And(HaveField("Stderr", "rejected\n"),
				ends(1, `FAIL +`+name+` is on its last good configuration; rejected: CDS.*update_rejected is [1-9].*\nnext: .*rollout undo meshproxypatch broken`)))
		}
		Eventually(checking("meshtimeout", "web", "--proxy", "web")).Should(ends(0, "is in the dynamic part"))
		Expect(kdsctl("proxy", "show", "web").OK()).To(MatchRegexp(`CDS +rejected .* broken\n`))

		By("not passing a copy, which changes nothing more")
		Expect(kdsctl("apply", "--wait", "-f", testbed.File("copy.yaml", strings.Replace(rejectedCluster("broken"), "broken", "copy", 1)))).To(ends(1, "rejected meshproxypatch/broken"))
		remove(global, api.MeshProxyPatchType, "copy")

		By("keeping a second rejection apart, although REST gives both one reason")
		global.Apply(rejectedCluster("second"))
		DeferCleanup(remove, global, api.MeshProxyPatchType, "second")
		Eventually(checking("meshproxypatch", "second", "--proxy", "polls")).Should(ends(1, `next: .*rollout undo meshproxypatch second`))
		Eventually(func() map[rest.State]int { return global.Link("east").Behind }).Should(Equal(map[rest.State]int{rest.Rejected: len(callers)}))
	})

	It("blames the one of several writes that a slow proxy rejects", func() {
		east.Settle(global)
		web.Signal(syscall.SIGSTOP)
		DeferCleanup(web.Signal, syscall.SIGCONT)
		for _, document := range []string{addCluster("first", "type: STATIC"), addCluster("before", "type: STATIC"), rejectedCluster("broken"), addCluster("after", "type: STATIC")} {
			name := testbed.Parse(document)[0].Name
			global.Apply(document)
			DeferCleanup(remove, global, api.MeshProxyPatchType, name)
			Eventually(func() string { return kdsctl("status", "meshproxypatch", name).Stdout }).Should(ContainSubstring("web pending"))
		}
		web.Signal(syscall.SIGCONT)
		Eventually(checking("meshproxypatch", "before", "--proxy", "web")).Should(ends(1, `the cause is meshproxypatch/broken\n`))
	})

	It("shows no key that Envoy quotes from a field where it expects none", func() {
		const content = "MIGHAgEAMBMGByqGSM49"
		east.Settle(global)
		global.Apply(addCluster("quoted", `type: STATIC, transport_socket: {name: tls, typed_config: {"@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext,
			common_tls_context: {validation_context: {trusted_ca: {filename: "-----BEGIN PRIVATE KEY----- `+content+` -----END PRIVATE KEY-----"}}}}}`))
		DeferCleanup(remove, global, api.MeshProxyPatchType, "quoted")
		Eventually(global.Proxy("web")).Should(HaveField("Rejection", And(ContainSubstring("redacted"), Not(ContainSubstring(content)))))
		Expect(east.Log()).NotTo(ContainSubstring(content))
		global.Apply(addCluster("quoted", `type: STATIC, metadata: {filter_metadata: {mine: {pem: "-----BEGIN PRIVATE KEY----- `+content+` -----END PRIVATE KEY-----"}}}`))
		Eventually(checking("meshproxypatch", "quoted", "--proxy", "web")).Should(ends(0, "is in the dynamic part.*CDS quoted"))
		Expect(kdsctl("proxy", "config", "web").OK()).To(And(ContainSubstring(`"pem": "[a PRIVATE KEY, redacted]"`), Not(ContainSubstring(content))))
	})

	It("shows no credential that Envoy does not mark, and still finds its cluster in the dump", func() {
		east.Settle(global)
		global.Apply(addCluster("bearer", `type: STATIC, metadata: {filter_metadata: {mine: {access_token: sesame, header: {value: sesame, key: x-api-key}}}},
			health_checks: [{timeout: 1s, interval: 1s, healthy_threshold: 1, unhealthy_threshold: 1,
				http_health_check: {path: /shown, request_headers_to_add: [{header: {key: Authorization, value: sesame}}]}}]`))
		DeferCleanup(remove, global, api.MeshProxyPatchType, "bearer")
		Eventually(checking("meshproxypatch", "bearer", "--proxy", "web")).Should(ends(0, "is in the dynamic part.*CDS bearer"))
		Expect(kdsctl("proxy", "config", "web").OK()).To(And(ContainSubstring("/shown"), Not(ContainSubstring("sesame"))))
	})

	It("sees from Envoy's own counters that nothing arrives", func() {
		east.Settle(global)
		files.Signal(syscall.SIGSTOP) // its Envoy runs on
		DeferCleanup(files.Signal, syscall.SIGCONT)
		global.Apply(timeout("web", "", "web", "8s"))
		Eventually(global.Proxy("files")).Should(HaveField("State", rest.Pending))
		Eventually(checking("meshtimeout", "web", "--proxy", "files")).Should(And(HaveField("Stderr", "not arriving\n"),
			ends(1, `FAIL +files has not acknowledged it: update_success stayed at [1-9].*CDS version \w+`)))
	})

	It("tells a frozen proxy and an offline zone as not arriving", func() {
		Eventually(east.Proxy("web")).Should(HaveField("State", rest.Synced))
		web.Signal(syscall.SIGSTOP)
		DeferCleanup(web.Signal, syscall.SIGCONT)
		global.Apply(timeout("web", "", "web", "7s"))
		Eventually(east.Proxy("web")).Should(HaveField("State", rest.Pending))
		Eventually(checking("meshtimeout", "web", "--proxy", "web")).Should(And(HaveField("Stderr", "not arriving\n"), ends(1, "FAIL +web is connected and has not acknowledged")))

		east.Kill()
		DeferCleanup(east.Restart) // for `proxy run` to leave
		Eventually(checking("meshtimeout", "web", "--proxy", "polls")).Should(ends(1, "FAIL +zone east is offline.*\nnext: kdsctl zone show east"))
		Expect(kdsctl("proxy", "show", "polls").OK()).To(MatchRegexp(`(?s)state: +unknown.*estimated by the global.*http.requestTimeout +7s`))
	})
})
