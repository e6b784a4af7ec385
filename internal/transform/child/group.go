package child

import (
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

const shell = "/bin/sh"

// group is a process group that ends when we do, however that is. Its leader is a shell that waits
// on a pipe which only we hold. Being apart from ours, it lets a program finish its batch after Ctrl-C.
type group struct {
	leader *exec.Cmd
	// lifeline is kept so that the collector does not close it.
	lifeline io.Closer
}

func newGroup() (g *group, err error) {
	g = &group{leader: exec.Command(shell, "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0")}
	g.leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if g.lifeline, err = g.leader.StdinPipe(); err == nil {
		err = g.leader.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("exec: %w", err)
	}
	return g, nil
}

func (g *group) join(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.leader.Process.Pid}
}
