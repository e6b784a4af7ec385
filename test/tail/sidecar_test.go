package tail

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/trpipe/trpipe/internal/servers"
	"github.com/trpipe/trpipe/internal/testbed"
)

const oneTable = `CREATE TABLE a (id int PRIMARY KEY, v text); INSERT INTO a VALUES (0, 'zero')`

func TestWrittenToThePipeIsNotWrittenToTheTarget(t *testing.T) {
	p := newPair(t, oneTable)
	job := p.Start("{ tr-tail pg --state s; echo $? > code; } | tr-write pg")
	p.awaitFollowing()
	job.SignalStage("tr-write", syscall.SIGSTOP)
	before := p.source.SQL("SELECT pg_current_wal_lsn()")
	var inserts strings.Builder
	for id := 1; id <= 100; id++ {
		fmt.Fprintf(&inserts, "INSERT INTO a VALUES (%d);", id)
	}
	first := p.source.SQL("INSERT INTO a VALUES (-1); SELECT pg_current_wal_lsn();" + inserts.String())
	p.awaitSender("sent_lsn > '" + first + "'")
	job.SignalStage("tr-write", syscall.SIGKILL)
	job.Wait()
	testbed.Equal(t, p.Read("code"), "75\n")
	testbed.Equal(t, p.source.SQL(slot(fmt.Sprintf("confirmed_flush_lsn < '%s' AND '%s'::pg_lsn < '%[1]s' AND '%[3]s'::pg_lsn < '%[1]s'", first, p.shown(".log_position"), before))), "t")
	p.OK(once)
	p.equal("a")
}

func TestIdleTableDoesNotHoldTheLog(t *testing.T) {
	p := newPair(t, oneTable+"; CREATE TABLE busy (v text)")
	// The filter drops every row and keeps the checkpoints.
	job := p.Start(`tr-tail pg --state s -t a --text | jq -c --unbuffered 'select(.op | not)' | tr-write pg`)
	p.awaitFollowing()
	p.source.SQL("INSERT INTO a VALUES (1); INSERT INTO busy SELECT repeat('x', 1000) FROM generate_series(1, 10000)")
	testbed.PostgresOn(t, p.source.Server).SQL("CREATE TABLE elsewhere AS SELECT generate_series(1, 100000)")
	p.source.Await(slot("confirmed_flush_lsn >= '"+p.source.SQL("SELECT pg_current_wal_lsn()")+"'"), "t")
	job.SignalStage("tr-tail", syscall.SIGTERM)
	job.Ends(0)
}

func TestBlockedWriterKeepsTheConnection(t *testing.T) {
	p := newPair(t, oneTable)
	job := p.Start(follow)
	p.awaitFollowing()
	p.source.Await(slot("active"), "t")
	sender := p.source.SQL(slot("active_pid"))
	job.SignalStage("tr-write", syscall.SIGSTOP)
	p.source.SQL("INSERT INTO a SELECT i, repeat('x', 200) FROM generate_series(1, 200000) i")
	end := p.source.SQL("SELECT pg_current_wal_lsn()")
	// The server hears from us although we read nothing.
	p.source.Await("SELECT wait_event FROM pg_stat_activity WHERE pid = "+sender, "WalSenderWriteData")
	blocked := p.source.SQL("SELECT now()")
	p.awaitSender("reply_time > '" + blocked + "'")
	testbed.Equal(t, p.source.SQL(slot("active_pid, confirmed_flush_lsn < '"+end+"'")), sender+"|t")
	if peak := job.PeakMemory("tr-tail"); peak > 64<<20 {
		t.Errorf("the reader took %d MB", peak>>20)
	}
	job.SignalStage("tr-write", syscall.SIGCONT)
	p.awaitEqual("a")
	job.Stop()
}

func TestReconnectsWithinATransaction(t *testing.T) {
	p := newPair(t, `CREATE TABLE k (n int, v text); ALTER TABLE k REPLICA IDENTITY FULL`)
	proxy, err := servers.NewProxy(p.source.Server.Port, nil)
	testbed.Must(t, err)
	defer proxy.Close()
	job := p.Start(fmt.Sprintf("tr-tail pg postgres://%s@127.0.0.1:%d/%[1]s --state s | tr-write pg", p.source.Name, proxy.Port))
	p.awaitFollowing()
	job.SignalStage("tr-write", syscall.SIGSTOP)
	p.source.SQL("INSERT INTO k SELECT i, repeat('x', 300) FROM generate_series(1, 200000) i")
	p.source.Await("SELECT wait_event FROM pg_stat_activity WHERE pid = ("+slot("active_pid")+")", "WalSenderWriteData")
	proxy.Cut()
	job.SignalStage("tr-write", syscall.SIGCONT)
	p.awaitEqual("k")
	job.Signal(syscall.SIGTERM)
	job.Ends(0, "trying again")
}

