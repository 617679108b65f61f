//go:build postgres

package replicas_test

import (
	"path/filepath"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = It("loses nothing with a standby that was behind, by the steps of the manual", func() {
	globals := startGroup(2, bed.Global)
	global, behind := globals[0], globals[1]
	east := bed.JoinedZone(global.ControlPlane, "east", "--max-backoff=500ms", "--global", "grpcs://"+global.Address)
	east.Settle(global.ControlPlane)
	standby, err := server.NewStandby()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(standby.Close)
	Expect(standby.Exec("postgres", "SELECT pg_promote()")).To(Succeed())
	// Paused, it misses the write and keeps its seat, so the other still knows of it.
	behind.Signal(syscall.SIGSTOP)
	global.Apply(plainMesh)
	Eventually(east.Names(api.MeshType)).Should(ContainElement("shop"))

	global.toDatabase.Redirect(standby.Address)
	behind.toDatabase.Redirect(standby.Address)
	behind.Signal(syscall.SIGCONT)
	Eventually(global.Log).Should(ContainSubstring("gone back to an older state"))
	Expect(global.Kdsctl("delete", "mesh", "shop")).To(testbed.Exit(2, "kdsctl backup --stale"))

	By("keeping its streams from a replica that goes on from the older state")
	Consistently(global.Log, 4*time.Second).ShouldNot(ContainSubstring("ends its streams"))
	Expect(behind.Metric("kds_database_up")).To(Equal(1.0))
	Expect(behind.Names(api.MeshType)()).To(ConsistOf("default"))
	behind.Stop()

	file := filepath.Join(GinkgoT().TempDir(), "global.backup")
	global.Kdsctl("backup", "--stale", file).OK()
	fresh, err := standby.NewDatabase()
	Expect(err).NotTo(HaveOccurred())
	bed.Run("", "kdsctl", "restore", file, "--store", standby.URL(fresh)).OK()
	Expect(global.Stop()).To(BeZero())
	global.Args = append(global.Args, "--store", standby.URL(fresh))
	global.Restart()
	Eventually(global.Link).WithArguments("east").Should(HaveField("State", rest.Synced))
	Expect(global.Names(api.MeshType)()).To(ConsistOf("default", "shop"))
	Expect(east.Names(api.MeshType)()).To(ConsistOf("default", "shop"))
})
