package link_test

import (
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

var _ = Describe("Nothing is wiped", func() {
	var global, east *plane
	var policies func() []string
	const mesh = `{type: Mesh, name: default, labels: {team: shop}}`
	loseDisk := func(process *plane) {
		process.Kill()
		Expect(os.RemoveAll(process.DataDir)).To(Succeed())
		process.Restart()
	}
	BeforeEach(func() {
		global = bed.Global()
		global.Apply(mesh, timeout("slow", 1))
		east = bed.JoinedZone(global, "east", eager()...)
		policies = east.Names(api.MeshTimeoutType)
	})

	It("by an empty global, through restarts, until it adopts the zone", func() {
		east.Apply(service("web"))
		loseDisk(global)
		awaitError(east, "create a new join string")
		overwrite(flagOf(east, "--join-file"), contentOf(global.JoinFile("east")))
		awaitState(rest.Held, global, east)
		for _, process := range []*plane{east, global} {
			process.Kill()
			process.Restart()
			awaitState(rest.Held, process, global, east)
		}
		Expect(global.Kdsctl("zone", "adopt", "east").OK()).To(And(
			MatchRegexp(`meshtimeout/slow-.*would be deleted: the sender's store is not the one`), ContainSubstring("mesh/default: would be overwritten")))
		Expect(policies()).To(ContainElement("slow"))
		Expect(east.List(api.MeshType)[0].Labels).To(HaveKey("team"))
		Eventually(global.Names(api.MeshServiceType)).Should(ConsistOf("web"))

		global.Kdsctl("zone", "adopt", "east", "--yes").OK()
		awaitState(rest.Synced, global, east)
		Expect(policies()).NotTo(ContainElement("slow"))
		Expect(global.Kdsctl("zone", "adopt", "east").Stderr).To(ContainSubstring("nothing is held"))
	})

	It("by a different global, until the zone adopts it", func() {
		// Without batches the global is like Kuma's: it has no identity, and cannot pass on an adoption.
		other := bed.Global("--disable-feature", "kds-batches")
		other.Apply(mesh, timeout("other", 1))
		overwrite(flagOf(east, "--join-file"), contentOf(other.JoinFile("east")))
		global.Kill()
		awaitState(rest.Held, other, east)
		Expect(policies()).To(ContainElements("slow", "other"))
		Expect(other.Kdsctl("zone", "adopt", "east", "--yes").Stderr).To(ContainSubstring("against the zone's API"))
		Expect(east.Kdsctl("zone", "adopt", "--yes").OK()).To(ContainSubstring("meshtimeout/slow-"))
		awaitState(rest.Synced, other, east)
		Expect(policies()).To(And(ContainElement("other"), Not(ContainElement("slow"))))
	})

	It("by a restored global, even once its revision has caught up", func() {
		backup := GinkgoT().TempDir()
		Expect(global.Stop()).To(BeZero())
		Expect(os.CopyFS(backup, os.DirFS(global.DataDir))).To(Succeed())
		global.Restart()
		lost := global.Apply(timeout("after-backup", 1))
		Eventually(policies).Should(ContainElement("after-backup"))
		east.Kill()
		global.Kill()
		Expect(os.RemoveAll(global.DataDir)).To(Succeed())
		Expect(os.CopyFS(global.DataDir, os.DirFS(backup))).To(Succeed())
		global.Restart()
		global.Apply(timeout("after-restore", 1))
		Expect(global.Apply(timeout("after-restore", 2))).To(BeNumerically(">", lost))
		east.Restart()
		awaitState(rest.Held, global, east)
		Expect(east.Link("east").RejectedByZone).To(ConsistOf(HaveField("Reason", ContainSubstring("restoring a backup"))))
		Expect(policies()).To(ContainElements("after-backup", "after-restore"))

		By("writing the lost policy again, which leaves nothing to hold")
		global.Apply(timeout("after-backup", 1))
		awaitState(rest.Synced, global, east)
	})

	It("by a zone that lost its disk, until the global adopts it", func() {
		west := bed.JoinedZone(global, "west")
		east.Apply(service("web"))
		Eventually(west.Names(api.MeshServiceType)).Should(ConsistOf("web"))
		loseDisk(east)
		awaitState(rest.Held, global, east)
		Eventually(policies).Should(ContainElement("slow"))
		Expect(east.Kdsctl("zone", "adopt", "--yes").Stderr).To(ContainSubstring("against the global's API"))
		Expect(west.Names(api.MeshServiceType)()).To(ConsistOf("web"))
		global.Kdsctl("zone", "adopt", "east", "--yes").OK()
		Eventually(west.Names(api.MeshServiceType)).Should(BeEmpty())
	})
})
