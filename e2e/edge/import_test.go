package edge_test

import (
	"fmt"
	"io"
	"net"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("an imported file", func() {
	It("can be applied even if it is too large for YAML", func() {
		members := make([]string, 10_001)
		for i := range members {
			members[i] = fmt.Sprintf(`"m%d": 1`, i)
		}
		cluster := `{"name": "c", "type": "ORIGINAL_DST", "lb_policy": "CLUSTER_PROVIDED", "metadata": {"filter_metadata": {"many": {` + strings.Join(members, ",") + `}}}}`
		imported := bed.Run(`{"static_resources": {"clusters": [`+cluster+`]}}`, "kdsctl", "import", "-", "--name", "large")
		Expect(imported.Stderr).To(ContainSubstring("printed as JSON on one line"))
		Expect(bed.Run(imported.OK(), "kdsctl", "validate", "-f", "-").OK()).To(Equal("envoyconfig/large valid\n"))
	})

	It("does what it did in Envoy, with the extensions that kds does not link too", func() {
		port, greeting := bed.Port(), bed.Port()
		unlinked := `{name: mark, typed_config: {"@type": ` + extensions + `filters.http.cdn_loop.v3.CdnLoopConfig, cdn_id: edge.example, max_allowed_occurrences: 1}}`
		file := testbed.File("edge.yaml", fmt.Sprintf(`static_resources: {%s, %s}`,
			list("listeners", listener("http", port, httpTo("shop", unlinked)), listener("hello", greeting, filter("direct_response.v3.Config", `response: {inline_string: hello}`))),
			list("clusters", staticCluster("shop", testbed.StartBackend("shop").Port))))
		bed.Run("", bed.EnvoyPath, "--mode", "validate", "-c", file).OK()
		imported := bed.Run("", "kdsctl", "import", file)
		Expect(imported.Stderr).To(ContainSubstring("kds does not know the type envoy.extensions.filters.http.cdn_loop.v3.CdnLoopConfig"))

		startSite(bed.Zone("east"), "delta").serve(imported.OK())
		Eventually(answerAt(port)).Should(HaveField("Header", HaveKeyWithValue("Cdn-Loop", ConsistOf("edge.example"))))
		Eventually(func() ([]byte, error) {
			connection, err := net.Dial("tcp", testbed.Loopback(greeting))
			if err != nil {
				return nil, err
			}
			defer func() { _ = connection.Close() }()
			return io.ReadAll(connection)
		}).Should(BeEquivalentTo("hello"))
	})
})
