package testbed

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"
)

// FillDisk makes the kernel refuse all that a process writes to a file, until makeRoom is called.
func (p *Process) FillDisk() (makeRoom func()) {
	GinkgoHelper()
	var before unix.Rlimit
	Expect(unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, nil, &before)).To(Succeed())
	Expect(unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Max: before.Max}, nil)).To(Succeed())
	return func() { Expect(unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, &before, nil)).To(Succeed()) }
}
