// Package formats_test holds this build to opening, whole, what earlier ones have stored.
//
// A fixture is a global and its zone east in one version of one format, with what their APIs
// answered and the tokens that they had issued. See testdata/README.md.
package formats_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var (
	bed    testbed.Testbed
	record = flag.Bool("record", false, "make the fixture of each format whose current version has none")
)

func TestFormats(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "formats")
}

var _ = BeforeSuite(bed.Setup)

type plane = testbed.ControlPlane

// format is one way in which kds keeps a store.
type format interface {
	// empty and load return the flags of a process with such a store.
	empty() []string
	load(content []byte) []string
	// save stops a process and returns its store.
	save(process *plane) []byte
	// version is that of a process's store. It may stop the process.
	version(process *plane) string
}

// describeFormat checks the fixtures testdata/NAME-VERSION.zip.
func describeFormat(name string, f format) {
	It("has a fixture of the version that this build writes", func() {
		path := filepath.Join("testdata", fmt.Sprintf("%s-%s.zip", name, f.version(bed.Global(f.empty()...))))
		if _, err := os.Stat(path); *record && os.IsNotExist(err) {
			recordFixture(f).write(path)
		}
		Expect(path).To(BeAnExistingFile(), "keep the fixtures of earlier versions, and add this one as testdata/README.md says")
	})
	It("opens each version whole", func() { expectEachWhole(name, f.load) })
}

func expectEachWhole(name string, load func(content []byte) []string) {
	GinkgoHelper()
	paths, err := filepath.Glob(filepath.Join("testdata", name+"-*.zip"))
	Expect(paths, err).NotTo(BeEmpty())
	for _, path := range paths {
		By(path)
		expectWhole(readFixture(path), load)
	}
}
