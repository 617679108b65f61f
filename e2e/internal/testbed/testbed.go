// Package testbed runs the real programs and real Envoys on loopback, for Ginkgo
// specs. Whatever a spec starts is stopped when it ends, and a process that has
// reported a data race or a panic fails it.
package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/internal/checkout"
	"github.com/kds-mesh/kds/internal/freeport"
)

// Testbed knows where the programs are. One serves a whole suite.
type Testbed struct {
	// Root is the checkout, and Bin the folder of the built programs.
	Root, Bin string
	EnvoyPath string

	ports freeport.Picker
}

// Setup finds Envoy and builds the programs, with the race detector if the test has
// it, unless KDS_TEST_BIN names a folder that has them. It belongs in BeforeSuite.
func (t *Testbed) Setup() {
	GinkgoHelper()
	// Generous, because a loaded machine is slow; nothing waits this long unless it fails.
	SetDefaultEventuallyTimeout(30 * time.Second)
	SetDefaultEventuallyPollingInterval(20 * time.Millisecond)
	var err error
	t.Root, err = checkout.Root()
	Expect(err).NotTo(HaveOccurred())
	if t.Bin = os.Getenv("KDS_TEST_BIN"); t.Bin == "" {
		t.Bin = GinkgoT().TempDir()
		t.Build(t.Bin, "./cmd/...")
	}
	t.EnvoyPath = t.Find("envoy")
}

// Find returns the path that a script tools/find-NAME.sh prints, which fetches the program if need be.
func (t *Testbed) Find(name string, args ...string) string {
	GinkgoHelper()
	return strings.TrimSpace(t.output("tools/find-"+name+".sh", args...))
}

// Build runs go build, with the race detector if the test has it, and puts the programs into a folder.
func (t *Testbed) Build(into string, args ...string) {
	GinkgoHelper()
	build := []string{"build", "-o", into + string(os.PathSeparator)}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		build = append(build, "-race")
	}
	t.output("go", append(build, args...)...)
}

func (t *Testbed) output(program string, args ...string) string {
	GinkgoHelper()
	command := exec.Command(program, args...)
	command.Dir, command.Stderr = t.Root, GinkgoWriter
	output, err := command.Output()
	Expect(err).NotTo(HaveOccurred(), "%s %v", program, args)
	return string(output)
}

// Port returns a loopback port that nothing else in the suite gets.
func (t *Testbed) Port() int {
	GinkgoHelper()
	address, err := t.ports.Pick()
	Expect(err).NotTo(HaveOccurred())
	return int(address.Port())
}

// Environment is the test's own without the user's settings of kds, and with Envoy and the programs in reach.
func (t *Testbed) Environment() []string {
	own := slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "KDS_") })
	return append(own,
		"PATH="+t.Bin+string(os.PathListSeparator)+os.Getenv("PATH"), "KDS_ENVOY="+t.EnvoyPath,
		"KDS_CONTEXTS_FILE="+filepath.Join(t.Bin, "no-contexts.yaml"),
		"GORACE=atexit_sleep_ms=0") // or every command takes a second
}

// File writes a file that lasts as long as the spec, and returns its path.
func File(name, content string) string {
	GinkgoHelper()
	path := filepath.Join(GinkgoT().TempDir(), name)
	Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	return path
}
