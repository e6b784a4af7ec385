package function_test

import (
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

const changes = `UPDATE orders SET status = 'new' WHERE id = 1; UPDATE orders SET status = 'paid' WHERE id = 2; DELETE FROM orders WHERE id = 3;
	INSERT INTO orders VALUES (4, 'paid', 1, 'd@x'); UPDATE orders SET id = 5 WHERE id = 4`

func TestATailConvergesAcrossRuns(t *testing.T) {
	for name, operation := range map[string]string{
		"js":   "js f.js",
		"exec": `exec "jq -c 'if .op == \"delete\" then . else select(.data.status == \"paid\") | .data.twice = .data.amount * 2 | del(.data.email) end'"`,
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t, orders)
			ch := testbed.NewClickHouse(t)
			b.script(`if (d.status.trim() != "paid") m.op = "skip"; d.twice = d.amount * 2; delete d.email`)
			run := func() {
				b.OK("tr-tail pg --once --state a | tr-map " + operation + " | tr-write pg && tr-tail pg --once --state b | tr-map " + operation + " | tr-write ch " + ch.URL)
			}
			holds := func(want string) {
				const query = "SELECT id, twice, coalesce(email, '-') FROM orders ORDER BY id"
				testbed.Equal(t, b.target.SQL(query), want)
				testbed.Equal(t, strings.ReplaceAll(ch.SQL(query), "\t", "|"), want)
			}
			run()
			run() // This one sees no row, and so no new field.
			holds("1|39.98|-\n3|14|-")
			b.source.SQL("INSERT INTO orders VALUES (9, 'paid', 2, 'z@x')")
			run()
			holds("1|39.98|-\n3|14|-\n9|4|-")
			b.source.SQL(changes)
			run()
			holds("2|200.2|-\n5|2|-\n9|4|-")
		})
	}
}

func TestAnotherKeyNeedsWholeOldRows(t *testing.T) {
	b := newBed(t, orders)
	b.script(`if (m.op == "delete") return m; d.id += d.status == "paid" ? 100 : 200; delete d.email`)
	b.Ends("tr-tail pg --once | tr-map js f.js | tr-write null", 1, "id=1", "REPLICA IDENTITY FULL")
	b.source.SQL("ALTER TABLE orders REPLICA IDENTITY FULL")
	const line = "tr-tail pg --once --state s | tr-map js f.js --text | tee -a seen | tr-write pg"
	b.OK(line)
	b.source.SQL(changes)
	b.OK(line + " && ! grep @x seen")
	testbed.Equal(t, b.target.SQL("SELECT id FROM orders ORDER BY id"), "102\n105\n201")
}

func TestRowsMoveBetweenDeclaredTables(t *testing.T) {
	b := newBed(t, orders)
	b.script(`if (d.status == "paid") m.ns = "public.paid"`)
	b.Ends("tr-tail pg --once --state other | tr-map js f.js | tr-write null", 1, "--into orders:public.paid")
	for _, step := range [][2]string{{"", "2|1,3"}, {changes, "1|2,5"}, {"TRUNCATE orders", `\N|\N`}} {
		b.source.SQL(step[0])
		b.OK("tr-tail pg --once --state s | tr-map js f.js --into paid | tr-write pg")
		testbed.Equal(t, b.target.SQL("SELECT (SELECT string_agg(id::text, ',') FROM orders), string_agg(id::text, ',' ORDER BY id) FROM paid"), step[1])
	}
}

func TestAKindOfChangeCanBeIgnored(t *testing.T) {
	b := newBed(t, orders)
	b.script(`if (m.op != "insert") m.op = "skip"`)
	for _, statements := range []string{"", changes} {
		b.source.SQL(statements)
		b.OK("tr-tail pg --once --state s | tr-map js f.js | tr-write pg")
	}
	testbed.Equal(t, b.target.SQL("SELECT id, status FROM orders ORDER BY id"), "1|paid\n2|new\n3|paid\n4|paid")
}

