package main

import (
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// ticks starts with row 0, whose arrival shows that a first copy is done.
var ticks = workload{"ticks", func(_ *lab, db pgDatabase) {
	db.sql("CREATE TABLE ticks (id integer PRIMARY KEY, payload text NOT NULL); INSERT INTO ticks VALUES (0, '')")
}}

func liveJobs() []job {
	return []job{
		{name: "lag-pg", contenders: []contender{{"trpipe", ourLag}, {"native subscription", nativeLag}}},
		{name: "idle-ch", contenders: []contender{idle(intoClickHouse)}},
		{name: "idle-pg", contenders: []contender{idle(intoPostgres)}},
	}
}

// awaitFollowing makes a change and waits until the target has it.
func (t *trial) awaitFollowing(target destination, alive func()) {
	arrived := func() bool {
		alive()
		// The table may not be there yet.
		return attempt(func() { t.data.expect(target.digest(t.data.tables)) }) == nil
	}
	t.await("the first copy", arrived)
	t.data.sql("UPDATE ticks SET payload = 'changed'")
	t.data.changed()
	t.await("the first change", arrived)
}

func idle(into func(*trial) destination) contender {
	return contender{"trpipe", func(t *trial) entry {
		t.loadOwn(ticks)
		target := into(t)
		return entry{
			run: func() outcome {
				p := t.launch(masking{args: []string{"mask", "--keep", "payload"}}.between(t.tail(), target.writer())...)
				t.awaitFollowing(target, p.mustRun)
				before := p.cpuSoFar()
				t.sleep(t.watchTime())
				p.mustRun()
				used := p.cpuSoFar() - before
				share := note{"%.1f%% of a core", 100 * float64(used) / float64(t.watchTime())}
				return outcome{wall: t.watchTime(), cpu: used, peaks: p.stop().peaks, notes: []note{share}}
			},
			check: func() { t.data.expect(target.digest(t.data.tables)) },
		}
	}}
}

func ourLag(t *trial) entry {
	t.loadOwn(ticks)
	db := t.newPostgres()
	return entry{
		run: func() outcome {
			p := t.launch(t.tail(), db.writer())
			t.awaitFollowing(db, p.mustRun)
			before := p.cpuSoFar()
			o := t.measureLag(db, p.mustRun)
			o.cpu = p.cpuSoFar() - before
			o.peaks = p.stop().peaks
			return o
		},
		check: func() { t.data.expect(db.digest(t.data.tables)) },
	}
}

func nativeLag(t *trial) entry {
	t.loadOwn(ticks)
	s := t.subscribe()
	return entry{
		run: func() outcome {
			s.enable()
			t.awaitFollowing(s, func() {})
			return t.measureLag(s.pgDatabase, func() {})
		},
		check: func() { t.data.expect(s.digest(t.data.tables)) },
	}
}

const (
	tickInterval = time.Millisecond
	// tickWriters is enough connections to hold the rate while each waits for its commit to reach the disk.
	tickWriters = 8
)

// measureLag commits a row each millisecond, and times each from its commit's
// return until a query on the target shows it. The outcome's wall is the median.
func (t *trial) measureLag(target pgDatabase, alive func()) outcome {
	count := int(t.watchTime() / tickInterval)
	committed, seen := make([]time.Time, count+1), make([]time.Time, count+1)
	watcher := t.connect(target)
	// A plan made while the table is tiny would go on to scan all of it at each look.
	watcher.column("SET enable_seqscan = off")
	began, writers := t.commitTicks(committed)
	// They must be done before their connections are closed, also after a failure.
	defer func() { _ = writers.Wait() }()

	missing := 1
	t.poll("every tick", tickInterval/2, func() bool {
		alive()
		ids := watcher.column("SELECT id FROM ticks WHERE id >= " + strconv.Itoa(missing))
		now := time.Now()
		for _, text := range ids {
			if id := mustGet(strconv.Atoi(text)); seen[id].IsZero() {
				seen[id] = now
			}
		}
		for missing <= count && !seen[missing].IsZero() {
			missing++
		}
		return missing > count
	})
	must(writers.Wait())
	t.data.changed()

	lags := make([]time.Duration, count)
	for i := range lags {
		lags[i] = max(seen[i+1].Sub(committed[i+1]), 0)
	}
	slices.Sort(lags)
	return outcome{wall: lags[count/2], notes: []note{
		{"median %.1f ms", lags[count/2].Seconds() * 1000},
		{"p99 %.1f ms", lags[count*99/100].Seconds() * 1000},
		{"at %.0f tx/s", float64(count) / committed[count].Sub(began).Seconds()},
	}}
}

// commitTicks starts inserting ids from 1 on schedule, and notes in committed when each commit returns.
func (t *trial) commitTicks(committed []time.Time) (began time.Time, writers *errgroup.Group) {
	var connections []connection
	for range tickWriters {
		connections = append(connections, t.connect(t.data.pgDatabase))
	}
	var next atomic.Int64
	began, writers = time.Now(), &errgroup.Group{}
	for _, conn := range connections {
		writers.Go(func() error {
			return attempt(func() {
				for id := next.Add(1); id < int64(len(committed)); id = next.Add(1) {
					t.sleep(time.Until(began.Add(time.Duration(id) * tickInterval)))
					conn.column(fmt.Sprintf("INSERT INTO ticks VALUES (%d, md5('%[1]d'))", id))
					committed[id] = time.Now()
				}
			})
		})
	}
	return began, writers
}
