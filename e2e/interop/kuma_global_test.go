//go:build interop

package interop_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

func route(version string) string {
	return `{type: MeshHTTPRoute, mesh: default, name: backend, spec: {targetRef: {kind: Mesh}, to: [{targetRef: {kind: MeshService, name: backend},
  rules: [{matches: [{path: {type: PathPrefix, value: /}}],
    default: {backendRefs: [{kind: MeshServiceSubset, name: backend, tags: {version: ` + version + `}}]}}]}]}}`
}

// startApplication runs the proxies web, backend-v1 and backend-v2, and returns the port on which web reaches backend.
func startApplication(zone *testbed.ControlPlane) int {
	GinkgoHelper()
	for _, version := range []string{"v1", "v2"} {
		zone.Apply(fmt.Sprintf(`{type: Dataplane, name: backend-%[1]s, networking: {address: 127.0.0.1, inbound: [
  {port: %d, servicePort: %d, tags: {kuma.io/service: backend, kuma.io/protocol: http, version: %[1]s}}]}}`, version, bed.Port(), testbed.StartBackend(version).Port))
		bed.Envoy(zone, "backend-"+version, "delta")
	}
	outbound := bed.Port()
	zone.Apply(fmt.Sprintf(`{type: Dataplane, name: web, networking: {address: 127.0.0.1,
  inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: web}}], outbound: [{port: %d, tags: {kuma.io/service: backend}}]}}`, bed.Port(), bed.Port(), outbound))
	bed.Envoy(zone, "web", "delta")
	return outbound
}

// awaitOnly waits until a run of requests all reach one backend.
func awaitOnly(port int, backend string) {
	GinkgoHelper()
	Eventually(func() (testbed.Answer, error) { return testbed.Call(port, "GET /") }).
		WithPolling(time.Millisecond).MustPassRepeatedly(20).Should(HaveField("Backend", backend))
}

