//go:build interop

package interop_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("swapping the global under a live Kuma zone and a live kds zone", Ordered, func() {
	var (
		first, east    *kuma
		ours, west     *testbed.ControlPlane
		toEast, toWest *relay
		outbound       int
		load           *testbed.Load
	)
	kept := append(everyday(), api.MeshHTTPRouteType, api.GlobalSecretType, api.HostnameGeneratorType)
	// holdings has a line for each resource of each zone. One that was deleted and came back has a new time.
	holdings := func() (lines []string) {
		stamp := func(r *api.Resource) string {
			// kumactl export rewrites meshes, and MeshServices follow their proxies.
			if r.Type == api.MeshType || r.Type == api.MeshServiceType {
				return r.Created.String()
			}
			return fmt.Sprintf("%s %.8x", r.Created, sha256.Sum256([]byte(specText(r))))
		}
		for _, zone := range []*testbed.ControlPlane{east.ControlPlane, west} {
			for key, value := range contents(zone, stamp, kept...) {
				lines = append(lines, zone.Name+" "+key+" "+value)
			}
		}
		return lines
	}
	onlyMeshesChange := MatchRegexp(`^in zone west:\n(  (config|mesh)/.*: would be overwritten.*\n)+zone/west adopted\n$`)
	// A Kuma zone drops the services of zones that a new Kuma global has not heard from, so it moves last.
	moveZonesBack := func(global *testbed.ControlPlane) {
		GinkgoHelper()
		toWest.pointAt(global.Address)
		Eventually(global.Names(api.MeshServiceType)).Should(ConsistOf("of-west"))
		Eventually(func() string { return west.Kdsctl("zone", "adopt").Stdout }).Should(MatchRegexp(`meshservice/of-east.*would be deleted`))
		toEast.pointAt(global.Address)
		Eventually(func() string { return west.Kdsctl("zone", "adopt").OK() }).ShouldNot(ContainSubstring("would be deleted"))
	}
	expectInCharge := func(global writer, version string) {
		GinkgoHelper()
		global.apply(route(version))
		load.AwaitAnswers(version, 20)
		awaitOnly(outbound, version)
		Eventually(specOf(east.ControlPlane, api.MeshHTTPRouteType, "backend")).Should(ContainSubstring(version))
		Eventually(global.Names(api.DataplaneType)).Should(ConsistOf("web", "backend-v1", "backend-v2", "db"))
	}

	BeforeAll(func() {
		first, ours = kumaGlobal(), bed.Global("--insecure")
		first.Apply(securedMesh, secret, timeout("slow", api.OriginGlobal, "7s"), route("v1"))
		toEast, toWest = startRelay(first.Address), startRelay(first.Address)
		east, west = kumaZone("east", toEast.URL, "KUMA_API_SERVER_AUTHN_TOKENS_BOOTSTRAP_ADMIN_TOKEN=false"), ourZone("west", toWest.URL)
		east.awaitDefaults()
		east.Apply(dataplane("db"), service("of-east", 80), timeout("own", api.OriginZone, "3s"))
		west.Apply(service("of-west", 80))
		outbound = startApplication(west)
		for _, zone := range []*testbed.ControlPlane{east.ControlPlane, west} {
			Eventually(zone.Names(api.MeshServiceType)).Should(ConsistOf("of-east", "of-west"))
		}
		// Kuma makes these in the background, and they must not look like a result of the swap.
		Eventually(east.Names(api.GlobalSecretType)).Should(ContainElements("envoy-admin-ca", "inter-cp-ca", "user-token-signing-key-1"))
		Eventually(east.Names(api.HostnameGeneratorType)).Should(ContainElements("local-mesh-external-service", "local-universal-mesh-service"))
		awaitOnly(outbound, "v1")
		load = testbed.StartLoad(outbound, "x-delay: 10ms")
	})

	It("loses nothing on the way from Kuma to kds", func() {
		before := holdings()
		ours.Kdsctl("import", "-f", first.export("all", "--include-admin"), "--allow-unenforced").OK()
		first.Kill()
		// The Kuma zone moves first, while the new global lacks the services of west.
		toEast.pointAt(ours.Address)
		Eventually(ours.Names(api.MeshServiceType)).Should(ConsistOf("of-east"))
		Eventually(linkOf(ours, "east")).Should(And(HaveField("State", rest.Pending), HaveField("Notes", ContainElement(ContainSubstring("has heard from west")))))
		toWest.pointAt(ours.Address)
		Eventually(func() string { return ours.Kdsctl("zone", "adopt", "west").Stdout }).Should(And(ContainSubstring("mesh/"), Not(ContainSubstring("deleted"))))
		Expect(ours.Kdsctl("zone", "adopt", "west", "--yes").OK()).To(onlyMeshesChange)
		awaitState(ours, "west", rest.Synced)
		awaitState(ours, "east", rest.Synced)
		Expect(holdings()).To(ConsistOf(before))
		expectInCharge(kdsWriter(ours), "v2")
	})

	It("loses nothing on the way back", func() {
		before := holdings()
		second := kumaGlobal(withoutMesh)
		own := filepath.Join(GinkgoT().TempDir(), "own.yaml")
		bed.Run("", "kdsctl", "import", "-f", kumactlFor(ours.URL).export("all", "--include-admin"), "--write-to", own).OK()
		second.run("apply", "-f", own).OK()
		ours.Kill()
		moveZonesBack(second.ControlPlane)
		Expect(west.Kdsctl("zone", "adopt", "--yes").OK()).To(onlyMeshesChange)
		awaitState(west, "west", rest.Synced)
		Expect(holdings()).To(ConsistOf(before))
		expectInCharge(kumaWriter(second), "v1")
		Expect(load.Stop()).To(Succeed())
	})
})

