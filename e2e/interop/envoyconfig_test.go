//go:build interop

package interop_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

func envoyConfig(port, backend int) string {
	return fmt.Sprintf(`{type: EnvoyConfig, name: edge, spec: {targetRef: {kind: Dataplane, labels: {app: edge}},
  listeners: [{name: tcp, address: {socket_address: {address: 127.0.0.1, port_value: %d}}, filter_chains: [{filters: [{name: tcp, typed_config: {
    "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy, stat_prefix: tcp, cluster: shop}}]}]}],
  clusters: [{name: shop, load_assignment: {cluster_name: shop, endpoints: [{lb_endpoints: [{endpoint: {
    address: {socket_address: {address: 127.0.0.1, port_value: %d}}}}]}]}}]}}`, port, backend)
}

var _ = Describe("an EnvoyConfig", func() {
	It("is withheld from a Kuma zone and left out by kumactl, and both say so", func() {
		global := bed.Global("--insecure")
		global.Apply(envoyConfig(bed.Port(), bed.Port()), timeout("after", api.OriginGlobal, "1s"))
		zone := kumaZone("east", plaintext(global))
		Eventually(zone.Names(api.MeshTimeoutType)).Should(ContainElement("after"))
		awaitState(global, "east", rest.Synced)
		Expect(global.Kdsctl("zone", "show", "east").OK()).To(MatchRegexp(`envoyconfig/edge\W+the zone lacks the feature kds-envoy-config`))
		Expect(zone.Log()).NotTo(ContainSubstring("EnvoyConfig"))

		export := kumactlFor(global.URL).run("export", "--profile", "all")
		Expect(testbed.Parse(export.OK())).To(And(ContainElement(HaveField("Name", "after")), Not(ContainElement(HaveField("Name", "edge")))))
		Expect(export.Stdout + export.Stderr).To(ContainSubstring("EnvoyConfig"))
	})

	It("serves in a zone under a Kuma global, which never hears of it", func() {
		global := kumaGlobal()
		zone, port := ourZone("west", plaintext(global.ControlPlane)), bed.Port()
		zone.Apply(envoyConfig(port, testbed.StartBackend("shop").Port), `{type: Dataplane, name: edge, labels: {app: edge}, networking: {address: 127.0.0.1}}`)
		bed.Envoy(zone, "edge", "delta")
		awaitOnly(port, "shop")
		Eventually(global.Names(api.DataplaneType)).Should(ContainElement("edge"))
		awaitState(zone, "west", rest.Synced)
		Expect(zone.Link("west").Notes).To(ContainElement(ContainSubstring("envoyconfig/edge is withheld from the global")))
		Expect(global.Log()).NotTo(ContainSubstring("EnvoyConfig"))
	})
})
