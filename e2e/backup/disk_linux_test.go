package backup_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("a full disk", func() {
	It("refuses writes and says why, while reads, backups and traffic go on, until there is room", func() {
		global, port := bed.Global(), bed.Port()
		east := joinEast(global)
		east.Apply(fmt.Sprintf(`{type: Dataplane, name: web, networking: {address: 127.0.0.1, outbound: [{port: %d, tags: {kuma.io/service: web}}],
			inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: web, kuma.io/protocol: http}}]}}`, port, bed.Port(), testbed.StartBackend("web").Port))
		bed.Envoy(east, "web", "delta")
		Eventually(func() (testbed.Answer, error) { return testbed.Call(port, "GET /") }).Should(HaveField("Backend", "web"))
		load := testbed.StartHTTPLoad(port, false)

		for name, full := range map[string]*plane{"global": global, "zone": east} {
			By("that of the " + name)
			makeRoom := full.FillDisk()
			Expect(full.Kdsctl("apply", "-f", testbed.File("refused.yaml", timeout("refused")))).To(And(
				HaveField("Code", 2), HaveField("Stderr", MatchRegexp(`nothing was written: .*kds\.db: file too large`))))
			// The other end writes, so the full one gets a batch that it cannot store.
			other := map[*plane]*plane{global: east, east: global}[full]
			failures := full.Metric("kds_store_write_failures_total")
			other.Apply(timeout("past-" + name))
			Eventually(full.Metric).WithArguments("kds_store_write_failures_total").Should(BeNumerically(">", failures+1))
			Expect(full.Names(api.MeshTimeoutType)()).NotTo(ContainElement("past-" + name))
			bed.Run("", "kdsctl", "restore", "--dry-run", backUp(full)).OK()
			load.AwaitAnswers("web", 4)

			makeRoom()
			Eventually(full.Names(api.MeshTimeoutType)).Should(ContainElement("past-" + name))
			awaitEast(global, rest.Synced)
			full.Kdsctl("apply", "--wait", "-f", testbed.File("later.yaml", timeout("after-"+name))).OK()
			full.Kill()
			full.Restart()
			Expect(full.Names(api.MeshTimeoutType)()).To(And(ContainElement("after-"+name), Not(ContainElement("refused"))))
			awaitEast(global, rest.Synced)
		}
		Expect(load.Stop()).To(Succeed())
	})

	It("leaves nothing behind at a first start that would stop the next", func() {
		dir := GinkgoT().TempDir()
		Expect(bed.Run("", "/bin/sh", "-c", "ulimit -f 8; exec kds-global run --api-addr 127.0.0.1:0 --kds-addr 127.0.0.1:0 --data-dir "+dir).Stderr).
			To(ContainSubstring("kds.db: file too large"))
		Expect(bed.Global("--data-dir", dir).Names(api.MeshType)()).To(ConsistOf("default"))
	})
})
