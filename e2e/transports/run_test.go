package transports_test

import (
	"fmt"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("kdsctl proxy run", Ordered, ContinueOnFailure, func() {
	var zone *testbed.ControlPlane
	BeforeAll(func() { zone = bed.Zone("east") })
	ready := func(resource string, flags ...string) *testbed.Process {
		GinkgoHelper()
		proxy := run(zone, resource, flags...)
		Eventually(proxy.Log).Should(ContainSubstring("the proxy is ready"))
		return proxy
	}

	It("runs an ingress and an egress, and leaves nothing of them", func() {
		for typ, advertised := range map[api.Type]string{api.ZoneIngressType: ", advertisedAddress: 127.0.0.1, advertisedPort: %[2]d", api.ZoneEgressType: ""} {
			proxy := ready(fmt.Sprintf("{type: %s, name: door, networking: {address: 127.0.0.1, port: %d"+advertised+"}}", typ, bed.Port()))
			Eventually(zone.Proxy("door")).Should(And(HaveField("Type", typ), HaveField("State", rest.Synced)))
			Expect(zone.Kdsctl("proxy", "stats", "door").OK()).To(ContainSubstring("cluster.kds_zone.ssl.handshake: 1"))
			Expect(zone.List(typ + "Insight")).To(HaveLen(1))
			Expect(proxy.Stop()).To(BeZero())
			Expect(append(zone.List(typ), zone.List(typ+"Insight")...)).To(BeEmpty())
			Eventually(zone.Proxy("door")).Should(BeZero())
		}
	})

	It("waits at its stop for a connection to a listener of the user's own", func() {
		port := bed.Port()
		zone.Apply(fmt.Sprintf(`{type: EnvoyConfig, name: edge, spec: {targetRef: {kind: Dataplane, name: edge},
			listeners: [{name: db, address: {socket_address: {address: 127.0.0.1, port_value: %d}}, filter_chains: [{filters: [{name: tcp, typed_config: {
				"@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy, stat_prefix: mine, cluster: mine}}]}]}],
			clusters: [{name: mine, load_assignment: {cluster_name: mine, endpoints: [{lb_endpoints: [
				{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: %d}}}}]}]}}]}}`, port, testbed.StartTCPBackend("db")))
		proxy := ready("{type: Dataplane, name: edge, networking: {address: 127.0.0.1}}", "--drain-time", "5m")
		session, err := testbed.Connect(port)
		Expect(err).NotTo(HaveOccurred())
		Expect(session.Ask()).To(Equal("db"))
		proxy.Signal(syscall.SIGTERM)
		Eventually(proxy.Log).Should(ContainSubstring("draining"))
		Consistently(session.Ask, 1500*time.Millisecond).Should(Equal("db"))
		Expect(session.Close()).To(Succeed())
		Expect(proxy.Wait()).To(BeZero())
	})

	It("opens more streams than the 1,024 that Envoy allows by default", func() {
		port, subsets := bed.Port(), make([]string, 1030)
		for i := range subsets {
			subsets[i] = fmt.Sprintf("{kind: MeshServiceSubset, name: wide, tags: {version: s%d}}", i)
		}
		zone.Apply(server("wide", "wide", "http", testbed.StartBackend("wide").Port, 0),
			`{type: MeshHTTPRoute, name: wide, spec: {to: [{targetRef: {kind: MeshService, name: wide}, rules: [
				{matches: [{path: {type: Exact, value: /other}}], default: {backendRefs: [`+strings.Join(subsets, ",")+`]}}]}]}}`)
		proxy := run(zone, caller("web", port, "wide"), "--transport", "grpc", "--timeout", "3m", "--log-level", "error")
		Eventually(answerAt(port)).WithTimeout(3 * time.Minute).Should(from("wide"))
		Eventually(zone.Proxy("web")).WithTimeout(time.Minute).Should(HaveField("State", rest.Synced))
		Expect(proxy.Stop()).To(BeZero())
	})
})
