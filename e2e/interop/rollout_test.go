//go:build interop

package interop_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

var _ = Describe("a staged rollout", func() {
	It("holds a Kuma zone back until its wave, and is gated there on stored", func() {
		global := bed.Global("--insecure")
		zone := kumaZone("east", "grpc://"+global.Address)
		zone.awaitDefaults()
		global.Apply(timeout("slow", api.OriginGlobal, "7s"))
		global.Apply("{type: RolloutPlan, name: manual, spec: {selector: {types: [MeshTimeout]}, waves: [{name: kuma, zones: [east], waitForPromote: true}]}}")
		global.Apply(timeout("slow", api.OriginGlobal, "8s"), timeout("new", api.OriginGlobal, "1s"))
		awaitState(global, "east", rest.Synced)
		Expect(specOf(zone.ControlPlane, api.MeshTimeoutType, "slow")()).To(ContainSubstring("7s"))
		Expect(zone.Names(api.MeshTimeoutType)()).NotTo(ContainElement("new"))

		global.Kdsctl("rollout", "promote").OK()
		Expect(global.Kdsctl("rollout", "status", "--wait").OK()).To(MatchRegexp(`gated on stored.*: east`))
		Expect(specOf(zone.ControlPlane, api.MeshTimeoutType, "slow")()).To(ContainSubstring("8s"))
		Expect(zone.Names(api.MeshTimeoutType)()).To(ContainElement("new"))
	})
})
