package main

import (
	"fmt"
	"os"
	"path/filepath"
)

// withinHalfAgain is the ratio of a job that may take 1.5 times as long as its yardstick.
const withinHalfAgain = 1 / 1.5

const script = `function transform(doc) {
	doc.data.status = doc.data.status.toUpperCase();
	return doc;
}`

func mapJobs() []job {
	const shouted = "SELECT id, customer_id, ref, email, upper(status), amount, weight, paid, created_at, ship_on, note, attrs FROM orders"
	cat := contender{"cat", onSaved("SELECT * FROM orders", stage{"cat"})}
	read := contender{"tr-read pg", func(t *trial) entry {
		return entry{run: func() outcome { return t.run(t.data.reader(), stage{"cat"}) }}
	}}
	mapped := func(expected string, args ...string) contender {
		return contender{"trpipe", onSaved(expected, ours("tr-map", args...))}
	}
	beside := func(name string, target float64, yardstick contender, expected string, args ...string) job {
		return job{name: "map/" + name, data: &orders, target: target, contenders: []contender{mapped(expected, args...), yardstick}}
	}
	masked := "SELECT id, customer_id, ref, " + column{name: "email"}.pgMasked() + ", status, amount, weight, paid, created_at, ship_on, note, attrs FROM orders"
	return []job{
		beside("rename", withinHalfAgain, cat, "SELECT * FROM orders", "rename", "email=address"),
		beside("hide", withinHalfAgain, cat, "SELECT id, customer_id, ref, status, amount, weight, paid, created_at, ship_on, note, attrs FROM orders", "hide", "email"),
		beside("pick", withinHalfAgain, cat, "SELECT id, email, amount FROM orders", "pick", "id", "email", "amount"),
		beside("filter", 1, read, "SELECT * FROM orders WHERE status = 'paid' AND amount > 100.5", "filter", `status == "paid" && amount > 100.5`),
		beside("mask", 1, read, masked, "mask", "email"),
		beside("set", 0, read, "SELECT *, amount * 2 FROM orders", "set", "twice=amount * 2"),
		beside("sql", 0, read, "SELECT id, upper(status) FROM orders WHERE customer_id < 1000", "sql", "SELECT id, upper(status) AS status FROM t WHERE customer_id < 1000"),
		{name: "map/js", data: &fewerOrders, contenders: []contender{
			mapped(shouted, "js", "script.js"),
			{"jq, on the text form", onSaved(shouted, stage{"jq", "-c", "if .op then .row.status |= ascii_upcase else . end"}, "--text")},
		}},
	}
}

// onSaved times a stage from a saved stream into a pipe. The check runs it again, into PostgreSQL, to compare with a query on the source.
func onSaved(expected string, s stage, readerFlags ...string) func(*trial) entry {
	return func(t *trial) entry {
		must(os.WriteFile(filepath.Join(t.dir, "script.js"), []byte(script), 0o600))
		t.run(redirected(t.data.reader(readerFlags...), "> saved"))
		s := redirected(s, "< saved")
		return entry{
			run: func() outcome { return t.run(s, stage{"cat"}) },
			check: func() {
				const digest = "SELECT count(*), sum(hashtextextended(r::text, 0)) FROM (%s) AS r"
				db := t.newPostgres()
				t.run(s, db.writer())
				if got, want := db.sql(fmt.Sprintf(digest, "TABLE orders")), t.data.sql(fmt.Sprintf(digest, expected)); got != want {
					failf("the result differs from the source (rows, checksum): got %s, want %s", got, want)
				}
			},
		}
	}
}

// redirected gives a stage files for its stdio. The shell becomes the stage, which is then what is measured.
func redirected(s stage, redirections string) stage {
	return append(stage{"bash", "-c", `exec "$@" ` + redirections, "bash"}, s...)
}
