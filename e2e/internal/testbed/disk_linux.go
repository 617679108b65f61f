package testbed

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"
)

// FillDisk makes the kernel refuse all that a process writes to a file, until makeRoom is called.
func (p *Process) FillDisk() (makeRoom func()) {
	GinkgoHelper()
	return p.LimitFiles(0)
}

// LimitFiles is FillDisk for what lies past an offset. The limit ends with the current run.
func (p *Process) LimitFiles(offset uint64) (lift func()) {
	GinkgoHelper()
	pid := p.PID()
	var before unix.Rlimit
	Expect(unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &before)).To(Succeed())
	Expect(unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: offset, Max: before.Max}, nil)).To(Succeed())
	return func() {
		if p.PID() == pid && !p.HasExited() {
			Expect(unix.Prlimit(pid, unix.RLIMIT_FSIZE, &before, nil)).To(Succeed())
		}
	}
}