var _ = Describe("a kds zone under a Kuma global", Ordered, ContinueOnFailure, func() {
	var (
		global   *kuma
		link     *relay
		zone     *testbed.ControlPlane
		outbound int
	)
	BeforeAll(func() {
		global = kumaGlobal("KUMA_MULTIZONE_GLOBAL_KDS_ZONE_INSIGHT_FLUSH_INTERVAL=200ms")
		link = startRelay(global.Address)
		zone = ourZone("west", link.URL)
		outbound = startApplication(zone)
	})

	It("shows as online in kumactl, with its proxies", func() {
		Eventually(func() string { return global.run("inspect", "zones").OK() }).Should(MatchRegexp(`west\s+Online`))
		Eventually(func() string { return global.run("inspect", "dataplanes").OK() }).Should(MatchRegexp(`web-\w+\s.*Online`))
	})

	It("moves traffic, with no request lost, when kumactl applies a MeshHTTPRoute", func() {
		global.Apply(route("v1"))
		awaitOnly(outbound, "v1")
		load := testbed.StartLoad(outbound)
		load.AwaitAnswers("v1", 20)
		global.Apply(route("v2"))
		load.AwaitAnswers("v2", 20)
		awaitOnly(outbound, "v2")
		Expect(load.Stop()).To(Succeed())
	})

	DescribeTable("lets the global fetch from a proxy", func(output, content string) {
		Eventually(global.Names(api.DataplaneType)).Should(ContainElement("web"))
		name := find(global.ControlPlane, api.DataplaneType, "web")().Name
		// Kuma takes up to ten seconds to record that the zone's admin streams are open.
		Eventually(func() string {
			result := global.run("inspect", "dataplane", name, "--type", output)
			return result.Stdout + result.Stderr
		}).WithPolling(time.Second).Should(ContainSubstring(content))
	},
		Entry("its config dump", "config-dump", "envoy.admin.v3.ListenersConfigDump"),
		Entry("its stats", "stats", "server.live: 1"),
		Entry("its clusters", "clusters", "::health_flags::"),
	)

	It("shows the global's legacy policies, and leaves them there", func() {
		global.Apply(legacyRetry)
		Eventually(linkOf(zone, "west")).Should(HaveField("Notes", ContainElement(MatchRegexp(`holds 1 of the type Retry.*Use MeshRetry`))))
		Expect(global.run("get", "retries").OK()).To(ContainSubstring("old"))
	})

	It("rewrites nothing on either side when it reconnects", func() {
		Eventually(global.Names(api.DataplaneType)).Should(HaveLen(3))
		awaitState(zone, "west", rest.Synced)
		revision, onGlobal := zone.Revision(), contents(global.ControlPlane, modified, everyday()...)
		link.pointAt("")
		awaitState(zone, "west", rest.Offline)
		link.pointAt(global.Address)
		awaitState(zone, "west", rest.Synced)
		Expect(zone.Revision()).To(Equal(revision))
		Expect(contents(global.ControlPlane, modified, everyday()...)).To(Equal(onGlobal))
	})

	It("catches up with changes on both sides that were made while it was away", func() {
		global.Apply(timeout("down", api.OriginGlobal, "1s"), timeout("edited", api.OriginGlobal, "1s"))
		zone.Apply(service("up", 80))
		Eventually(zone.Names(api.MeshTimeoutType)).Should(ContainElements("down", "edited"))
		Eventually(global.Names(api.MeshServiceType)).Should(ContainElement("up"))
		link.pointAt("")
		awaitState(zone, "west", rest.Offline)
		remove(global.ControlPlane, api.MeshTimeoutType, "down")
		global.Apply(timeout("edited", api.OriginGlobal, "2s"))
		remove(zone, api.MeshServiceType, "up")
		link.pointAt(global.Address)
		Eventually(zone.Names(api.MeshTimeoutType)).ShouldNot(ContainElement("down"))
		Eventually(specOf(zone, api.MeshTimeoutType, "edited")).Should(ContainSubstring(`"2s"`))
		Eventually(global.Names(api.MeshServiceType)).ShouldNot(ContainElement("up"))
	})

	DescribeTable("loses nothing to an empty Kuma global", func(settings ...string) {
		global.Apply(route("v2"), secret)
		awaitOnly(outbound, "v2")
		Eventually(zone.Names(api.SecretType)).Should(ContainElement("password"))
		held := func() map[string]string {
			return contents(zone, specText, append(everyday(), api.MeshHTTPRouteType, api.GlobalSecretType)...)
		}
		before := held()

		empty := kumaGlobal(settings...)
		link.pointAt(empty.Address)
		awaitState(zone, "west", rest.Held)
		Eventually(func() string { return zone.Kdsctl("zone", "adopt").OK() }).Should(MatchRegexp(`meshhttproute/backend.*would be deleted`))
		Expect(held()).To(Equal(before))
		awaitOnly(outbound, "v2")

		link.pointAt(global.Address)
		awaitState(zone, "west", rest.Synced)
		global.Apply(route("v1"))
		awaitOnly(outbound, "v1")
	},
		Entry("with its default mesh"),
		Entry("with no mesh", withoutMesh),
	)
})

var _ = It("a kds zone reaches a Kuma global over TLS", func() {
	workDir := GinkgoT().TempDir()
	global := kumaGlobal("KUMA_MULTIZONE_GLOBAL_KDS_TLS_ENABLED=true", "KUMA_GENERAL_WORK_DIR="+workDir)
	address := strings.Replace(global.Address, "127.0.0.1", "localhost", 1)
	zone := bed.Zone("west", "--global", "grpcs://"+address, "--global-ca-file", filepath.Join(workDir, "kuma-cp.crt"))
	awaitState(zone, "west", rest.Synced)
	Expect(zone.Names(api.MeshType)()).To(ConsistOf("default"))
})