// slowly passes a stream on at about 10 MB a second.
const slowly = `python3 -c 'import os, time
while data := os.read(0, 65536):
    while data: data = data[os.write(1, data):]
    time.sleep(0.006)'`

func TestKilledCopyResumesByKey(t *testing.T) {
	t.Parallel()
	const tables = `CREATE TABLE big (id int PRIMARY KEY, n int, pad text, body text);
		INSERT INTO big SELECT i, 0, repeat('x', 400) FROM generate_series(1, 150000) i`
	for _, reader := range []string{"tr-tail pg --once", "tr-read pg"} {
		for _, target := range []string{"pg", "ch"} {
			t.Run(reader+" to "+target, func(t *testing.T) {
				p := newPair(t, tables)
				p.source.SQL("UPDATE big SET body = " + toast("id") + " WHERE id IN (5, 149990)")
				ch := testbed.NewClickHouse(t)
				writer := map[string]string{"pg": "tr-write pg", "ch": "tr-write ch " + ch.URL}[target]
				job := p.Start(reader + " --state s | " + slowly + " | " + writer)
				testbed.Eventually(t, "copying", func() string { return p.shown(".tables[0].phase") })
				job.Kill()
				if strings.HasPrefix(reader, "tr-tail") {
					// Rows move between the part that was copied and the rest, with values that the log leaves out.
					p.source.SQL(`UPDATE big SET n = 1 WHERE id IN (1, 149000); DELETE FROM big WHERE id IN (2, 149001); INSERT INTO big VALUES (150001), (-5);
						UPDATE big SET id = -1 WHERE id = 149990; UPDATE big SET id = 200000 WHERE id = 5`)
				}
				result := p.Ends(reader+" --state s --text | tee sent | "+writer, 0)
				if warned := strings.Contains(result.Stderr, "no longer one snapshot"); warned != strings.HasPrefix(reader, "tr-read") {
					t.Errorf("stderr: %q", result.Stderr)
				}
				testbed.Equal(t, p.OK(`jq -n '[inputs | select(.copy)] | length | . > 0 and . < 150000' sent`), "true")
				const sums = "SELECT count(*), sum(id), sum(n), sum(length(body)) FROM big"
				if target == "pg" {
					p.equal("big")
				} else {
					testbed.Equal(t, strings.ReplaceAll(ch.SQL(sums), "\t", "|"), p.source.SQL(sums))
				}
			})
		}
	}
}

func TestBadOrSharedSidecar(t *testing.T) {
	p := newPair(t, oneTable)
	p.OK(once + " --mode replace")
	whole := p.Read("s")
	for _, damaged := range []string{"", whole[:len(whole)/2], "{}"} {
		p.Write("bad", damaged)
		p.Ends("tr-tail pg --state bad --once | tr-write pg", 1, "bad", "damaged")
	}
	other := testbed.NewPostgres15(t)
	other.SQL(oneTable)
	p.Ends("TR_SOURCE="+other.URL+"; "+once, 1, "sidecar", p.source.Name, other.Name)
	p.Ends(once+" "+other.URL, 1, "target", p.target.Name, other.Name)
	p.Ends("tr-read pg --state s | tr-write pg", 1, "belongs to tr-tail")

	job := p.Start(follow + " --mode replace")
	p.source.SQL("INSERT INTO a VALUES (1)")
	p.awaitEqual("a")
	p.Ends(once, 75, "in use")
	p.Ends("tr-state drop s", 75, "in use")
	job.Stop()
	testbed.Equal(t, p.OK("stat -c %a s"), "600")
}