func TestAnUnchangedValuePassesOnlyUnread(t *testing.T) {
	b := newBed(t, orders+"ALTER TABLE orders ALTER email SET STORAGE EXTERNAL; UPDATE orders SET email = repeat('x', 9000)")
	b.script("d.amount += 1")
	const tail = "tr-tail pg --once --state s"
	b.OK(tail + " | tr-map js f.js | tr-write pg")
	b.source.SQL("UPDATE orders SET amount = 1")
	b.Write("reads.js", "function transform(m) { try { m.data.email } catch {} return m }")
	b.Ends(tail+" | tr-map js reads.js | tr-write pg", 1, "orders.email", "--whole-rows")
	b.Ends(tail+" | tr-map exec cat | tr-write pg", 1, "--whole-rows")
	b.OK(tail + " | tr-map js f.js | tr-write pg")
	testbed.Equal(t, b.target.SQL("SELECT DISTINCT amount, length(email) FROM orders"), "2.00|9000")
}

func TestNoCheckpointPassesARowInside(t *testing.T) {
	b := newBed(t, orders)
	const line = `tr-tail pg --state s | tr-map exec 'if [ -e hold ]; then echo $$ > pid; sleep 1000 | cat; fi; sed s/@x/@y/' | tr-write pg`
	job := b.Start(line)
	b.target.Await("SELECT count(*) FROM orders", "3")
	b.source.SQL("INSERT INTO orders VALUES (4, 'new', 1, 'd@x')")
	b.target.Await("SELECT email FROM orders WHERE id = 4", "d@y")
	b.Write("hold", "")
	b.source.SQL("INSERT INTO orders VALUES (5, 'new', 1, 'e@x')")
	testbed.Eventually(t, "held", func() string { return b.OK("[ ! -s pid ] || echo held") })
	group := b.OK("ps -o pgid= -p $(cat pid) | xargs")
	job.Kill()
	testbed.Eventually(t, "", func() string { return b.OK("ps -eo pgid=,stat= | awk '$1 == " + group + " && $2 !~ /Z/'") })
	b.OK("rm hold")
	job = b.Start(line)
	b.target.Await("SELECT email FROM orders WHERE id = 5", "e@y")
	job.Stop()
}

func TestAnAddedColumnsValueNeverBypassesTheFunction(t *testing.T) {
	b := newBed(t, orders)
	b.script(`if (d.pin) d.pin = "hidden"`)
	const line = "tr-tail pg --once --state s | tr-map js f.js | tr-write pg"
	b.OK(line)
	b.source.SQL("ALTER TABLE orders ADD pin text DEFAULT 'secret'; UPDATE orders SET amount = 1 WHERE id = 1")
	for range 2 {
		b.Ends(line, 1, `"pin"`, "tr-state resync")
	}
	b.Ends("tr-state resync s public.orders", 0)
	b.Ends(line, 0)
	b.source.SQL("ALTER TABLE orders ADD note text; ALTER TABLE orders RENAME status TO state; UPDATE orders SET note = 'n' WHERE id = 2")
	b.Ends(line, 0)
	testbed.Equal(t, b.target.SQL("SELECT pin, count(*), max(note) FROM orders GROUP BY pin"), "hidden|3|n")
	testbed.Equal(t, b.OK("tr-tail pg --once | tr-map js f.js --text | jq -r '.tables[]?.columns[].backfill // empty'"), "")
}

func TestAFieldThatAnUpdateDeletesLosesItsValue(t *testing.T) {
	b := newBed(t, orders+"ALTER TABLE orders ALTER email SET DEFAULT 'd@x'")
	ch := testbed.NewClickHouse(t)
	b.script(`if (d.status == "erased") delete d.email`)
	for _, statements := range []string{"", "UPDATE orders SET status = 'erased' WHERE id = 1; INSERT INTO orders VALUES (4, 'erased', 1, 'e@x')"} {
		b.source.SQL(statements)
		b.Ends("tr-tail pg --once --state a | tr-map js f.js | tr-write pg && tr-tail pg --once --state b | tr-map js f.js | tr-write ch "+ch.URL, 0)
	}
	const query = "SELECT coalesce(email, '-') FROM orders ORDER BY id"
	testbed.Equal(t, b.target.SQL(query), "-\nb@x\nc@x\n-")
	testbed.Equal(t, ch.SQL(query), "-\nb@x\nc@x\n-")
}
