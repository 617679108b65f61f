package observe_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("a reference that does not resolve", func() {
	It("shows on its resource, in each zone and on the global, with no proxy connected", func() {
		dataplane := func(name string) string {
			return `{type: Dataplane, name: ` + name + `, networking: {address: 127.0.0.1, inbound: [{port: 1, tags: {kuma.io/service: ` + name + `}}]}}`
		}
		file := testbed.File("slow.yaml", `type: MeshTimeout
name: slow
spec:
  to:
    - targetRef: {kind: MeshService, name: cart}
      default: {idleTimeout: 1s}
`)
		global := bed.Global()
		east, west := bed.JoinedZone(global, "east"), bed.JoinedZone(global, "west")
		east.Apply(dataplane("web"))
		Eventually(global.Names(api.DataplaneType)).Should(HaveLen(1))
		Expect(global.Kdsctl("apply", "-f", file).Stderr).To(MatchRegexp(`slow.yaml:5:.*spec.to\[0\].targetRef: no inbound has the service tag cart`))
		shown := func(at *testbed.ControlPlane) string { return at.Kdsctl("get", "meshtimeout", "slow").Stderr }
		Eventually(shown).WithArguments(east).Should(HavePrefix("unresolved: meshtimeout/slow: spec.to[0].targetRef: no inbound"))

		printed := global.Kdsctl("get", "meshtimeout", "slow", "-o", "yaml").OK()
		Expect(printed).To(ContainSubstring("unresolved:"))
		Expect(global.Kdsctl("apply", "-f", testbed.File("again.yaml", printed)).OK()).To(ContainSubstring("meshtimeout/slow unchanged"))

		west.Apply(dataplane("cart"))
		Eventually(shown).WithArguments(global).Should(BeEmpty())
		Eventually(shown).WithArguments(west).Should(BeEmpty())
		Expect(east.Kdsctl("apply", "-f", file).Stderr).To(ContainSubstring("there is no MeshService cart"))
	})
})
