package testbed

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/internal/child"
)

// Process is a running program. Its output, over all its runs, is shown if the spec fails.
type Process struct {
	// Args and Env may be changed before Start is called again.
	Args, Env []string

	path    string
	command *exec.Cmd
	exited  <-chan struct{}
	log     lockedBuffer
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// Start runs a program: one of kds by its name, or any other by its path. Env adds to the environment.
func (t *Testbed) Start(program string, env []string, args ...string) *Process {
	GinkgoHelper()
	p := &Process{path: program, Args: args, Env: append(t.Environment(), env...)}
	if !strings.Contains(program, "/") {
		p.path = filepath.Join(t.Bin, program)
	}
	p.Start()
	DeferCleanup(func() {
		p.Kill()
		log := p.Log()
		GinkgoWriter.Printf("--- %s %.200s\n%s\n", filepath.Base(program), strings.Join(p.Args, " "), log[max(len(log)-6000, 0):])
		Expect(log).NotTo(Or(ContainSubstring("DATA RACE"), ContainSubstring("panic:")))
	})
	return p
}

// Start runs the program again after it has ended.
func (p *Process) Start() {
	GinkgoHelper()
	p.command = exec.Command(p.path, p.Args...)
	p.command.Env, p.command.Stdout, p.command.Stderr, p.command.WaitDelay = p.Env, &p.log, &p.log, time.Second
	var err error
	p.exited, err = child.Start(p.command)
	Expect(err).NotTo(HaveOccurred())
}

// Log is all that the program has written so far.
func (p *Process) Log() string { return p.log.String() }

// PID is that of the current run.
func (p *Process) PID() int { return p.command.Process.Pid }

// Signal sends a signal, unless the program has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop() int {
	GinkgoHelper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait returns the exit code of a program that ends by itself.
func (p *Process) Wait() int {
	GinkgoHelper()
	Eventually(p.exited).WithTimeout(time.Minute).Should(BeClosed())
	return p.command.ProcessState.ExitCode()
}

// HasExited reports whether the current run is over.
func (p *Process) HasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Result is the outcome of a command.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a command to its end: one of kds by its name, or any other by its path.
func (t *Testbed) Run(stdin, program string, args ...string) Result {
	GinkgoHelper()
	if !strings.Contains(program, "/") {
		program = filepath.Join(t.Bin, program)
	}
	var stdout, stderr strings.Builder
	command := exec.Command(program, args...)
	command.Env, command.Stdin, command.Stdout, command.Stderr = t.Environment(), strings.NewReader(stdin), &stdout, &stderr
	exited, err := child.Start(command)
	Expect(err).NotTo(HaveOccurred())
	defer time.AfterFunc(time.Minute, func() { _ = command.Process.Kill() }).Stop()
	<-exited
	Expect(stderr.String()).NotTo(Or(ContainSubstring("DATA RACE"), ContainSubstring("panic:")))
	return Result{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// OK returns the output of a command that must have succeeded.
func (r Result) OK() string {
	GinkgoHelper()
	Expect(r.Code).To(BeZero(), "%s%s", r.Stdout, r.Stderr)
	return r.Stdout
}
