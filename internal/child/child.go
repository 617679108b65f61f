// Package child runs a process that does not outlive its parent.
package child

import (
	"os/exec"
	"runtime"
)

// Start starts a command in a process group of its own, so that Ctrl-C reaches
// only the parent, which decides how to stop it. The channel is closed when the
// process has ended; its outcome is then in command.ProcessState.
func Start(command *exec.Cmd) (<-chan struct{}, error) {
	given := command.SysProcAttr
	if command.SysProcAttr = attributes(); given != nil {
		command.SysProcAttr.Credential = given.Credential
	}
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// Linux ties the child to the thread that started it, so that thread must stay.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := command.Start()
		if started <- err; err == nil {
			_ = command.Wait() // ProcessState has the outcome
		}
	}()
	return exited, <-started
}
