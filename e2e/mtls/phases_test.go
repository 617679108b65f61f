package mtls_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("one edit of a mesh in two zones", Ordered, func() {
	var (
		global     *plane
		east, west *site
	)
	BeforeAll(func() {
		global = bed.Global()
		global.Apply(plainMesh, allowAll)
		east, west = newSite(bed.JoinedZone(global, "east", brisk()...)), newSite(bed.JoinedZone(global, "west", brisk()...))
		east.start(west)
		west.start(east)
	})
	AfterEach(func() {
		Expect(east.client.Stat(`upstream_rq_retry`) + west.client.Stat(`upstream_rq_retry`)).To(BeZero())
	})
	edit := func(document string) rest.TLSTerms {
		GinkgoHelper()
		global.Apply(document)
		return awaitDone(global)
	}

	It("turns mTLS on", func() {
		load := between(east, west)
		Expect(west.takesPlaintext()).To(BeTrue())
		Expect(edit(meshWithCA("first", "STRICT")).Mode).To(Equal("strict"))
		load.expectNoFailure()
		Expect([]bool{east.takesPlaintext(), west.takesPlaintext()}).To(HaveEach(BeFalse()))
		Expect(east.client.Stat(`^cluster\..*west.*\.ssl\.handshake`)).To(BeNumerically(">", 0))
	})

	It("changes the mode, both ways", func() {
		load := between(east, west)
		Expect(edit(meshWithCA("first", "PERMISSIVE")).Mode).To(Equal("permissive"))
		Expect(west.takesPlaintext()).To(BeTrue())
		Expect(edit(meshWithCA("first", "STRICT")).Mode).To(Equal("strict"))
		Expect(west.takesPlaintext()).To(BeFalse())
		load.expectNoFailure()
	})

	It("rotates the CA, and turns to a second edit in mid-phase", func() {
		load, before := between(east, west), awaitDone(global)
		global.Apply(meshWithCA("abandoned", "STRICT"))
		after := edit(meshWithCA("second", "STRICT"))
		load.expectNoFailure()
		Expect(after.Issuer).NotTo(Equal(before.Issuer))
		for _, zone := range []*site{east, west} {
			Expect(awaitDone(zone.plane).Trusted).To(ConsistOf(after.Issuer))
		}
	})

	It("goes on where it was after the global and a zone are killed in each phase", func() {
		west.Apply(caller("frozen", fmt.Sprintf("{port: %d, tags: {kuma.io/service: west-http}}", bed.Port())))
		frozen := bed.Envoy(west.plane, "frozen", "delta")
		frozen.Signal(syscall.SIGSTOP)
		DeferCleanup(frozen.Signal, syscall.SIGCONT)
		load := between(east, west)
		global.Apply(meshWithCA("third", "STRICT"))
		for i, phase := range []string{"prepare", "switch", "finish"} {
			Eventually(statusAt(global)).Should(And(HaveField("Phase", phase), HaveField("WaitingFor", ContainElement(HaveField("ID()", "west/frozen")))))
			victims := []*plane{global, []*site{east, west, east}[i].plane}
			for _, victim := range victims {
				victim.Kill()
			}
			load.expectFlowing()
			for _, victim := range victims {
				victim.Restart()
			}
			Eventually(statusAt(global)).Should(And(HaveField("Phase", phase), HaveField("WaitingFor", ContainElement(HaveField("ID()", "west/frozen")))))
			global.Kdsctl("mtls", "proceed", "-m", mesh, "--one-phase", "west/frozen").OK()
		}
		Expect(awaitDone(global).Trusted).To(HaveLen(1))
		load.expectNoFailure()
		west.Kdsctl("delete", "dataplane", "frozen", "-m", mesh).OK()
	})

	It("halts for an offline zone, by name, until the operator overrides; the zone then catches up by itself", func() {
		within, across := traffic{}.add(east, east).add(west, west), traffic{}.add(east, west).add(west, east)
		west.Kill()
		global.Apply(meshWithCA("fourth", "STRICT"))
		Eventually(statusAt(global)).Should(And(HaveField("State", rest.Halted), HaveField("WaitingFor", HaveLen(1)), waitFor("west", rest.Offline)))
		Expect(global.Kdsctl("mtls", "wait", "-m", mesh, "--timeout", "1s")).To(And(
			HaveField("Code", 3), HaveField("Stdout", MatchRegexp(`phase: +prepare\nwaiting for: +west \(offline\)`))))
		across.expectNoFailure()

		Expect(global.Kdsctl("mtls", "proceed", "-m", mesh).OK()).To(Equal("mesh/shop proceeds without west\n"))
		Expect(os.ReadFile(filepath.Join(global.DataDir, "audit.log"))).To(ContainSubstring(`"outcome":"mtls proceeded","without":"west"`))
		after := awaitDone(global)
		By("which costs the calls that the halt was protecting")
		_, err := testbed.Call(east.outbounds["west"][1], "GET /")
		Expect(err).To(HaveOccurred())

		west.Restart()
		Eventually(statusAt(west.plane)).WithTimeout(patience).Should(And(HaveField("State", rest.Synced), HaveField("InEffect", after)))
		within.expectNoFailure()
		traffic{}.add(east, west).add(west, east).expectNoFailure()
	})

	It("turns mTLS off", func() {
		load := between(east, west)
		Expect(edit(plainMesh).Mode).To(Equal("off"))
		handshakes := east.client.Stat(`\.ssl\.handshake`)
		load.expectNoFailure()
		Expect(east.client.Stat(`\.ssl\.handshake`)).To(Equal(handshakes))
		Expect(west.takesPlaintext()).To(BeTrue())
	})
})

