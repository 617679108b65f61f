package backup_test

import (
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("a backup", func() {
	var global, east *plane
	BeforeEach(func() {
		global = bed.Global()
		east = joinEast(global)
	})
	auditLog := func() ([]byte, error) { return os.ReadFile(filepath.Join(global.DataDir, "audit.log")) }
	newUser := func(role string) string {
		return strings.TrimSpace(global.Kdsctl("token", "create", "user", "ci", "--role", role).OK())
	}

	It("takes an admin, is private and audited, and neither it nor its restore overwrites anything", func() {
		path, elsewhere := backUp(global), filepath.Join(GinkgoT().TempDir(), "new")
		Expect(os.Stat(path)).To(HaveField("Mode()", os.FileMode(0o600)))
		Expect(auditLog()).To(MatchRegexp(`"secret-read".*"resource":"backup"`))
		Expect(global.Kdsctl("backup", elsewhere, "--token", newUser("writer")).Stderr).To(ContainSubstring("may not GET /_backup"))
		Expect(global.Kdsctl("backup", path).Stderr).To(ContainSubstring("exists"))

		whole := global.Kdsctl("backup", "-").OK()
		Expect(bed.Run(whole, "kdsctl", "restore", "-", "--dry-run", "--data-dir", elsewhere).OK()).To(HavePrefix("would restore the global at revision"))
		Expect(bed.Run(whole[:len(whole)-1], "kdsctl", "restore", "-", "--data-dir", elsewhere)).To(And(HaveField("Code", 1), HaveField("Stderr", ContainSubstring("truncated or damaged"))))
		Expect(elsewhere).NotTo(BeAnExistingFile())
		Expect(global.Stop()).To(BeZero())
		Expect(bed.Run("", "kdsctl", "restore", path, "--data-dir", global.DataDir).Stderr).To(ContainSubstring("holds data"))
	})

	It("of an older global keeps the CA, tokens and history, and costs no zone anything", func(ctx SpecContext) {
		global.Apply(timeout("early"), `{type: RolloutPlan, name: slow, spec: {waves: [{name: first, zones: [east], soak: 1h}]}}`)
		global.Kdsctl("apply", "-f", testbed.File("staged.yaml", timeout("staged")), "--rollout", "slow").OK()
		global.Kdsctl("zone", "admit", "legacy").OK()
		user, authority, path := newUser("read-only"), global.Kdsctl("ca").OK(), backUp(global)
		global.Kdsctl("rollout", "abort").OK()
		global.Apply(timeout("late"), `{type: Mesh, name: default, labels: {team: shop}}`)
		east.Apply(service("web"))
		west := bed.JoinedZone(global, "west", "--reconnect-backoff", "100ms", "--max-backoff", "200ms")
		Eventually(west.Names(api.MeshServiceType)).Should(ConsistOf("web"))
		awaitEast(global, rest.Synced)

		Expect(restoreAfterLoss(global, path)).To(MatchRegexp(`rollout \d+ is paused.*\nzone legacy is not admitted.*\ntokens that were revoked`))
		awaitEast(global, rest.Held)
		Eventually(global.Link).WithArguments("west").Should(HaveField("State", rest.Held))
		for _, zone := range []*plane{east, west} {
			Expect(zone.Names(api.MeshTimeoutType)()).To(ContainElements("early", "late"))
			Expect(zone.Names(api.MeshServiceType)()).To(ConsistOf("web"))
			Expect(zone.List(api.MeshType)[0].Labels).To(HaveKey("team"))
		}
		Expect(west.Names(api.MeshTimeoutType)()).NotTo(ContainElement("staged"))
		Eventually(global.Names(api.MeshServiceType)).Should(ConsistOf("web"))
		Expect(global.Kdsctl("ca", "--token", user).OK()).To(Equal(authority))
		Expect(global.Kdsctl("rollout", "history", "meshtimeout", "early").OK()).To(ContainSubstring("localhost"))
		Expect(global.Kdsctl("rollout", "list").OK()).To(ContainSubstring("paused"))
		Expect(global.Client.Get(ctx, api.Key{Type: api.ZoneType, Name: "legacy"})).To(HaveField("Labels", Not(HaveKey(api.AdmitLabel))))
		Expect(auditLog()).To(ContainSubstring(`"outcome":"restored"`))

		By("revoking every token, those of after the backup too")
		restoreAfterLoss(global, path, "--revoke-tokens")
		Expect(global.Kdsctl("ca", "--token", user).Stderr).To(ContainSubstring("revoked"))
		Eventually(west.Link).WithArguments("west").Should(HaveField("Error", ContainSubstring("was not issued here")))
	})

	It("of an older zone catches up with the global, which holds what the zone has lost", func() {
		east.Apply(service("early"))
		path := backUp(east)
		east.Apply(service("late"))
		global.Apply(timeout("late"))
		Eventually(global.Names(api.MeshServiceType)).Should(ContainElement("late"))
		Expect(restoreAfterLoss(east, path)).To(HavePrefix("restored zone east"))
		awaitEast(global, rest.Held)
		Eventually(east.Names(api.MeshTimeoutType)).Should(ContainElement("late"))
		Expect(global.Names(api.MeshServiceType)()).To(ConsistOf("early", "late"))
	})
})
