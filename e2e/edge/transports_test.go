package edge_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = DescribeTable("An edge proxy outside ADS shifts its traffic and renews its certificate", func(transport string) {
	zone, port, securePort := bed.Zone("east", "--cluster-linger", "200ms"), bed.Port(), bed.Port()
	// The names are not fit for files or URLs.
	shop := func(cluster string, backend *testbed.Backend) string {
		socket := tlsSocket("DownstreamTlsContext", `tls_certificates: [{certificate_chain: {secret: shop-cert}, private_key: {secret: shop-key}}]`)
		return envoyConfig("shop", list("listeners", listener(`"../http"`, port, httpTo(cluster)), listener(`"tls ü"`, securePort, tcpTo(cluster), socket)),
			list("clusters", `{name: `+cluster+`, type: EDS, eds_cluster_config: {eds_config: {ads: {}}}}`), list("endpoints", assignment(cluster, backend.Port)))
	}
	first, second := newPair("first"), newPair("second")
	zone.Apply(append(first.secrets("shop"), shop(`"a/1"`, testbed.StartBackend("old")))...)
	proxy := bed.Start("kdsctl", []string{"TMPDIR=" + GinkgoT().TempDir()},
		"--api", zone.URL, "proxy", "run", "-f", testbed.File("edge.yaml", edgeProxy), "--transport", transport, "--concurrency", "2")
	Eventually(proxy.Log).Should(ContainSubstring("the proxy is ready"))
	Eventually(answerAt(port)).MustPassRepeatedly(10).Should(from("old"))

	load := testbed.StartLoad(port)
	load.AwaitAnswers("old", 20)
	zone.Apply(append(second.secrets("shop"), shop(`"a/2"`, testbed.StartBackend("shop")))...)
	Eventually(func() string { return zone.Kdsctl("proxy", "clusters", "edge").OK() }).Should(And(ContainSubstring("a/2"), Not(ContainSubstring("a/1"))))
	load.AwaitAnswers("shop", 20)
	Expect(load.Stop()).To(Succeed())
	second.awaitAt(securePort)
	Eventually(zone.Proxy("edge")).Should(HaveField("State", rest.Synced))
	Expect(proxy.Stop()).To(BeZero())
}, EntryDescription("over %s"), Entry(nil, "grpc"), Entry(nil, "grpc-delta"), Entry(nil, "rest"), Entry(nil, "file"))
