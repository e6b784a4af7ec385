package commands_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/trpipe/trpipe/internal/testbed"
)

// terminal is a command line that runs on a pseudo-terminal.
type terminal struct {
	sh   *testbed.Shell
	wait func() (code int)
}

func onTerminal(t *testing.T, sh *testbed.Shell, line string) *terminal {
	record, err := os.Create(filepath.Join(sh.Dir, "terminal"))
	testbed.Must(t, err)
	cmd := sh.Command(line)
	tty, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 100})
	testbed.Must(t, err)
	ended := make(chan struct{})
	go func() {
		_, _ = io.Copy(record, tty) // Linux reports the end as an error
		_, _, _ = cmd.Wait(), tty.Close(), record.Close()
		close(ended)
	}()
	t.Cleanup(func() {
		select {
		case <-ended:
		default:
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		}
	})
	return &terminal{sh: sh, wait: func() int { <-ended; return cmd.ProcessState.ExitCode() }}
}

var eraseLines = regexp.MustCompile(`^\x1b\[(\d+)A\x1b\[J`)

// screen returns what a person would see now.
func (term *terminal) screen() string {
	var lines []string
	for line := range strings.Lines(strings.ReplaceAll(term.sh.Read("terminal"), "\r", "")) {
		if erase := eraseLines.FindStringSubmatch(line); erase != nil {
			count, _ := strconv.Atoi(erase[1])
			lines, line = lines[:len(lines)-count], line[len(erase[0]):]
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "")
}

func TestOneProgressDisplayForThePipeline(t *testing.T) {
	sh := newShell(t)
	sh.OK(`tr-read file a.jsonl --text | jq -c 'if .tables then .tables[0].rows = 1000 else . end' > stream`)
	term := onTerminal(t, sh, "{ head -4 stream; echo '{\"frame\":\"heartbeat\"}'; until [ -e go ]; do sleep 0.05; done; tail -n +5 stream; } | tr-map mask | tr-map mask | tr-write null")
	underway := regexp.MustCompile(`^a +2 rows +[\d,]+/s +\w+ left\n2 rows in 1 table, \S+\n$`)
	testbed.Eventually(t, "underway", func() string { return underway.ReplaceAllString(term.screen(), "underway") })
	sh.Write("go", "")
	testbed.Equal(t, fmt.Sprint(term.wait()), "0")
	wantMatch(t, term.screen(), `^a +2 rows +[\d,]+/s +done\n2 rows in 1 table, \S+\n$`)
}

func TestWhatATerminalShows(t *testing.T) {
	const display = `^a +2 rows .* done\n2 rows in 1 table, \S+\n$`
	sh := newShell(t)
	for _, c := range []struct {
		line   string
		code   int
		screen string
	}{
		{"tr-read file a.jsonl", 0, `^\{"frame":"header".*\n(\{.*\}\n)+\{"frame":"end".*\n$`},
		{"tr-read file a.jsonl | tr-map mask id", 0, `^(\{.*\}\n)+\{"op":"insert".*"v":"x".*\n(\{.*\}\n)+$`},
		{"tr-read file a.jsonl | tr-write file -", 0, "^" + regexp.QuoteMeta(twoRows) + "\n$"},
		{"tr-read file a.jsonl > saved", 0, display},
		{"tr-read file a.jsonl | tr-map mask > saved", 0, display},
		{"tr-read file a.jsonl | tr-write file out.jsonl", 0, display},
		{"tr-read file a.jsonl --colums id", 2, "^tr-read: unknown flag.*\n$"},
		{"tr-write null", 2, "^tr-write: stdin is a terminal.*\n$"},
	} {
		term := onTerminal(t, sh, c.line)
		testbed.Equal(t, fmt.Sprint(c.line, term.wait()), fmt.Sprint(c.line, c.code))
		wantMatch(t, term.screen(), c.screen)
	}
}
