package file_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

// With this header, tr-write --acks prints what it would tell the sidecar.
const sidecarHeader = `{"frame":"header","version":1,"source":{"system":"pg"},"follows":true,"pipeline":"p","run":"r","sidecar":"/elsewhere/s","writers":[{"name":"main"}]}`

const (
	lastAck = ` --acks | jq -s 'last.acknowledged // 0'`
	showLog = `jq -r '(._change.op // "copy") + " " + (.id | tostring)' t.jsonl`
)

func TestChangesReplayFromJSONL(t *testing.T) {
	sh := newShell(t)
	changes := lines(
		`{"op":"insert","table":"t","row":{"id":2,"v":"x"},"time":"2024-02-29T12:30:00.000001Z","tx":"18446744073709551615"}`,
		`{"op":"update","table":"t","row":{"id":3},"unchanged":["v"],"old":{"id":2}}`,
		`{"op":"update","table":"t","row":{"id":3,"v":null}}`,
		`{"op":"delete","table":"t","old":{"id":3}}`,
		`{"op":"truncate","table":"t"}`)
	sh.Write("s", lines(tailHeader, schema("c", "t"), copied("t", 1), consistent, checkpoint(1), changes, complete))
	testbed.Equal(t, sh.OK("tr-write file t.jsonl < s; "+showLog), "copy 1\ninsert 2\nupdate 3\nupdate 3\ndelete 3\ntruncate null")
	testbed.Equal(t, sh.OK("tr-read file t.jsonl --text | jq -c 'select(.op)'"), lines(copied("t", 1), changes))
	testbed.Equal(t, sh.OK("tr-read file t.jsonl --text | jq -c '.tables[]? | [.key, .sparse]'"), `[["id"],true]`)
	testbed.Equal(t, sh.OK("tr-read file t.jsonl | tr-write file")+"\n", sh.Read("t.jsonl"))

	const lateChanges = `(yes '{"id":1}' | head -300000; cat t.jsonl) | tr-read file`
	sh.Ends(lateChanges+" | tr-write null", 2, "say --key id")
	sh.OK(lateChanges + " --key id | tr-write null")
}

func TestAnUnfinishedCopyIsNeverAcknowledged(t *testing.T) {
	sh := newShell(t)
	run := func(target string, frames ...string) string {
		sh.Write("s", lines(sidecarHeader, lines(frames...)))
		return strings.TrimSpace(sh.Run("cat s | tr-write file " + target + lastAck).Stdout)
	}
	for _, target := range []string{"t.jsonl", "t.tr"} {
		testbed.Equal(t, run(target, schema("c1", "t"), copied("t", 1), checkpoint(1)), "0")
	}
	testbed.Equal(t, run("t.jsonl", schema("c1", "t"), copied("t", 1), checkpoint(1), stopped), "0")
	testbed.Equal(t, sh.OK("ls"), "a.jsonl\ns")
	// The second time stands for an acknowledgement that was lost.
	for _, copyID := range []string{"c2", "c3"} {
		testbed.Equal(t, run("t.jsonl", schema(copyID, "t"), copied("t", 1), checkpoint(1), copied("t", 2), consistent, checkpoint(2)), "2")
		testbed.Equal(t, sh.OK(showLog), "copy 1\ncopy 2")
	}
	testbed.Equal(t, run("t.tr", schema("", "t"), inserted(3), checkpoint(1), stopped), "1")
	testbed.Equal(t, sh.OK("tr-read file t.tr | tr-write file | jq .id"), "3")
	testbed.Equal(t, run("/dev/null", schema("", "t"), inserted(3), checkpoint(1), complete), "0")
}

func TestATailGoesOnAfterAKill(t *testing.T) {
	sh := newShell(t)
	sh.Write("s", lines(sidecarHeader, schema("c1", "t"), copied("t", 1), consistent, checkpoint(1), inserted(2), checkpoint(2), ""))
	job := sh.Start("(cat s; sleep 600) | tr-write file t.jsonl --acks > acks")
	testbed.Eventually(t, "2\n", func() string { return sh.Run("jq -s last.acknowledged acks").Stdout })
	testbed.Equal(t, sh.OK(showLog), "copy 1\ninsert 2")
	job.Signal(syscall.SIGKILL)
	job.Wait()

	sh.OK(`printf '{"_change":{"op":"ins' >> t.jsonl`)
	sh.Write("s", lines(sidecarHeader, schema("", "t"), inserted(3), checkpoint(1), stopped))
	testbed.Equal(t, sh.OK("tr-write file t.jsonl < s"+lastAck+"; "+showLog), "1\ncopy 1\ninsert 2\ninsert 3")

	sh.Ends(`sed 's/"pipeline":"p"/"pipeline":"other"/' s | tr-write file t.jsonl`, 2, "t.jsonl exists")

	sh.Write("s", lines(sidecarHeader, schema("c2", "t"), copied("t", 4), consistent, checkpoint(1), stopped))
	testbed.Equal(t, sh.OK("tr-write file t.jsonl < s; "+showLog), "copy 1\ninsert 2\ninsert 3\ntruncate null\ncopy 4")
}

func TestATailsFileCanBeRotated(t *testing.T) {
	sh := newShell(t)
	sh.Write("first", lines(tailHeader, schema("", "t"), inserted(1), checkpoint(1), ""))
	sh.Write("second", lines(inserted(2), checkpoint(2), stopped))
	sh.OK("(cat first; until [ -s t.jsonl ]; do sleep 0.05; done; mv t.jsonl t.1; cat second) | tr-write file t.jsonl")
	testbed.Equal(t, sh.OK("jq .id t.1; "+showLog), "1\ninsert 2")
}
