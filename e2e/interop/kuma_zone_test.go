//go:build interop

package interop_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("a Kuma zone under a kds global", func() {
	Context("with --insecure", Ordered, ContinueOnFailure, func() {
		var (
			global *testbed.ControlPlane
			link   *relay
			zone   *kuma
		)
		BeforeAll(func() {
			global = bed.Global("--insecure")
			link = startRelay(global.Address)
			zone = kumaZone("east", link.URL)
			zone.awaitDefaults()
		})

		It("is synced, with its version and features", func() {
			awaitState(global, "east", rest.Synced)
			index, err := zone.Client.Index(context.Background())
			Expect(err).NotTo(HaveOccurred())
			Expect(global.Link("east")).To(And(
				HaveField("Version", index.Version),
				HaveField("Features", ContainElements("hash-suffix", "producer-policy-flow")),
				HaveField("Withheld", BeEmpty()),
			))
		})

		It("gets policies under Kuma's names, and secrets", func() {
			global.Apply(timeout("slow", api.OriginGlobal, "7s"), secret)
			Eventually(find(zone.ControlPlane, api.MeshTimeoutType, "slow")).Should(HaveField("Name", "slow-zfbd2dz67fv2658c"))
			Eventually(specOf(zone.ControlPlane, api.SecretType, "password")).Should(ContainSubstring("b3BlbnNlc2FtZQ=="))
		})

		It("sends its Dataplanes, and answers an admin query for one", func() {
			zone.Apply(dataplane("web"))
			Eventually(find(global, api.DataplaneType, "web")).Should(HaveField("Labels", HaveKeyWithValue(api.ZoneLabel, "east")))
			// No proxy runs, so this is Kuma's own failure to reach the admin port.
			for _, output := range []string{"xds", "stats", "clusters"} {
				Eventually(func() error {
					_, err := global.Client.ProxyOutput(context.Background(), find(global, api.DataplaneType, "web")().Key, output)
					return err
				}).Should(MatchError(ContainSubstring("connection refused")))
			}
		})

		It("rewrites nothing on either side when it reconnects", func() {
			zone.Apply(timeout("own", api.OriginZone, "3s"))
			Eventually(global.Names(api.MeshTimeoutType)).Should(ContainElement("own"))
			awaitState(global, "east", rest.Synced)
			inZone, onGlobal := contents(zone.ControlPlane, modified, everyday()...), contents(global, modified, everyday()...)
			link.pointAt("")
			awaitState(global, "east", rest.Offline)
			link.pointAt(global.Address)
			awaitState(global, "east", rest.Synced)
			Expect(contents(zone.ControlPlane, modified, everyday()...)).To(Equal(inZone))
			Expect(contents(global, modified, everyday()...)).To(Equal(onGlobal))
		})

		It("catches up with deletions on both sides that were made while it was away", func() {
			global.Apply(timeout("down", api.OriginGlobal, "1s"))
			zone.Apply(service("up", 80))
			Eventually(zone.Names(api.MeshTimeoutType)).Should(ContainElement("down"))
			Eventually(global.Names(api.MeshServiceType)).Should(ContainElement("up"))
			link.pointAt("")
			awaitState(global, "east", rest.Offline)
			remove(global, api.MeshTimeoutType, "down")
			remove(zone.ControlPlane, api.MeshServiceType, "up")
			link.pointAt(global.Address)
			Eventually(zone.Names(api.MeshTimeoutType)).ShouldNot(ContainElement("down"))
			Eventually(global.Names(api.MeshServiceType)).ShouldNot(ContainElement("up"))
		})

		It("issues proxy tokens for a new mesh, with the key that the global made", func() {
			global.Apply("{type: Mesh, name: fresh}")
			Eventually(zone.Names(api.MeshType)).Should(ContainElement("fresh"))
			issue := func() testbed.Result {
				return zone.run("generate", "dataplane-token", "--mesh", "fresh", "--name", "web", "--valid-for", "1h")
			}
			Eventually(issue).Should(HaveField("Code", 0))
		})

		It("has its NACK shown on the global, until the cause is gone", func() {
			// Kuma keeps a secret of the zone's own, and rejects the global's of the same name.
			zone.Apply("{type: Secret, mesh: default, name: clash, labels: {kuma.io/origin: zone}, data: b3du}")
			global.Apply("{type: Secret, mesh: default, name: clash, data: b3RoZXI=}")
			awaitState(global, "east", rest.Rejected)
			Expect(global.Kdsctl("zone", "show", "east").OK()).To(MatchRegexp(`secret/clash.*already exists`))
			global.Apply(timeout("unblocked", api.OriginGlobal, "1s"))
			Eventually(zone.Names(api.MeshTimeoutType)).Should(ContainElement("unblocked"))
			remove(global, api.SecretType, "clash")
			awaitState(global, "east", rest.Synced)
		})
	})

	It("over TLS gets and loses nothing until it is admitted", func() {
		global := bed.Global()
		global.Apply(timeout("new", api.OriginGlobal, "7s"))
		// The zone is first filled by another global, so that it has something to lose.
		earlier := bed.Global()
		earlier.Apply(timeout("earlier", api.OriginGlobal, "7s"))
		earlier.Kdsctl("zone", "admit", "east").OK()
		link := startRelay(earlier.Address)
		roots := testbed.File("ca.pem", earlier.Kdsctl("ca").OK()+global.Kdsctl("ca").OK())
		zone := kumaZone("east", "grpcs"+link.URL[len("grpc"):], "KUMA_MULTIZONE_ZONE_KDS_ROOT_CA_FILE="+roots)
		awaitState(earlier, "east", rest.Synced)
		before := contents(zone.ControlPlane, modified, everyday()...)

		link.pointAt(global.Address)
		Eventually(zone.Log).Should(ContainSubstring("kdsctl zone admit east"))
		Expect(contents(zone.ControlPlane, modified, everyday()...)).To(Equal(before))
		Expect(global.Names(api.ZoneType)()).To(BeEmpty())

		global.Kdsctl("zone", "admit", "east").OK()
		awaitState(global, "east", rest.Synced)
		Expect(zone.Names(api.MeshTimeoutType)()).To(And(ContainElement("new"), Not(ContainElement("earlier"))))

		global.Kdsctl("zone", "expel", "east").OK()
		awaitState(global, "east", rest.Offline)
		Expect(zone.Names(api.MeshTimeoutType)()).To(ContainElement("new"))
	})

	It("keeps its legacy policies, and the global says so", func() {
		earlier := kumaGlobal()
		earlier.Apply(legacyRetry)
		link := startRelay(earlier.Address)
		zone := kumaZone("east", link.URL)
		retries := func() (string, error) { return testbed.Fetch(zone.URL + "/retries") }
		Eventually(retries).Should(ContainSubstring(`"old`))
		zone.Apply(`{type: MeshGateway, mesh: default, name: edge, labels: {kuma.io/origin: zone},
  selectors: [{match: {kuma.io/service: edge}}], conf: {listeners: [{port: 8080, protocol: HTTP}]}}`)

		global := bed.Global("--insecure")
		link.pointAt(global.Address)
		awaitState(global, "east", rest.Synced)
		Eventually(linkOf(global, "east")).Should(HaveField("Notes", ContainElements(
			MatchRegexp(`keeps whatever it has of them: .*\bRetry\b`), ContainSubstring("holds 1 of the type MeshGateway"),
		)))
		Expect(retries()).To(ContainSubstring(`"old`))
		Expect(testbed.Fetch(zone.URL + "/meshgateways")).To(ContainSubstring(`"edge"`))
	})
})
