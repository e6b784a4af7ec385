package main

import (
	"fmt"
	"os"
	"time"
)

func backlogJobs() []job {
	return []job{
		{name: "backlog-ch", data: &fewerOrders, change: makeBacklog, target: 2,
			contenders: []contender{catchUp(intoClickHouse), {"pg_recvlogical to /dev/null", receiveLog}}},
		{name: "backlog-pg", data: &fewerOrders, change: makeBacklog, target: 1.5,
			contenders: []contender{catchUp(intoPostgres), {"native subscription", applyNatively}}},
	}
}

func makeBacklog(t *trial) {
	// A vacuum would lengthen the log for whoever runs after it, and so would the first read of the changed pages.
	t.data.sql("ALTER TABLE orders SET (autovacuum_enabled = false)")
	t.data.play("changes", "transactions", t.scaled(50_000, 20))
	t.data.changed()
	t.data.ownDigest()
}

func catchUp(into func(*trial) destination) contender {
	return contender{"trpipe", func(t *trial) entry {
		target := into(t)
		stages := []stage{t.tail("--once"), target.writer()}
		t.run(stages...)
		if db, ok := target.(pgDatabase); ok {
			db.sql(afterFirstCopy)
		}
		return t.piped(target, nil, stages...)
	}}
}

// afterFirstCopy does now, for every contender, what autovacuum would do during somebody's turn.
const afterFirstCopy = "VACUUM ANALYZE orders"

func receiveLog(t *trial) entry {
	slot := t.publish()
	return entry{
		run: func() outcome {
			// This is where --once ends too: the end of the log when it starts.
			end := t.data.sql("SELECT pg_current_wal_flush_lsn()")
			return t.run(t.data.client("pg_recvlogical", "--start", "--no-loop", "--slot", slot, "--endpos", end,
				"-o", "proto_version=1", "-o", "publication_names="+slot, "-o", "binary=true", "-f", os.DevNull))
		},
		check: func() {
			t.awaitRelease(slot)
			left := t.data.sql(fmt.Sprintf("SELECT count(*) FROM pg_logical_slot_peek_binary_changes('%s', NULL, NULL, 'proto_version', '1', 'publication_names', '%[1]s')", slot))
			if left != "0" {
				failf("%s messages are left in the slot", left)
			}
		},
	}
}

func applyNatively(t *trial) entry {
	// Every transaction of the backlog adds a higher id.
	const newest = "SELECT max(id) FROM orders"
	s := t.subscribe()
	s.sql(afterFirstCopy)
	watcher := t.connect(s.pgDatabase)
	return entry{
		run: func() outcome {
			last := t.data.sql(newest)
			s.enable()
			t.poll("the last change", 10*time.Millisecond, func() bool { return watcher.column(newest)[0] == last })
			// Counting from the worker's start leaves out the launcher's delay.
			age := watcher.column(`SELECT extract(epoch FROM clock_timestamp() - min(backend_start))
				FROM pg_stat_subscription JOIN pg_stat_activity USING (pid) WHERE subname = '` + s.id + "'")
			return outcome{wall: mustGet(time.ParseDuration(age[0] + "s"))}
		},
		check: func() { t.data.expect(s.digest(t.data.tables)) },
	}
}
