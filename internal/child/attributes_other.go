//go:build unix && !linux

package child

import "syscall"

// Only Linux can also end the child when its parent is killed.
func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
