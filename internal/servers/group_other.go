//go:build !linux

package servers

import "syscall"

// OwnGroup starts a child in a process group of its own.
func OwnGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
