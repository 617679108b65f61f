//go:build interop

package interop_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// writer is a control plane of either kind, with its own way to apply.
type writer struct {
	*testbed.ControlPlane
	apply func(documents ...string)
}

func kdsWriter(plane *testbed.ControlPlane) writer {
	return writer{plane, func(documents ...string) { plane.Apply(documents...) }}
}

func kumaWriter(k *kuma) writer { return writer{k.ControlPlane, k.Apply} }

var _ = DescribeTableSubtree("a Kuma zone and a kds zone", Ordered, ContinueOnFailure, func(startGlobal func() writer) {
	var (
		global writer
		zones  map[string]writer
	)
	BeforeAll(func() {
		global = startGlobal()
		global.apply(exclusiveMesh)
		east := kumaZone("kuma", plaintext(global.ControlPlane))
		east.awaitDefaults()
		zones = map[string]writer{"kuma": kumaWriter(east), "kds": kdsWriter(ourZone("kds", plaintext(global.ControlPlane)))}
	})

	It("get a policy's creation, update and deletion from the global, under one name", func() {
		for _, idle := range []string{"11s", "12s"} {
			global.apply(timeout("slow", api.OriginGlobal, idle))
			for _, zone := range zones {
				Eventually(specOf(zone.ControlPlane, api.MeshTimeoutType, "slow")).Should(ContainSubstring(idle))
			}
		}
		ours, theirs := find(zones["kds"].ControlPlane, api.MeshTimeoutType, "slow")(), find(zones["kuma"].ControlPlane, api.MeshTimeoutType, "slow")()
		Expect(ours).To(And(HaveField("Name", theirs.Name), HaveField("Labels", theirs.Labels)))
		remove(global.ControlPlane, api.MeshTimeoutType, "slow")
		for _, zone := range zones {
			Eventually(zone.Names(api.MeshTimeoutType)).ShouldNot(ContainElement("slow"))
		}
	})

	DescribeTable("pass on a MeshService's creation, update and deletion, with no echo", func(from, to string) {
		owner, other := zones[from], zones[to]
		for port, text := range []string{`"port":80,`, `"port":81,`} {
			owner.apply(service("api", 80+port))
			Eventually(specOf(other.ControlPlane, api.MeshServiceType, "api")).Should(ContainSubstring(text))
		}
		Expect(find(other.ControlPlane, api.MeshServiceType, "api")().Labels).To(And(
			HaveKeyWithValue(api.ZoneLabel, from), HaveKeyWithValue(api.OriginLabel, "global")))

		// An echo would have arrived before this later change, which takes its path.
		other.apply(service("marker", 80))
		Eventually(owner.Names(api.MeshServiceType)).Should(ContainElement("marker"))
		for _, plane := range []writer{owner, other, global} {
			Expect(plane.Names(api.MeshServiceType)()).To(ConsistOf("api", "marker"))
		}

		remove(owner.ControlPlane, api.MeshServiceType, "api")
		remove(other.ControlPlane, api.MeshServiceType, "marker")
		for _, plane := range []writer{owner, other, global} {
			Eventually(plane.Names(api.MeshServiceType)).Should(BeEmpty())
		}
	},
		Entry("from Kuma to kds", "kuma", "kds"),
		Entry("from kds to Kuma", "kds", "kuma"),
	)

	It("keep a zone's own policy from the other zone", func() {
		for name, zone := range zones {
			zone.apply(timeout("of-"+name, api.OriginZone, "1s"))
		}
		Eventually(global.Names(api.MeshTimeoutType)).Should(ContainElements("of-kuma", "of-kds"))
		global.apply(timeout("marker", api.OriginGlobal, "1s"))
		for name, zone := range zones {
			Eventually(zone.Names(api.MeshTimeoutType)).Should(ConsistOf("of-"+name, "marker", "mesh-timeout-all-default", "mesh-gateways-timeout-all-default"))
		}
	})

	It("exchange the MeshServices that they generate, and their ZoneIngresses", func() {
		for name, zone := range zones {
			zone.apply(dataplane("in-"+name),
				"{type: ZoneIngress, name: "+name+", networking: {address: 127.0.0.1, port: 10001, advertisedAddress: 127.0.0.1, advertisedPort: 10001}}")
		}
		for _, zone := range zones {
			Eventually(zone.Names(api.MeshServiceType)).Should(ConsistOf("in-kuma", "in-kds"))
			Eventually(zone.Names(api.ZoneIngressType)).Should(ConsistOf("kuma", "kds"))
		}
		awaitState(zones["kds"].ControlPlane, "kds", rest.Synced)
	})
},
	Entry("under a kds global", func() writer { return kdsWriter(bed.Global("--insecure")) }),
	Entry("under a Kuma global", func() writer { return kumaWriter(kumaGlobal()) }),
)
