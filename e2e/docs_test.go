package e2e_test

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

func page(name string) string {
	GinkgoHelper()
	text, err := os.ReadFile(filepath.Join(bed.Root, name))
	Expect(err).NotTo(HaveOccurred())
	return string(text)
}

var _ = Describe("the manual", func() {
	It("has a getting-started page whose commands work and print what it shows", func() {
		Expect(bed.RunGuide("getting-started.md")).To(MatchRegexp(`default +web +east +(synced|pending)`))
	})

	It("has a reference that names every flag of the servers, and every metric", func() {
		reference := page("docs/reference.md")
		global := bed.Global()
		east := startSite(global, "east", "delta")
		for program, process := range map[string]*testbed.ControlPlane{"kds-global": global, "kds-zone": east.ControlPlane} {
			metrics, err := testbed.Fetch(process.URL + "/metrics")
			Expect(err).NotTo(HaveOccurred())
			names := append(testbed.Submatches(`(?m)^ +(--[a-z-]+)`, bed.Run("", program, "run", "--help").OK()), testbed.Submatches(`# TYPE (kds_\w+)`, metrics)...)
			Expect(names).To(ContainElements("--data-dir", "kds_store_revision"))
			for _, name := range names {
				Expect(reference).To(MatchRegexp("`"+name+"[`{]"), "%s of %s", name, program)
			}
		}
	})

	It("has no link to a file that is not there", func() {
		pages, err := filepath.Glob(filepath.Join(bed.Root, "docs", "*.md"))
		Expect(pages, err).NotTo(BeEmpty())
		for _, path := range append(pages, filepath.Join(bed.Root, "README.md")) {
			text, err := os.ReadFile(path)
			Expect(err).NotTo(HaveOccurred())
			for _, target := range testbed.Submatches(`\]\(([^):#]+)[#)]`, string(text)) {
				Expect(filepath.Join(filepath.Dir(path), target)).To(BeAnExistingFile(), path)
			}
		}
	})

	It("has settings in deploy that start a global and a zone", func() {
		// The testbed's flags put the ports on loopback and the data in a temporary folder.
		global := bed.Global("--config", filepath.Join(bed.Root, "deploy/global.yaml"))
		bed.Zone("east", "--config", filepath.Join(bed.Root, "deploy/zone.yaml"), "--join-file", global.JoinFile("east"), "--global", "grpcs://"+global.Address)
		Eventually(func() rest.Link { return global.Link("east") }).Should(HaveField("State", rest.Synced))
		Expect(global.Log()).To(HavePrefix(`{"time"`))
	})
})