var _ = Describe("a zone with mTLS, its own policies and traffic", func() {
	It("joins a global that has another CA, and loses no request", func(ctx SpecContext) {
		global := bed.Global()
		global.Apply(meshWithCA("ca", "STRICT"))
		east := newSite(bed.Zone("east", brisk()...))
		east.Apply(meshWithCA("ca", "STRICT"), allowAll)
		east.start()
		load, own := between(east), awaitDone(east.plane)
		Expect(east.takesPlaintext()).To(BeFalse())

		east.Stop()
		east.Args = append(east.Args, "--join-file", global.JoinFile("east"))
		east.Restart()
		Eventually(func() rest.Link { return global.Link("east") }).Should(HaveField("State", rest.Held))
		load.expectFlowing()
		Expect(awaitDone(east.plane)).To(Equal(own))

		global.Kdsctl("zone", "adopt", "east", "--yes").OK()
		Eventually(func() ([]rest.Proxy, error) { return global.Client.ProxiesBehind(ctx, global.Revision(), 0) }).WithTimeout(patience).Should(BeEmpty())
		Expect(statusAt(east.plane)()).To(And(HaveField("State", rest.Synced), HaveField("InEffect", awaitDone(global))))
		Expect(awaitDone(global).Issuer).NotTo(Equal(own.Issuer))
		load.expectNoFailure()
		Expect(east.takesPlaintext()).To(BeFalse())
	})
})

var _ = Describe("a zone that, like Kuma's, knows no phases", func() {
	It("halts a change by name, and keeps the former mtls until the override", func() {
		global := bed.Global()
		global.Apply(plainMesh, allowAll)
		legacy := bed.JoinedZone(global, "legacy", brisk("--disable-feature", "kds-watermark")...)
		legacy.Apply(caller("client"))
		Eventually(global.Proxy("client")).Should(HaveField("Zone", "legacy"))
		heldByZone := func() string { return legacy.Kdsctl("get", "mesh", mesh, "-o", "yaml").OK() }

		Eventually(func() rest.Link { return global.Link("legacy") }).Should(HaveField("State", rest.Synced))
		Expect(global.Kdsctl("apply", "-f", testbed.File("mesh.yaml", meshWithCA("first", "STRICT"))).Stderr).To(ContainSubstring("halts for legacy (unknown)"))
		Expect(global.Kdsctl("mtls", "wait", "-m", mesh)).To(And(HaveField("Code", 1), HaveField("Stdout", ContainSubstring("legacy (unknown)"))))
		Expect(global.Metric("kds_mtls_halted_meshes")).To(Equal(1.0))
		Expect(heldByZone()).NotTo(ContainSubstring("mtls"))

		global.Kdsctl("mtls", "proceed", "-m", mesh, "--one-phase").OK()
		Eventually(statusAt(global)).Should(And(HaveField("Phase", "switch"), waitFor("legacy", rest.Unknown)))
		Expect(heldByZone()).To(ContainSubstring("enabledBackend: first"))
	})
})
