package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/trpipe/trpipe/internal/servers"
)

// job is a command line running in a shell, in a process group of its own.
type job struct {
	cmd   *exec.Cmd
	ended chan struct{}
	err   error
}

func (s *scene) start(line string) (*job, error) {
	fmt.Printf("\n$ %s\n", line)
	// The shell outlives a signal to the group, so that it can report the pipeline's exit code.
	j := &job{cmd: exec.CommandContext(s.ctx, "bash", "-c", "trap : TERM\n"+line), ended: make(chan struct{})}
	j.cmd.Dir, j.cmd.SysProcAttr = s.dir, servers.OwnGroup()
	// Behind a pipe the stages draw no progress display, which would cut into the demo's own text.
	j.cmd.Stdout, j.cmd.Stderr = os.Stdout, relay{}
	j.cmd.Env = append(servers.CleanEnviron(), s.variables()...)
	j.cmd.Env = append(j.cmd.Env, "PATH="+servers.Binaries()+":"+os.Getenv("PATH"), "HOME="+s.dir, "XDG_CONFIG_HOME="+filepath.Join(s.dir, "config"))
	j.cmd.Cancel = func() error { return j.signal(syscall.SIGKILL) }
	if err := j.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(j.ended)
		if err := j.cmd.Wait(); err != nil {
			j.err = fmt.Errorf("%s: %w", line, err)
		}
	}()
	return j, nil
}

// relay is stderr, but not as a file that a child could inherit.
type relay struct{}

func (relay) Write(text []byte) (int, error) { return os.Stderr.Write(text) }

func (s *scene) run(line string) error {
	j, err := s.start(line)
	if err != nil {
		return err
	}
	<-j.ended
	return j.err
}

func (j *job) signal(signal syscall.Signal) error {
	select {
	case <-j.ended:
		return os.ErrProcessDone
	default:
		return syscall.Kill(-j.cmd.Process.Pid, signal)
	}
}

// stop ends a tail as a supervisor would.
func (j *job) stop() error {
	_ = j.signal(syscall.SIGTERM)
	<-j.ended
	return j.err
}

func (j *job) kill() {
	_ = j.signal(syscall.SIGKILL)
	<-j.ended
}
