package commands_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

// stalling is a view that gives many rows and then never ends.
const stalling = `CREATE VIEW t AS SELECT i AS id, 'new' AS v FROM generate_series(1, 200000) i UNION ALL SELECT 0, 'late' FROM pg_sleep(600)`

const sleepers = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"

func TestAStoppedCopyFailsAndReplacesNothing(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*testbed.Job){
		"SIGINT to all":         func(j *testbed.Job) { j.Signal(syscall.SIGINT) },
		"SIGTERM to all":        func(j *testbed.Job) { j.Signal(syscall.SIGTERM) },
		"SIGTERM to the reader": func(j *testbed.Job) { j.SignalStage("tr-read", syscall.SIGTERM) },
	} {
		t.Run(name, func(t *testing.T) {
			sh, db := newShell(t), testbed.NewPostgres(t)
			db.SQL(stalling)
			job := sh.Start("tr-read pg -t t " + db.URL + ` | tr-map mask | tr-write file a.jsonl --mode replace; echo "${PIPESTATUS[0]} ${PIPESTATUS[2]}"`)
			db.Await(sleepers, "1")
			stop(job)
			r := job.Wait()
			testbed.Equal(t, r.Stdout, "75 75\n")
			wantMatch(t, r.Stderr, "^tr-write: the copy is not complete.*\n$")
			testbed.Equal(t, sh.Read("a.jsonl"), twoRows+"\n")
			db.Await(sleepers, "0")
		})
	}
}

func TestASecondSignalAborts(t *testing.T) {
	sh := newShell(t)
	path := filepath.Join(sh.Dir, "fifo")
	testbed.Must(t, syscall.Mkfifo(path, 0o600))
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	testbed.Must(t, err)
	defer func() { _ = pipe.Close() }()
	_, err = fmt.Fprintln(pipe, sh.OK("tr-read file a.jsonl --text | head -2"))
	testbed.Must(t, err)
	job := sh.Start("tr-write null -v < fifo")
	testbed.Eventually(t, "tr-write: discarding a\n", job.Stderr)
	// Signals that come together count as one, so they are sent until one counts as the second.
	testbed.Eventually(t, "false", func() string {
		job.SignalStage("tr-write", syscall.SIGINT)
		return fmt.Sprint(job.Running())
	})
	job.Ends(75, "tr-write: aborted\n")
}

func TestHeadEndsAPipelineQuietly(t *testing.T) {
	sh, db := newShell(t), testbed.NewPostgres(t)
	db.SQL(stalling)
	for _, rest := range []string{"--text", "| tr-map mask --text", "| tr-map mask | tr-write file -"} {
		out := sh.OK("set -o pipefail; tr-read pg -t t " + db.URL + " " + rest + " | head -3")
		testbed.Equal(t, fmt.Sprint(strings.Count(out, "\n")+1), "3")
	}
}
