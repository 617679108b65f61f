package edge_test

import (
	"fmt"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("a cluster that names a MeshService", Ordered, func() {
	const mtls = `, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}`
	var (
		global            *testbed.ControlPlane
		edge              site
		port, servicePort int
	)
	mesh := func(more string) string { return `{type: Mesh, name: default` + more + `}` }
	service := func(name string) string {
		return fmt.Sprintf(`{type: MeshService, name: %s, spec: {selector: {dataplaneTags: {kuma.io/service: %[1]s}}, ports: [{port: 80, targetPort: http, appProtocol: http}]}}`, name)
	}
	startServer := func(zone *testbed.ControlPlane, name, service string, port int) {
		zone.Apply(fmt.Sprintf(`{type: Dataplane, name: %s, networking: {address: 127.0.0.1, inbound: [
			{name: http, port: %d, servicePort: %d, tags: {kuma.io/service: %s, kuma.io/protocol: http}}]}}`, name, port, testbed.StartBackend(name).Port, service))
		bed.Envoy(zone, name, "delta")
	}
	permission := func(action string) string {
		return `{type: MeshTrafficPermission, name: edge, spec: {from: [{targetRef: {kind: MeshService, name: edge}, default: {action: ` + action + `}}]}}`
	}
	shop := func(service string) string {
		return envoyConfig("shop", list("listeners", listener("http", port, httpTo("shop"))), list("clusters",
			`{name: shop, connect_timeout: 7s, backendRef: {kind: MeshService, labels: {kuma.io/display-name: `+service+`}, port: 80}}`))
	}

	BeforeAll(func() {
		global, port, servicePort = bed.Global(), bed.Port(), bed.Port()
		global.Apply(shop("orders"), permission("Allow"))
		edge = startSite(bed.JoinedZone(global, "east", "--mtls-soak", "500ms"), "delta")
		edge.Apply(`{type: Dataplane, name: edge, labels: {app: edge}, networking: {address: 127.0.0.1, gateway: {tags: {kuma.io/service: edge}}}}`)
		startServer(edge.ControlPlane, "orders-1", "orders", servicePort)
		startServer(edge.ControlPlane, "billing-1", "billing", bed.Port())
	})

	It("answers 503 while there is no such service, and says why", func() {
		Eventually(answerAt(port)).Should(HaveField("Status", http.StatusServiceUnavailable))
		Expect(edge.Proxy("edge")().Problems).To(ContainElement(ContainSubstring("envoyconfig/shop: cluster shop has no endpoints: no MeshService has the labels")))
	})

	It("gets the endpoints, and then the mesh's mTLS with no failed request", func() {
		edge.Apply(service("orders"), service("billing"))
		Eventually(answerAt(port)).MustPassRepeatedly(10).Should(from("orders-1"))
		Expect(edge.envoy.Page("/config_dump")).To(ContainSubstring(`"connect_timeout": "7s"`))
		Expect(edge.envoy.Page("/clusters")).NotTo(ContainSubstring("meshservice:orders:80::"), "the mesh's own cluster is not sent as well")

		load := testbed.StartLoad(port)
		load.AwaitAnswers("orders-1", 20)
		global.Apply(mesh(mtls))
		Eventually(answerAt(servicePort)).Should(HaveField("Status", http.StatusForbidden), "plaintext is refused")
		load.AwaitAnswers("orders-1", 20)
		Expect(edge.envoy.Stat(`^cluster\.shop\.ssl\.handshake`)).To(BeNumerically(">", 0))

		By("moving the cluster to another service")
		global.Apply(shop("billing"))
		load.AwaitAnswers("billing-1", 20)
		Expect(load.Stop()).To(Succeed())
	})

	It("reaches a service of another zone through its ingress", func() {
		west := bed.JoinedZone(global, "west", "--mtls-soak", "500ms")
		west.Apply(service("stock"), fmt.Sprintf(
			`{type: ZoneIngress, name: ingress, networking: {address: 127.0.0.1, port: %d, advertisedAddress: 127.0.0.1, advertisedPort: %[1]d}}`, bed.Port()))
		startServer(west, "stock-1", "stock", bed.Port())
		bed.Envoy(west, "ingress", "delta")
		global.Apply(shop("stock"))
		Eventually(answerAt(port)).Should(from("stock-1"))
		global.Apply(shop("billing"))
		Eventually(answerAt(port)).Should(from("billing-1"))
	})

	It("is held to the mesh's permissions", func() {
		global.Apply(permission("Deny"))
		Eventually(answerAt(port)).Should(HaveField("Status", http.StatusForbidden))
	})

	It("takes no port of the mesh", func() {
		edge.Apply(`{type: EnvoyConfig, name: extra, spec: {targetRef: {kind: Dataplane, name: orders-1}, ` +
			list("listeners", listener("extra", servicePort, tcpTo("a"))) + `, ` + list("clusters", staticCluster("a", 1)) + `}}`)
		Eventually(edge.Proxy("orders-1")).Should(rejectedWith("of the mesh"))
		edge.Kdsctl("delete", "envoyconfig", "extra").OK()
		Eventually(edge.Proxy("orders-1")).Should(HaveField("State", rest.Synced))
	})
})
