package promises_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// namedIn returns what the first group of a pattern matches in the files under some paths of the checkout, tests aside.
func namedIn(pattern string, paths ...string) (names []string) {
	GinkgoHelper()
	for _, path := range paths {
		Expect(filepath.WalkDir(filepath.Join(bed.Root, path), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") {
				return err
			}
			text, err := os.ReadFile(path)
			names = append(names, testbed.Submatches(pattern, string(text))...)
			return err
		})).To(Succeed())
	}
	Expect(names).NotTo(BeEmpty())
	return names
}

// settingsOf returns the listed flags of the programs whose names have a prefix.
func settingsOf(program string) []string {
	names := testbed.Submatches(`(?m)^`+program+`.* --([a-z-]+)$`, strings.Join(listing("commands.txt"), "\n"))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "help" || name == "version" })
}

var _ = Describe("the listings cover", func() {
	It("each metric of the reference", func() {
		listed := slices.Concat(listing("metrics.txt"), listing("metrics-kubernetes.txt"), listing("metrics-postgres.txt"))
		Expect(missing(namedIn("`(kds_\\w+)", "docs/reference.md"), strings.Fields(strings.Join(listed, " ")))).To(BeEmpty())
	})

	It("each variable that the manual, the shipped files or the programs name", func() {
		covered := []string{"KDS_CHROMIUM", "KDS_CORPUS", "KDS_SCREENSHOTS"} // only tests read these
		for _, name := range settingsOf("kds") {
			covered = append(covered, "KDS_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
		}
		Expect(missing(namedIn(`\b(KDS_[A-Z_]+)`, "README.md", "docs", "deploy", "pkg"), covered)).To(BeEmpty())
	})

	DescribeTable("the keys of a settings file, which are the flags", func(program string) {
		file := testbed.File("all.yaml", strings.Join(append(settingsOf(program), "no-such-flag"), ": x\n")+": x\n")
		refusal := bed.Run("", program, "completion", "bash", "--config", file).Stderr
		Expect(testbed.Submatches(`([a-z-]+): unknown key`, refusal)).To(ConsistOf("config", "no-such-flag"))
	}, Entry(nil, "kds-global"), Entry(nil, "kds-zone"), Entry(nil, "kdsctl"))
})
