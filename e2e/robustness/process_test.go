//go:build linux

package robustness_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
	"github.com/kds-mesh/kds/e2e/robustness/internal/schedule"
	"github.com/kds-mesh/kds/internal/faultproxy"
)

// longestJump is well within half the lifetime of a proxy's certificate.
const longestJump = 6 * time.Hour

// process is a global or a zone that faults can strike.
type process struct {
	*testbed.ControlPlane
	clock *os.File
	// database is what it reaches PostgreSQL through, and nil on bbolt.
	database *faultproxy.Proxy
}

// startProcess takes a name for a zone.
func startProcess(name, program string, flags ...string) *process {
	GinkgoHelper()
	clock, err := os.OpenFile(testbed.File("clock", string(make([]byte, 8))), os.O_WRONLY, 0)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(clock.Close)
	GinkgoT().Setenv("CLOCK_OFFSET_FILE", clock.Name())
	command := append([]string{filepath.Join(jumpy, program), "run", "--pprof"}, flags...)
	return &process{ControlPlane: bed.Launch(name, testbed.Loopback(bed.Port()), command), clock: clock}
}

func (p *process) strike(f schedule.Fault) (heal func()) {
	GinkgoHelper()
	switch f.Kind {
	case schedule.Kill:
		Expect(p.HasExited()).To(BeFalse(), "it has ended by itself")
		p.Kill()
		return p.Restart
	case schedule.Stop:
		p.Signal(syscall.SIGSTOP)
		return func() { p.Signal(syscall.SIGCONT) }
	case schedule.ClockAhead:
		return p.moveClock(time.Duration(f.Severity * float64(longestJump)))
	case schedule.ClockBehind:
		return p.moveClock(-time.Duration(f.Severity * float64(longestJump)))
	default:
		return p.breakStore(f)
	}
}

func (p *process) moveClock(by time.Duration) (heal func()) {
	set := func(offset time.Duration) {
		Expect(p.clock.WriteAt(binary.NativeEndian.AppendUint64(nil, uint64(offset/time.Second)), 0)).To(Equal(8))
	}
	set(by)
	return func() { set(0) }
}

// breakStore tears commits: on bbolt the pages past some point fail, and on PostgreSQL the answers stay out until the connections are cut.
func (p *process) breakStore(f schedule.Fault) (heal func()) {
	GinkgoHelper()
	switch {
	case p.HasExited():
		return func() {}
	case p.database == nil && f.Kind == schedule.FullDisk:
		return p.FillDisk()
	case p.database == nil:
		return p.LimitFiles(uint64(f.Severity * float64(p.dataSize()) / 2))
	}
	answer := p.database.Partition(faultproxy.ToClient)
	// Play may be waiting for a start of this process, which needs its database.
	cut := time.AfterFunc(f.Length, func() { p.database.Cut(); answer() })
	DeferCleanup(func() { cut.Stop() })
	return func() {}
}

func (p *process) dataSize() int64 {
	GinkgoHelper()
	info, err := os.Stat(filepath.Join(p.DataDir, "kds.db"))
	Expect(err).NotTo(HaveOccurred())
	return info.Size()
}