func TestEmptiedOrRestoredTargetIsRefused(t *testing.T) {
	p := newPair(t, oneTable+"; CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1)")
	p.OK(once)
	for damage, reason := range map[string]string{"TRUNCATE a": "emptied", "DROP TABLE a": "dropped"} {
		p.target.SQL(damage)
		p.Ends(once, 1, reason, "tr-state resync")
		p.OK("tr-state resync s a")
		p.OK(once)
		p.equal("a")
	}
	// A table that the source emptied is no fault.
	p.source.SQL("DELETE FROM a")
	p.OK(once + " && " + once)

	p.target.SQL("CREATE TABLE backup AS TABLE _trpipe_state")
	p.source.SQL("INSERT INTO a VALUES (1)")
	p.OK(once)
	p.target.SQL("DELETE FROM a; TRUNCATE _trpipe_state; INSERT INTO _trpipe_state TABLE backup")
	p.Ends(once, 1, "backup", "tr-state resync")
	p.OK("tr-state resync s && " + once)
	p.equal("a", "b")
}

func TestResyncWhileTheRestGoesOn(t *testing.T) {
	p := newPair(t, oneTable+`; CREATE TABLE big (id int PRIMARY KEY, n int, pad text);
		INSERT INTO big SELECT i, 0, repeat('x', 400) FROM generate_series(1, 250000) i`)
	p.OK(once)
	p.target.SQL("INSERT INTO big VALUES (-1); DELETE FROM big WHERE id = 9")
	job := p.Start("tr-tail pg --state s | " + slowly + " | tr-write pg")
	p.Ends("tr-state resync s bog", 2, "public.big")
	p.OK("tr-state resync s big")
	testbed.Eventually(t, "copying", func() string { return p.shown(".tables[1].phase") })
	p.source.SQL("INSERT INTO a VALUES (1); UPDATE big SET n = 1 WHERE id IN (1, 250000)")
	p.awaitEqual("a")
	testbed.Equal(t, p.target.SQL("SELECT min(id) FROM big"), "-1")
	p.awaitFollowing()
	p.equal("big")

	p.target.SQL("INSERT INTO a VALUES (-1)")
	p.source.SQL("TRUNCATE big")
	p.OK("tr-state resync s")
	p.awaitEqual("a", "big")
	job.SignalStage("tr-tail", syscall.SIGTERM)
	job.Ends(0)
	testbed.Equal(t, p.held(), "1|1")
}

func TestCopyRemovesOnlyWhatEarlierCopiesLeft(t *testing.T) {
	p := newPair(t, oneTable+"; INSERT INTO a VALUES (1); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1)")
	p.OK("tr-read pg -t a | tr-write pg")
	p.target.SQL("CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (99)")
	p.source.SQL("DELETE FROM a WHERE id = 1")
	p.Ends(once, 0, "table b holds rows that did not come from this source")
	p.equal("a")
	testbed.Equal(t, p.target.SQL("TABLE b ORDER BY id"), "1\n99")
}

func TestOnlyADurableWriterAcknowledges(t *testing.T) {
	p := newPair(t, oneTable)
	p.OK(once)
	position := p.shown(".log_position")
	p.source.SQL("INSERT INTO a VALUES (1)")
	for _, end := range []string{"| tr-write null", "| tr-write file - > /dev/null", "> saved.tr", "| cat > /dev/null"} {
		p.Ends("tr-tail pg --state s --once "+end, 0, "nothing was checkpointed")
	}
	before := p.Read("s")
	p.OK("tr-write pg < saved.tr")
	testbed.Equal(t, p.Read("s"), before)
	testbed.Equal(t, p.shown(".log_position"), position)
	p.Ends("tr-tail pg --state s > /dev/null", 0, "nothing was checkpointed")
	p.OK(once)
	p.equal("a")
}

func TestTheSlowestOfSeveralWritersCounts(t *testing.T) {
	p := newPair(t, oneTable)
	second := testbed.NewPostgres15(t)
	const reader = "tr-tail pg --state s --once --writers a,b"
	both := reader + " | tee >(tr-write pg " + second.URL + " --name b) | tr-write pg --name a"
	p.Ends(reader+" | tr-write pg", 2, "--name")
	p.OK(both)
	position := p.shown(".log_position")
	p.source.SQL("INSERT INTO a VALUES (1)")
	p.Ends("set -o pipefail; "+reader+" | tr-write pg --name a", 75, "no writer named b")
	testbed.Equal(t, p.shown(".log_position"), position)
	p.source.SQL("UPDATE a SET v = 'one' WHERE id = 1")
	p.OK(both)
	p.equal("a")
	testbed.Equal(t, second.SQL(contents("a")), p.source.SQL(contents("a")))
}

