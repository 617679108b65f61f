package nodrop_test

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// rejectedCluster passes Envoy's proto rules, and Envoy rejects it all the same.
const rejectedCluster = `{type: MeshProxyPatch, name: broken, spec: {targetRef: {kind: MeshService, name: web}, default: {appendModifications: [
	{cluster: {operation: Add, value: "{name: broken, type: EDS, connect_timeout: 1s}"}}]}}}`

func connectTimeout(seconds int) string {
	return fmt.Sprintf("{type: MeshTimeout, name: connect, spec: {to: [{targetRef: {kind: Mesh}, default: {connectionTimeout: %ds}}]}}", seconds)
}

var _ = Describe("a change that Envoy rejects", func() {
	forEachTransport(func(transport string) {
		It("is undone whole, stays shown, and is not what a restarted proxy gets", func() {
			w := startWorld(transport, mesh("ca-1", ""))
			w.startServer("v2", "next")
			w.apply(connectTimeout(11))
			w.startLoads("v1")
			isRejected := And(HaveField("State", rest.Rejected), HaveField("Rejection", ContainSubstring("broken")))
			activeClusters := func() string { return w.envoys["web"].Page("/config_dump?resource=dynamic_active_clusters") }
			isAsBefore := And(ContainSubstring(`"connect_timeout": "11s"`), Not(ContainSubstring(`"connect_timeout": "22s"`)))

			change := append(shiftTo("next"), rejectedCluster, connectTimeout(22))
			for i := range change {
				change[i] = inShop(change[i])
			}
			w.global.Apply(change...)
			Eventually(w.zone.Proxy("web")).Should(isRejected)
			Eventually(activeClusters).Should(isAsBefore)
			w.awaitAnswers("v1")

			By("keeping endpoints current beneath it")
			w.startServer("v3", "api")
			w.awaitAnswers("v3")

			By("not sending it again after a restart of the zone")
			Expect(w.zone.Stop()).To(BeZero())
			w.zone.Restart()
			Eventually(w.zone.Proxy("web")).Should(isRejected)
			w.awaitAnswers("v1")
			for protocol, load := range w.loads {
				Expect(load.Stop()).To(Succeed(), protocol)
			}
			Expect(w.stat("update_rejected")).To(BeEquivalentTo(1))

			By("restarting the proxy")
			w.envoys["web"].Kill()
			w.envoys["web"] = bed.Envoy(w.zone, "web", transport)
			Expect(activeClusters()).To(isAsBefore)
			Expect(testbed.AskTCP(w.ports["tcp"])).To(BeElementOf("v1", "v3"))
			Expect(w.zone.Proxy("web")()).To(isRejected)
			w.startLoads("v1")

			By("sending all of the change with the correction")
			w.delete(w.global, "MeshProxyPatch", "broken")
			w.awaitAnswers("v2")
			Expect(activeClusters()).To(ContainSubstring(`"connect_timeout": "22s"`))
			w.expectNoFailure("v2")
		})
	})

	It("leaves a restarted proxy the kind of key that its last good configuration needs", func() {
		w := startWorld("delta", mesh("ca-1", ""))
		onlyRSA := "{type: MeshTLS, name: rsa, spec: {rules: [{default: {tlsVersion: {max: TLS12}, tlsCiphers: [ECDHE-RSA-AES256-GCM-SHA384]}}]}}"
		w.global.Apply(inShop(onlyRSA), inShop(strings.Replace(rejectedCluster, "name: web", "name: api-tcp", 1)))
		Eventually(w.zone.Proxy("v1")).Should(HaveField("State", rest.Rejected))
		w.envoys["v1"].Kill()
		bed.Envoy(w.zone, "v1", "delta")
		Eventually(func() (string, error) { return testbed.AskTCP(w.ports["tcp"]) }).Should(Equal("v1"))
	})

	It("does not keep `proxy run` from starting the proxy again", func() {
		zone, port := bed.Zone("east"), bed.Port()
		zone.Apply(mesh("", ""))
		file := testbed.File("web.yaml", fmt.Sprintf(`{type: Dataplane, mesh: shop, name: web, networking: {address: 127.0.0.1,
			inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: web}}]}}`, port, testbed.StartTCPBackend("web")))
		proxy := bed.Start("kdsctl", nil, "--api", zone.URL, "proxy", "run", "-f", file)
		Eventually(proxy.Log).Should(ContainSubstring("the proxy is ready"))
		zone.Apply(inShop(rejectedCluster))
		Eventually(zone.Proxy("web")).Should(HaveField("State", rest.Rejected))
		Expect(proxy.Stop()).To(BeZero())

		proxy.Start()
		Eventually(proxy.Log).Should(MatchRegexp("(?s)last good configuration.*broken.*the proxy is ready"))
		Expect(testbed.AskTCP(port)).To(Equal("web"))
		Expect(proxy.Stop()).To(BeZero())
	})
})
