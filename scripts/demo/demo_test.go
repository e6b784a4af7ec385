package main

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/trpipe/trpipe/internal/servers"
	"github.com/trpipe/trpipe/internal/testbed"
)

const asDemo = "RUN_AS_DEMO"

func TestMain(m *testing.M) {
	if os.Getenv(asDemo) != "" {
		main()
		return
	}
	testbed.Main(m)
}

// runDemo runs the demo, and interrupts it at a line that starts with interruptAt, if given. It must leave nothing behind.
func runDemo(t *testing.T, interruptAt string) (result testbed.Result) {
	// PostgreSQL may run as another user, who cannot enter t.TempDir.
	scratch, err := os.MkdirTemp("", "trpipe-demo-test-")
	testbed.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(scratch) })
	testbed.Must(t, os.Chmod(scratch, 0o755))

	cmd := exec.Command(os.Args[0])
	bin := filepath.Dir(testbed.NewShell(t).OK("command -v tr-read"))
	cmd.Env = append(os.Environ(), asDemo+"=1", "TR_TEST_BIN="+bin, "TMPDIR="+scratch, "XDG_CONFIG_HOME="+scratch)
	var stdout, stderr bytes.Buffer
	cmd.Stderr, cmd.SysProcAttr = &stderr, servers.OwnGroup()
	pipe, err := cmd.StdoutPipe()
	testbed.Must(t, err)
	testbed.Must(t, cmd.Start())
	for lines := bufio.NewScanner(io.TeeReader(pipe, &stdout)); lines.Scan(); {
		if interruptAt != "" && strings.HasPrefix(lines.Text(), interruptAt) {
			testbed.Must(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
		}
	}
	_ = cmd.Wait()

	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("files are left: %v", left)
	}
	if left, _ := exec.Command("pgrep", "-f", scratch).Output(); len(left) > 0 {
		t.Errorf("processes are left: %s", left)
	}
	return testbed.Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

func TestShowsAMaskedCopyAndALiveChange(t *testing.T) {
	t.Parallel()
	r := runDemo(t, "")
	if r.Code != 0 {
		t.Fatalf("exit %d:\n%s%s", r.Code, r.Stdout, r.Stderr)
	}
	_, copied, _ := strings.Cut(r.Stdout, "$ tr-read pg | tr-map mask | tr-write ch\n")
	story := regexp.MustCompile(`(?s) 1 │ [0-9a-f]{16}.* 100000 │.*\$ tr-tail pg .*│ Ana +│ [0-9a-f]{16}.*UPDATE.*│ Ana Lima +│ [0-9a-f]{16}`)
	if !story.MatchString(copied) || strings.Contains(copied, "@example.com") {
		t.Fatalf("unexpected output:\n%s", r.Stdout)
	}
}

func TestCleansUpOnCtrlC(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"Starting", "postgres> UPDATE"} {
		if r := runDemo(t, line); r.Code == 0 || !strings.Contains(r.Stderr, "interrupted") {
			t.Errorf("at %q: exit %d:\n%s", line, r.Code, r.Stderr)
		}
	}
}
