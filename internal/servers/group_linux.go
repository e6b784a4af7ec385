package servers

import "syscall"

// OwnGroup starts a child in a process group of its own, to be killed if we die first.
func OwnGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
