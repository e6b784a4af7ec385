package ch_test

import "testing"

func TestColumnsThatTheStreamLacksKeepTheirValues(t *testing.T) {
	const columns = "CREATE TABLE t (id Int32, n Int32, body Nullable(String), extra Nullable(String), "
	for name, c := range map[string]struct{ flags, table string }{
		"ours":                  {},
		"ours, sorted by it":    {flags: "--order-by extra"},
		"ours, sorted by other": {flags: "--order-by n"},
		"tombstones":            {table: "ver UInt64, gone UInt8) ENGINE ReplacingMergeTree(ver, gone) ORDER BY id"},
		"no version":            {table: ") ENGINE ReplacingMergeTree ORDER BY id"},
		"the stream's version":  {table: "CONSTRAINT c CHECK n < 99) ENGINE ReplacingMergeTree(n) ORDER BY id"},
		"plain":                 {table: ") ENGINE MergeTree ORDER BY id"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			if c.table != "" {
				b.db.SQL(columns + c.table)
			}
			const query, quiet = "SELECT id, n, body, extra FROM t ORDER BY id SETTINGS final = 1", "2> >(grep -v 'each flush' >&2)"
			b.write(c.flags, whole(keyed, []string{"id int32", "n int32", "body text?", "extra text"},
				`"id":1,"n":5,"body":"a","extra":"A"`, `"id":2,"n":5,"body":"b","extra":"B"`, `"id":3,"n":5,"body":"c","extra":"C"`)...)
			b.write("", whole(keyed, documents, `"id":1,"n":4,"body":"a"`, `"id":4,"n":4,"body":"d"`)...)
			b.is(query, "1 4 a A", "2 5 b B", "3 5 c C", `4 4 d \N`)

			// A tail's copy is loaded aside, and takes the place of these rows.
			b.write(quiet, start("p", documents, `"id":1,"n":3,"body":"a"`, `"id":2,"n":3,"body":"b"`, `"id":3,"n":3,"body":"c"`)...)
			b.is(query, "1 3 a A", "2 3 b B", "3 3 c C")

			b.write(quiet, follow(1, 4, documents, updated(2, `"id":1,"n":7,"body":"x"`), sparse(3, 2, `"id":2,"n":2`), inserted(4, `"id":5,"n":0,"body":"e"`))...)
			b.is(query, "1 7 x A", "2 2 b B", "3 3 c C", `5 0 e \N`)

			moves := follow(4, 8, documents, change("update", 5, `"old":{"id":1},"row":{"id":6,"n":7,"body":"x"}`),
				inserted(6, `"id":1,"n":0,"body":"new"`), deleted(7, 3), inserted(8, `"id":3,"n":0,"body":"new"`))
			b.crashBeforeRecords(quiet, moves...)
			b.write(quiet, moves...)
			b.is(query, `1 0 new \N`, "2 2 b B", `3 0 new \N`, `5 0 e \N`, "6 7 x A")
			b.is("SHOW TABLES LIKE '%work%'")
		})
	}
}

func TestOnlyNewRowsGetDefaults(t *testing.T) {
	b := newBed(t)
	b.db.SQL(`CREATE TABLE t (id Int32, v String, twice Int32 MATERIALIZED 2 * id, next Int32 DEFAULT twice + 1, label LowCardinality(String) DEFAULT concat(v, toString(next)),
		tags Map(String, UInt8), kind Enum('x' = 3, 'y' = 4), pair Tuple(a Int8, b String), at DateTime('UTC') DEFAULT 7) ENGINE ReplacingMergeTree(at) ORDER BY id`)
	b.db.SQL("INSERT INTO t VALUES (1, 'old', 9, 'mine', {'k': 1}, 'y', (1, 'p'), 60)")
	pg := b.withPostgres("CREATE TABLE t (id int PRIMARY KEY, v text, secret text); INSERT INTO t VALUES (1, 'a', 's'), (2, 'b', 's')")
	const query = "SELECT * FROM t FINAL ORDER BY id"
	b.OK("tr-read pg --columns id,v | tr-write ch")
	b.is(query, "1 a 9 mine {'k':1} y (1,'p') 1970-01-01 00:01:00", "2 b 5 b5 {} x (0,'') 1970-01-01 00:00:07")
	pg.SQL("UPDATE t SET v = 'c'")
	b.OK("tr-read pg --columns id,v | tr-write ch --rejects aside")
	b.is(query, "1 c 9 mine {'k':1} y (1,'p') 1970-01-01 00:01:00", "2 c 5 b5 {} x (0,'') 1970-01-01 00:00:07")
}

func TestRowsKeepAColumnThatTheSourceDropped(t *testing.T) {
	b := newBed(t)
	pg := b.withPostgres("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)")
	const line = "tr-tail pg --state s --once | tr-write ch"
	b.OK(line)
	pg.SQL("ALTER TABLE t ADD z int DEFAULT 7, ADD a int[]; INSERT INTO t VALUES (2, 0, 8, '{1}')")
	b.OK(line)
	pg.SQL("ALTER TABLE t DROP z, DROP a; UPDATE t SET n = 1; INSERT INTO t VALUES (3, 1)")
	b.OK(line)
	b.is("SELECT id, n, z, a[1] FROM t ORDER BY id", `1 1 7 \N`, "2 1 8 1", `3 1 \N \N`)
}

func TestAnUpdateThatLowersTheUsersVersionWins(t *testing.T) {
	for name, table := range map[string]string{
		"written": ") ENGINE ReplacingMergeTree(at)",
		"derived": "ver DateTime MATERIALIZED at) ENGINE ReplacingMergeTree(ver)",
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.db.SQL("CREATE TABLE t (id Int32, at DateTime('UTC'), " + table + " ORDER BY id")
			columns := []string{"id int32", "at timestamptz"}
			in := func(year string) string { return `"id":1,"at":"` + year + `-01-01T00:00:00Z"` }
			const query = "SELECT id, toYear(at) FROM t FINAL"
			b.Ends(b.line("", start("p", columns, in("2020"))...), 0)
			b.Ends(b.line("", follow(1, 2, columns, updated(2, in("2030")))...), 0)
			b.Ends(b.line("", follow(2, 3, columns, updated(3, in("2010")))...), 0)
			b.is(query, "1 2010")
			b.write("", whole(keyed, columns, in("2000"))...)
			b.is(query, "1 2000")
			b.db.SQL("OPTIMIZE TABLE t FINAL")
			b.is(query, "1 2000")
		})
	}
}