var _ = It("a kds zone takes the place of a Kuma zone, and gives it back", func() {
	global := kumaGlobal()
	global.Apply("{type: Mesh, name: other, meshServices: {mode: Exclusive}}")
	theirs := kumaZone("east", plaintext(global.ControlPlane))
	theirs.awaitDefaults()
	theirs.Apply(dataplane("db"), service("api", 80), timeout("own", api.OriginZone, "3s"))
	sent := func() map[string]string {
		return contents(global.ControlPlane, func(r *api.Resource) string { return r.Created.String() }, everyday()...)
	}
	for typ, name := range map[api.Type]string{api.DataplaneType: "db", api.MeshServiceType: "api", api.MeshTimeoutType: "own"} {
		Eventually(global.Names(typ)).Should(ContainElement(name))
	}
	before := sent()

	// The global deletes what a zone's first answer lacks, so the new zone is filled before it joins.
	ours := bed.Zone("east", "--insecure")
	ours.Apply("{type: Mesh, name: other}")
	ours.Kdsctl("import", "-f", theirs.export("all"), "--zone-resources").OK()
	theirs.Kill()
	Expect(ours.Stop()).To(BeZero())
	ours.Args = append(ours.Args, "--global", plaintext(global.ControlPlane))
	ours.Restart()
	awaitState(ours, "east", rest.Held)
	// Kuma sends each type apart.
	Eventually(func() string { return ours.Kdsctl("zone", "adopt").OK() }).Should(ContainSubstring("mesh/other: would be overwritten"))
	ours.Kdsctl("zone", "adopt", "--yes").OK()
	awaitState(ours, "east", rest.Synced)
	Expect(sent()).To(Equal(before))

	own := filepath.Join(GinkgoT().TempDir(), "own.yaml")
	bed.Run("", "kdsctl", "import", "-f", kumactlFor(ours.URL).export("all"), "--zone-resources", "--write-to", own).OK()
	ours.Kill()
	again := kumaZone("east", plaintext(global.ControlPlane))
	again.awaitDefaults()
	again.run("apply", "-f", own).OK()
	Eventually(func() []string { return slices.Sorted(maps.Keys(sent())) }).Should(Equal(slices.Sorted(maps.Keys(before))))
})