func TestAcknowledgementsAcrossAPipe(t *testing.T) {
	p := newPair(t, oneTable)
	// As ssh does, the shell holds the reader's pipe open for as long as the reader runs.
	const line = "{ tr-tail pg --state s --once --compress zstd; true; } | tr-write pg --acks | tr-state ack s"
	p.OK(line)
	p.source.SQL("INSERT INTO a VALUES (1)")
	end := p.source.SQL("SELECT pg_current_wal_lsn()")
	p.OK(line)
	p.equal("a")
	testbed.Equal(t, p.source.SQL(slot("confirmed_flush_lsn >= '"+end+"'")), "t")
	p.target.SQL("DROP TABLE a")
	p.Ends(line, 1, "dropped")
}

func TestShow(t *testing.T) {
	p := newPair(t, oneTable)
	p.Set("TR_SOURCE=" + strings.Replace(p.source.URL, "@", ":hunter2@", 1))
	p.OK(once)
	p.source.SQL("INSERT INTO a SELECT i, repeat('x', 1000) FROM generate_series(1, 2000) i")
	time.Sleep(10 * time.Millisecond)
	testbed.Equal(t, p.shown(`[.phase, .running, .lag_seconds > 0, .held.log_bytes > 2e6, .held.behind_bytes > 2e6] | join(" ")`), "following false true true true")
	shown := p.OK("unset TR_SOURCE; tr-state show s")
	for _, part := range []string{"following", "lag", "log held", "public.a"} {
		if !strings.Contains(shown, part) {
			t.Errorf("no %q in:\n%s", part, shown)
		}
	}
	if strings.Contains(shown+p.Read("s"), "hunter2") {
		t.Error("the password was kept")
	}
}

func TestKeylessTableIsCopiedAgainWhileTheRestGoesOn(t *testing.T) {
	p := newPair(t, oneTable+`; CREATE TABLE k (n int, pad text); ALTER TABLE k REPLICA IDENTITY FULL;
		INSERT INTO k SELECT i, repeat('x', 400) FROM generate_series(1, 250000) i`)
	p.OK(once)
	p.target.SQL("INSERT INTO k VALUES (-1)")
	p.OK("tr-state resync s k")
	job := p.Start("tr-tail pg --state s | " + slowly + " | tr-write pg")
	p.source.Await("SELECT count(*) > 0 FROM pg_stat_activity WHERE usename = current_user AND query LIKE 'COPY (SELECT \"n\"%'", "t")
	p.source.SQL("DELETE FROM k WHERE n IN (1, 250000); UPDATE k SET pad = NULL WHERE n IN (2, 249999); INSERT INTO k VALUES (0), (0); INSERT INTO a VALUES (1)")
	p.awaitEqual("a")
	testbed.Equal(t, p.target.SQL("SELECT min(n) FROM k"), "-1")
	p.awaitFollowing()
	p.equal("k")
	job.SignalStage("tr-tail", syscall.SIGTERM)
	job.Ends(0)
}

func TestStoppedOnceIsNotDone(t *testing.T) {
	p := newPair(t, `CREATE TABLE big (id int PRIMARY KEY, pad text); INSERT INTO big SELECT i, repeat('x', 400) FROM generate_series(1, 150000) i`)
	job := p.Start("tr-tail pg --state s --once | " + slowly + " | tr-write pg")
	testbed.Eventually(t, "copying", func() string { return p.shown(".tables[0].phase") })
	job.SignalStage("tr-tail", syscall.SIGTERM)
	job.Ends(75, "not caught up")
	p.OK(once)
	p.equal("big")
}

func TestOnceLetsGoOfTheLogThatItRead(t *testing.T) {
	t.Parallel()
	p := pairFrom(t, testbed.OwnPostgres(t), oneTable)
	p.OK(once)
	// The server can let go only at the records that it writes every few seconds, as here.
	const mark = "; SELECT FROM pg_log_standby_snapshot();"
	p.source.Admin("INSERT INTO a VALUES (-1)" + mark + "INSERT INTO a SELECT i, repeat('x', 200) FROM generate_series(1, 40000) i" + mark + "INSERT INTO a VALUES (-2)" + mark)
	p.OK(once)
	p.equal("a")
	testbed.Equal(t, p.shown(".held.log_bytes < 1e6"), "true")
}
