package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/trpipe/trpipe/internal/servers"
)

// stage is a program and its arguments.
type stage []string

func ours(program string, args ...string) stage {
	return append(stage{filepath.Join(servers.Binaries(), program)}, args...)
}

// pipeline is running stages. They are our own children, with no shell between, so that each can be measured.
type pipeline struct {
	began     time.Time
	processes []*process
	exits     sync.WaitGroup
}

type process struct {
	cmd    *exec.Cmd
	stderr bytes.Buffer
	ended  chan struct{}
	// These are set before ended is closed.
	err     error
	endedAt time.Time
	peak    int64
}

// run runs stages to their end, and measures them.
func (t *trial) run(stages ...stage) outcome { return t.launch(stages...).wait() }

func (t *trial) launch(stages ...stage) *pipeline {
	p := &pipeline{began: time.Now()}
	t.cleanup(func() { p.signal(syscall.SIGKILL); p.exits.Wait() })
	var input *os.File
	for i, s := range stages {
		next := &process{cmd: exec.CommandContext(t.ctx, s[0], s[1:]...), ended: make(chan struct{})}
		cmd := next.cmd
		cmd.Dir, cmd.Stderr, cmd.SysProcAttr = t.dir, &next.stderr, servers.OwnGroup()
		cmd.Env = append(servers.CleanEnviron(), "TR_MASK_KEY="+maskKey, "PGCLIENTENCODING=UTF8")
		var ends []*os.File
		if input != nil {
			cmd.Stdin, ends = input, append(ends, input)
		}
		if i < len(stages)-1 {
			read, write, err := os.Pipe()
			must(err)
			input, cmd.Stdout, ends = read, write, append(ends, write)
		}
		err := cmd.Start()
		for _, end := range ends {
			_ = end.Close()
		}
		must(err)
		p.processes = append(p.processes, next)
		p.exits.Go(next.watch)
	}
	return p
}

// watch waits for the process, and finds its peak memory. The kernel's own figure
// starts from our peak, which a child inherits, so one below that is sampled instead.
func (p *process) watch() {
	defer close(p.ended)
	exited := make(chan struct{})
	go func() { p.err = p.cmd.Wait(); p.endedAt = time.Now(); close(exited) }()
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		select {
		case <-time.After(pause):
			p.peak = max(p.peak, peakMemory(p.cmd.Process.Pid))
		case <-exited:
			if exact := p.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10; exact > peakMemory(os.Getpid()) {
				p.peak = exact
			}
			return
		}
	}
}

func (p *pipeline) wait() (o outcome) {
	p.exits.Wait()
	var failures error
	for _, s := range p.processes {
		if s.err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w: %.1000s", filepath.Base(s.cmd.Path), s.err, bytes.TrimSpace(s.stderr.Bytes())))
		}
		o.wall = max(o.wall, s.endedAt.Sub(p.began))
		o.cpu += s.cmd.ProcessState.UserTime() + s.cmd.ProcessState.SystemTime()
		o.peaks = append(o.peaks, s.peak)
	}
	must(failures)
	return o
}

func (p *pipeline) signal(signal syscall.Signal) {
	for _, s := range p.processes {
		_ = s.cmd.Process.Signal(signal)
	}
}

// stop ends a tail as a supervisor would.
func (p *pipeline) stop() outcome {
	p.signal(syscall.SIGTERM)
	return p.wait()
}

// mustRun fails if a stage has ended.
func (p *pipeline) mustRun() {
	if slices.ContainsFunc(p.processes, (*process).hasEnded) {
		p.stop()
		failf("the pipeline ended by itself")
	}
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// cpuSoFar returns the processor time that the running stages have used.
func (p *pipeline) cpuSoFar() (total time.Duration) {
	for _, s := range p.processes {
		total += cpuTime(s.cmd.Process.Pid)
	}
	return total
}
