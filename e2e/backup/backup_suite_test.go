// Package backup_test loses, fills and restores the stores of real processes.
package backup_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var bed testbed.Testbed

func TestBackup(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "backup")
}

var _ = BeforeSuite(bed.Setup)

type plane = testbed.ControlPlane

func joinEast(global *plane) *plane {
	GinkgoHelper()
	return bed.JoinedZone(global, "east", "--reconnect-backoff", "100ms", "--max-backoff", "200ms")
}

func awaitEast(global *plane, state rest.State) {
	GinkgoHelper()
	Eventually(global.Link).WithArguments("east").Should(HaveField("State", state))
}

func timeout(name string) string {
	return fmt.Sprintf(`{type: MeshTimeout, name: %s, spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 9s}}]}}`, name)
}

func service(name string) string {
	return `{type: MeshService, name: ` + name + `, spec: {ports: [{port: 80}]}}`
}

// backUp returns the path of a new backup.
func backUp(process *plane) string {
	GinkgoHelper()
	path := filepath.Join(GinkgoT().TempDir(), "kds.backup")
	process.Kdsctl("backup", path).OK()
	return path
}

// restoreAfterLoss returns what the restore has printed.
func restoreAfterLoss(process *plane, path string, flags ...string) string {
	GinkgoHelper()
	process.Kill()
	Expect(os.RemoveAll(process.DataDir)).To(Succeed())
	said := bed.Run("", "kdsctl", append([]string{"restore", path, "--data-dir", process.DataDir}, flags...)...).OK()
	process.Restart()
	return said
}

var _ = Describe("the guide", func() {
	It("has commands that work and print what it shows", func() {
		Expect(bed.RunGuide("backup.md")).To(MatchRegexp(`meshtimeout/later-.*would be deleted: .*restoring a backup`))
	})
})
