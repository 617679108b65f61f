//go:build interop

package interop_test

import (
	"fmt"
	"os"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

func readFile(path string) string {
	GinkgoHelper()
	text, err := os.ReadFile(path)
	Expect(err).NotTo(HaveOccurred())
	return string(text)
}

var _ = Describe("kumactl against kds", Ordered, ContinueOnFailure, func() {
	var (
		global, zone     *testbed.ControlPlane
		onGlobal, onZone kumactl
	)
	BeforeAll(func() {
		global = bed.Global("--insecure")
		zone = ourZone("west", plaintext(global))
		onGlobal, onZone = kumactlFor(global.URL), kumactlFor(zone.URL)
		global.Apply(secret, timeout("kept", api.OriginGlobal, "9s"))
		zone.Apply(dataplane("web"), dataplane("idle"), timeout("own", api.OriginZone, "9s"))
		bed.Envoy(zone, "web", "delta")
		Eventually(global.Names(api.DataplaneType)).Should(HaveLen(2))
		awaitState(global, "west", rest.Synced)
	})

	It("applies, gets and deletes", func() {
		for _, idle := range []string{"11s", "12s"} {
			onGlobal.apply(timeout("slow", api.OriginGlobal, idle)).OK()
			Expect(onGlobal.run("get", "meshtimeout", "slow", "-o", "yaml").OK()).To(ContainSubstring("idleTimeout: " + idle))
		}
		Expect(onGlobal.run("get", "meshtimeouts").OK()).To(MatchRegexp(`default\s+slow`))
		onGlobal.run("delete", "meshtimeout", "slow").OK()
		Expect(global.Names(api.MeshTimeoutType)()).NotTo(ContainElement("slow"))
		Expect(onGlobal.run("delete", "meshtimeout", "slow")).To(HaveField("Stderr", ContainSubstring("there is no MeshTimeout")))
	})

	It("applies, gets and deletes protobuf types", func() {
		onGlobal.apply("{type: Mesh, name: other, meshServices: {mode: Exclusive}}").OK()
		Expect(onGlobal.run("get", "mesh", "other", "-o", "yaml").OK()).To(ContainSubstring("mode: Exclusive"))
		onGlobal.run("delete", "mesh", "other").OK()
		Expect(onGlobal.run("get", "meshes").OK()).To(And(ContainSubstring("default"), Not(ContainSubstring("other"))))
		onZone.apply(dataplane("brief")).OK()
		Expect(onZone.run("get", "dataplanes").OK()).To(ContainSubstring("kuma.io/service=brief"))
		onZone.run("delete", "dataplane", "brief").OK()
		Expect(zone.Names(api.DataplaneType)()).NotTo(ContainElement("brief"))
	})

	DescribeTable("shows why a write is refused", func(document, reason string) {
		Expect(onGlobal.apply(document)).To(And(HaveField("Code", 1), HaveField("Stderr", ContainSubstring(reason))))
	},
		Entry("of a legacy policy", legacyRetry, "Use MeshRetry"),
		Entry("of a setting that kds zones do not enforce", securedMesh, "--allow-unenforced"),
	)

	It("inspects zones", func() {
		Expect(onGlobal.run("inspect", "zones").OK()).To(MatchRegexp(`west\s+Online`))
	})

	It("inspects dataplanes, on the zone and on the global", func() {
		for _, on := range []kumactl{onZone, onGlobal} {
			Eventually(func() string { return on.run("inspect", "dataplanes").OK() }).Should(And(MatchRegexp(`web.*Online`), MatchRegexp(`idle.*Offline`)))
		}
		Expect(onGlobal.run("inspect", "dataplane", find(global, api.DataplaneType, "web")().Name, "--type", "stats").OK()).To(ContainSubstring("server.live: 1"))
	})

	for _, format := range []string{"universal", "kubernetes"} {
		DescribeTable("exports in the format "+format, func(profile string, types ...api.Type) {
			var exported []api.Type
			for _, r := range testbed.Parse(readFile(onGlobal.export(profile, "--format", format, "--include-admin"))) {
				if !slices.Contains(exported, r.Type) && !api.NewTypes().Get(r.Type).Insight {
					exported = append(exported, r.Type)
				}
			}
			if profile != "federation" {
				types = append(types, api.MeshTimeoutType, api.MeshRetryType, api.MeshCircuitBreakerType)
			}
			Expect(exported).To(ConsistOf(append(types, api.MeshType, api.SecretType)))
		},
			Entry(nil, "federation"),
			Entry(nil, "federation-with-policies"),
			Entry(nil, "no-dataplanes", api.ZoneType),
			Entry(nil, "all", api.ZoneType, api.DataplaneType),
		)
	}

	It("exports more than one page", func() {
		var documents []string
		for i := range 1100 {
			documents = append(documents, timeout(fmt.Sprint("many-", i), api.OriginGlobal, "1s"))
		}
		global.Apply(documents...)
		Expect(readFile(onGlobal.export("all"))).To(WithTransform(func(text string) int {
			return len(slices.DeleteFunc(testbed.Parse(text), func(r *api.Resource) bool { return r.Type != api.MeshTimeoutType }))
		}, Equal(len(global.List(api.MeshTimeoutType)))))
	})
})
