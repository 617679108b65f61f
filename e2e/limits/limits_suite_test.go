//go:build linux

// Package limits_test gives the programs more than they take, while the kernel caps their memory.
package limits_test

import (
	"fmt"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

const (
	mebibyte = 1 << 20
	// memoryCap is in MiB, of RLIMIT_DATA. The race detector takes several hundred at the start, and more than twice the heap besides.
	memoryCap = 2048
)

var bed testbed.Testbed

func TestLimits(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "limits")
}

var _ = BeforeSuite(bed.Setup)

// capped returns the command line of a script whose programs cannot have more than some MiB each.
func capped(mebibytes int, script string) []string {
	return []string{"/bin/sh", "-c", fmt.Sprintf("ulimit -d %d && %s", mebibytes<<10, script), "sh"}
}

func run(mebibytes int, script string) testbed.Result {
	GinkgoHelper()
	command := capped(mebibytes, "cd "+GinkgoT().TempDir()+" && "+script)
	return bed.Run("", command[0], command[1:]...)
}

// serve starts a global, or a zone if it has a name.
func serve(mebibytes int, name string) *testbed.ControlPlane {
	GinkgoHelper()
	command := filepath.Join(bed.Bin, "kds-global") + " run"
	if name != "" {
		command = filepath.Join(bed.Bin, "kds-zone") + " run --name " + name
	}
	return bed.Launch(name, testbed.Loopback(bed.Port()), capped(mebibytes, "exec "+command+` --insecure "$@"`))
}
