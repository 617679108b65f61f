package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// process is a running program. Its output is in the file log.
type process struct {
	command *exec.Cmd
	exited  <-chan struct{}
	log     string
}

func (p *process) kill() {
	_ = p.command.Process.Kill() // it may have ended
	<-p.exited
}

// cpu returns the CPU time so far, to the nanosecond.
func (p *process) cpu() (time.Duration, error) {
	// The clock of another process, as clock_getcpuclockid(3) names it.
	clock := int32(^p.command.Process.Pid<<3 | 2)
	var spent unix.Timespec
	if err := unix.ClockGettime(clock, &spent); err != nil {
		return 0, p.explain(fmt.Errorf("read the CPU time: %w", err))
	}
	return time.Duration(spent.Nano()), nil
}

// peak returns the most memory that was resident so far.
func (p *process) peak() (bytesize, error) { return p.memory("VmHWM") }

func (p *process) resident() (bytesize, error) { return p.memory("VmRSS") }

func (p *process) memory(field string) (size bytesize, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.command.Process.Pid))
	if err == nil {
		_, value, _ := strings.Cut(string(status), field+":")
		_, err = fmt.Sscan(value, &size)
	}
	return size << 10, p.explain(err)
}

// explain adds the end of the process's output to an error.
func (p *process) explain(err error) error {
	if err == nil {
		return nil
	}
	output, readErr := os.ReadFile(p.log)
	return errors.Join(fmt.Errorf("%w\n%s printed:\n%s", err, p.command.Path, output[max(0, len(output)-2000):]), readErr)
}

// cpuOf returns what some processes together spend while work runs.
func cpuOf(work func() error, processes ...*process) (spent time.Duration, err error) {
	add := func(sign int64) {
		for _, p := range processes {
			cpu, cpuErr := p.cpu()
			spent, err = spent+time.Duration(sign)*cpu, errors.Join(err, cpuErr)
		}
	}
	add(-1)
	err = errors.Join(err, work())
	add(1)
	return spent, err
}

// idleCores returns the load of some processes together while nothing is asked of them.
func (s *system) idleCores(ctx context.Context, processes ...*process) (float64, error) {
	// What follows the last change is not idling.
	if err := pause(ctx, 2*time.Second); err != nil {
		return 0, err
	}
	spent, err := cpuOf(func() error { return pause(ctx, s.idle) }, processes...)
	return spent.Seconds() / s.idle.Seconds(), err
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
