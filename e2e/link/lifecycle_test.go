package link_test

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("A zone", func() {
	It("is disabled, enabled and deleted, with all that it sent and nothing else", func() {
		global := bed.Global()
		east, west := bed.JoinedZone(global, "east"), bed.JoinedZone(global, "west")
		east.Apply(service("web"), `{type: MeshTimeout, name: to-web, labels: {kuma.io/policy-role: producer},
			spec: {to: [{targetRef: {kind: MeshService, name: web}, default: {idleTimeout: 1s}}]}}`)
		west.Apply(service("db"))
		inWest := func() []string {
			return append(west.Names(api.MeshServiceType)(), west.Names(api.MeshTimeoutType)()...)
		}
		withoutEast := And(ContainElement("db"), Not(ContainElement(HaveSuffix("web"))))
		Eventually(inWest).Should(ContainElements("web", "to-web"))
		global.Kdsctl("zone", "disable", "east").OK()
		Eventually(inWest).Should(withoutEast)
		global.Kdsctl("zone", "enable", "east").OK()
		Eventually(inWest).Should(ContainElements("web", "to-web"))

		Expect(global.Kdsctl("zone", "delete", "east").Stderr).To(ContainSubstring("the zone is connected"))
		east.Kill()
		awaitState(rest.Offline, global)
		Expect(global.Kdsctl("zone", "delete", "east").OK()).To(ContainSubstring("2 resources"))
		Eventually(inWest).Should(withoutEast)
		Expect(global.Names(api.MeshServiceType)()).To(ConsistOf("db"))
		Expect(global.Names(api.ZoneInsightType)()).To(ConsistOf("west"))

		By("coming back, since its token is still valid")
		east.Restart()
		Eventually(inWest).Should(ContainElements("web", "to-web"))
	})

	It("expires when it stays offline, and only then", func() {
		global := bed.Global("--zone-expiry", "1s")
		east := bed.JoinedZone(global, "east")
		bed.JoinedZone(global, "west")
		east.Apply(service("web"))
		Eventually(global.Names(api.MeshServiceType)).Should(HaveLen(1))
		east.Kill()
		Eventually(global.Names(api.ZoneType)).Should(ConsistOf("west"))
		Expect(global.List(api.MeshServiceType)).To(BeEmpty())
	})

	It("runs alone and joins later, keeping what it has", func() {
		const secret = `{type: Secret, name: own, data: YQ==}`
		east := bed.Zone("east")
		east.Apply(secret, timeout("own", 1), service("web"), `{type: Mesh, name: default, labels: {team: shop}}`)
		Expect(east.Stop()).To(BeZero())
		global := bed.Global()
		east.Args = append(east.Args, "--join-file", global.JoinFile("east"))
		east.Restart()
		awaitState(rest.Held, global, east)
		Expect(east.Kdsctl("zone", "adopt", "--yes").OK()).To(ContainSubstring("from when it ran alone"))
		awaitState(rest.Synced, global, east)
		east.Kill()
		east.Restart()
		awaitState(rest.Synced, east, global)
		Expect(east.Names(api.SecretType)()).To(ConsistOf("own"))
		Expect(east.Kdsctl("zone", "show").OK()).To(MatchRegexp("mesh-timeout-all-default.* is this zone's own and overrides"))
		Expect(global.Names(api.MeshTimeoutType)()).To(ContainElement("own"))
		Expect(global.List(api.SecretType)).To(BeEmpty())
		Expect(east.Client.Apply(context.Background(), testbed.Parse(strings.Replace(secret, "own", "new", 1)), client.ApplyOptions{})).
			Error().To(MatchError(ContainSubstring("written to the global")))
		remove(east, api.MeshTimeoutType, "own")
		Eventually(global.Names(api.MeshTimeoutType)).ShouldNot(ContainElement("own"))
	})

	It("refuses a name that breaks the rule, and the data of another zone", func() {
		for _, name := range []string{"East", "a_b", strings.Repeat("a", 64)} {
			Expect(refusalToStart("--name", name)).To(ContainSubstring("at most 63 lower-case letters"))
		}
		east := bed.Zone("east")
		east.Kill()
		Expect(refusalToStart("--name", "west", "--data-dir", east.DataDir)).To(ContainSubstring("belongs to zone east, and this is zone west"))
	})

	It("lets the global read its Envoy, fails an oversized output alone, and takes its proxies' state with it", func(ctx SpecContext) {
		global := bed.Global()
		east := bed.JoinedZone(global, "east", eager()...)
		east.Apply(fmt.Sprintf(`{type: Dataplane, name: web, networking: {address: 127.0.0.1, inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: web}}]}}`,
			bed.Port(), testbed.StartBackend("web").Port))
		bed.Envoy(east, "web", "delta")
		Eventually(global.Proxy("web")).Should(HaveField("State", rest.Synced))
		key := global.List(api.DataplaneType)[0].Key
		for output, text := range map[string]string{"xds": "ListenersConfigDump", "stats": "server.live: 1", "clusters": "::cx_total::"} {
			Eventually(global.Client.ProxyOutput).WithArguments(ctx, key, output).Should(ContainSubstring(text))
		}

		east.Kill()
		Eventually(global.Proxy("web")).Should(HaveField("State", rest.Unknown))
		Expect(global.Client.ProxyOutput(ctx, key, "stats")).Error().To(MatchError(ContainSubstring("zone east")))
		Expect(testbed.Fetch(global.URL + "/meshes/default/dataplanes/_overview")).To(ContainSubstring("disconnectTime"))

		east.Args = append(east.Args, "--max-message-size", "16384")
		east.Restart()
		Eventually(func() error { _, err := global.Client.ProxyOutput(ctx, key, "xds"); return err }).Should(MatchError(MatchRegexp(`\d+ bytes.*16384`)))
		global.Apply(timeout("slow", 1))
		Eventually(east.Names(api.MeshTimeoutType)).Should(ContainElement("slow"))
		Expect(east.Metric("kds_links_total")).To(Equal(1.0))
	})
})
