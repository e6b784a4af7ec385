package ch_test

import (
	"fmt"
	"testing"
)

var pairs = []string{"id int32", "v text?"}

func TestRunningTheLineTwiceChangesNothing(t *testing.T) {
	b := newBed(t)
	pg := b.withPostgres("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT n, md5(n::text) FROM generate_series(1, 200000) AS n")
	for range 2 {
		b.OK(copyAll)
		b.is("SELECT count(), countIf(v = lower(hex(MD5(toString(id))))) FROM t", "200000 200000")
	}
	pg.SQL("DELETE FROM t WHERE id > 1; UPDATE t SET v = 'new'")
	b.OK(copyAll)
	b.is("SELECT count(), countIf(v = 'new') FROM t", "200000 1")
	b.OK(copyAll + " --mode replace")
	b.holds("1 new")
	b.hasTables("_trpipe_data_t", "t")
	b.is("SELECT engine_full LIKE '%fsync_after_insert = 1, fsync_part_directory = 1%' FROM system.tables WHERE database = currentDatabase() AND engine != 'View'", "1", "1")
}

func TestKeylessRowsAreNeverFolded(t *testing.T) {
	b := newBed(t)
	twins := whole(keyless, []string{"id int32?", "v int32"}, `"id":null,"v":1`, `"id":null,"v":1`, `"id":5,"v":3`)
	b.write("--order-by id --engine ReplacingMergeTree", twins...)
	b.Ends(b.line("", twins...), 2, "no key", "replace", "append")
	b.write("--mode append", twins...)
	b.db.SQL("OPTIMIZE TABLE t FINAL")
	b.is("SELECT count() FROM t", "6")
	b.write("--mode replace", twins...)
	b.holds("5 3", `\N 1`, `\N 1`)
	b.hasTables("t")
	b.Ends(b.line("", tail("p", 0), schema(keyless+copying("d"), pairs...), stopped), 1, "table t has no key")
}

func TestNullInAKeyStops(t *testing.T) {
	b := newBed(t)
	b.Ends(b.line("", whole(keyed, []string{"id int32?", "v int32"}, `"id":null,"v":1`, `"id":null,"v":2`)...), 1, "t.id", "null")
	b.hasTables()
}

func TestATableGainsAndLosesItsKey(t *testing.T) {
	b := newBed(t)
	b.write("", whole(keyless, pairs, `"id":1,"v":"a"`)...)
	b.write("--mode replace", whole(keyed, pairs, `"id":2,"v":"b"`)...)
	b.holds("2 b")
	b.hasTables("_trpipe_data_t", "t")
	b.Ends(b.line("--mode append", whole(keyed, pairs, `"id":2,"v":"b"`)...), 1, "cannot be appended")
	b.Ends(b.line("", whole(`"key":["v"]`, pairs, `"id":2,"v":"b"`)...), 1, "key", "--mode t:replace")
	b.write("--mode replace", whole(keyless, pairs, `"id":3,"v":"c"`, `"id":3,"v":"c"`)...)
	b.holds("3 c", "3 c")
	b.hasTables("t")
}

func TestEndOfInputIsNotSuccess(t *testing.T) {
	b := newBed(t)
	pg := b.withPostgres("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 5)")
	b.OK(copyAll)
	pg.SQL("INSERT INTO t SELECT generate_series(6, 1000)")
	b.OK("tr-read pg > binary; tr-read pg --text > text")
	for _, cut := range []string{"true", "head -n 402 text", "head -c 2000 binary"} {
		b.Ends(cut+" | tr-map mask | tr-write ch --mode replace", 75, "end frame")
		b.is("SELECT count() FROM t", "5")
		b.hasTables("_trpipe_data_t", "t")
	}
	pg.SQL("TRUNCATE t")
	b.OK(copyAll + " --mode replace")
	b.holds()
}

func TestACopyIntoOurTableOfAnotherShape(t *testing.T) {
	b := newBed(t)
	b.write("", whole(keyed, []string{"id int16", "gone text", "d decimal(5,2)", "at timestamptz"}, `"id":1,"gone":"a","d":"2.50","at":"2024-01-01T00:00:10.5Z"`)...)
	other := whole(keyed, []string{"id int64", "d decimal", "at timestamptz", "n int32"}, `"id":5000000000,"d":"NaN","at":"infinity","n":4`)
	b.write("--type at=String", other...)
	b.holds(`1 a 2.50 2024-01-01T00:00:10.5Z \N`, `5000000000 \N NaN infinity 4`)
	b.Ends(b.line("", whole(keyed, []string{"id int64", "n uuid"})...), 1, `"n"`, "--mode t:replace")

	b.db.SQL("DROP VIEW t")
	b.write("", whole(keyed, pairs, `"id":9,"v":"z"`)...)
	b.holds("9 z")
	b.db.SQL("RENAME TABLE t TO kept")
	b.Ends(b.line("", whole(keyed, pairs)...), 1, "kept")
}

func TestSortAndPartitionColumnsMayChange(t *testing.T) {
	b := newBed(t)
	const flags = "--order-by v --partition-by 't:toYYYYMM(day)'"
	columns := []string{"id int32", "v text?", "day date"}
	var rows []string
	for month := range 150 {
		rows = append(rows, fmt.Sprintf(`"id":%d,"v":null,"day":"%d-%02d-01"`, month, 2000+month/12, 1+month%12))
	}
	b.write(flags, whole(keyed, columns, rows...)...)
	b.write(flags, whole(keyed, columns, `"id":0,"v":"paid","day":"2030-01-01"`)...)
	b.is("SELECT count(), uniqExact(id), countIf(v = 'paid') FROM t", "150 150 1")
	b.is("SELECT count() FROM t WHERE day = '2000-01-01'", "0")
	b.is("SELECT sorting_key, partition_key FROM system.tables WHERE database = currentDatabase() AND name = '_trpipe_data_t'", "v, id, toYYYYMM(day) toYYYYMM(day)")
}

func TestFlagsAreCheckedBeforeAnythingIsMade(t *testing.T) {
	b := newBed(t)
	for flags, mention := range map[string]string{
		"--type vv=String": `"vv"`, "--type v=Strin": "Strin", "--type v": "COLUMN=TYPE", "--type id=UUID": "t.id", "--type other:v=String": "other",
		"--order-by nope": "nope", "--partition-by 'toYYYYMM(id, 1, 2)'": "--partition-by", "--engine SummingMergeTree": "SummingMergeTree",
	} {
		b.Ends(b.line(flags, whole(keyed, pairs)...), 2, mention)
	}
	b.Ends(b.line("--dry-run", whole(keyed, pairs, `"id":1`)...), 0, "would create t")
	b.is("SHOW TABLES")
}

func TestUsersMergeTreeInEachMode(t *testing.T) {
	b := newBed(t)
	b.db.SQL("CREATE TABLE t (id Int64, v String, twice Int64 MATERIALIZED 2 * id, note String DEFAULT 'mine') ENGINE MergeTree PARTITION BY id % 2 ORDER BY v COMMENT 'ours'")
	b.write("", whole(keyed, pairs, `"id":1,"v":"a"`, `"id":2,"v":"b"`)...)
	b.write("", whole(keyed, pairs, `"id":2,"v":"c"`, `"id":3,"v":"d"`)...)
	b.holds("1 a mine", "2 c mine", "3 d mine")
	b.write("--mode append", whole(keyed, pairs, `"id":1,"v":"a"`)...)
	b.is("SELECT count() FROM t", "4")
	b.write("--mode replace", whole(keyed, pairs, `"id":4,"v":"e"`)...)
	b.is("SELECT *, twice FROM t", "4 e mine 8")
	b.write("--mode replace", whole(keyed, pairs)...)
	b.holds()
	b.is("SELECT name, comment FROM system.tables WHERE database = currentDatabase() AND name != '_trpipe_state'", "t ours")
	b.Ends(b.line("", whole(keyed, []string{"id int32", "w text"})...), 1, `no column "w"`)
}

func TestUsersEnginesThatWouldFoldRowsAreRefused(t *testing.T) {
	b := newBed(t)
	for engine, mention := range map[string]string{"ReplacingMergeTree ORDER BY v": `"id"`, "SummingMergeTree ORDER BY id": "SummingMergeTree", "Log": "Log"} {
		b.db.SQL("CREATE OR REPLACE TABLE t (id Int32, v String) ENGINE " + engine)
		stream := whole(keyed, pairs, `"id":1,"v":"a"`)
		b.Ends(b.line("", stream...), 1, mention, "append")
		b.write("--mode append", stream...)
		b.holds("1 a")
	}
}

func TestAResumedCopyMayBringRowsAgain(t *testing.T) {
	for name, c := range map[string]struct{ flags, table string }{
		"ours":       {},
		"replacing":  {flags: "--mode replace"},
		"sorted":     {flags: "--order-by v"},
		"appended":   {flags: "--mode append"},
		"users":      {table: "MergeTree ORDER BY v"},
		"users, too": {flags: "--mode append", table: "MergeTree ORDER BY v"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			if c.table != "" {
				b.db.SQL("CREATE TABLE t (id Int32, v String) ENGINE " + c.table)
			}
			b.Ends(b.line(c.flags, resumable, schema(keyed+copying("c"), pairs...), copied(0, `"id":1,"v":"a"`), copied(0, `"id":2,"v":"b"`), checkpoint(0)), 75)
			b.write(c.flags, resumable, schema(keyed+resuming("c"), pairs...), copied(0, `"id":2,"v":"B"`), copied(0, `"id":3,"v":"c"`), consistent, end)
			b.holds("1 a", "2 B", "3 c")
			b.is("SHOW TABLES LIKE '%work%'")
		})
	}
}

func TestAnAbandonedCopyLeavesNothing(t *testing.T) {
	b := newBed(t)
	b.write("", whole(keyless, pairs, `"id":1,"v":"old"`)...)
	b.Ends(b.line("--mode append", resumable, schema(keyless+copying("c"), pairs...), copied(0, `"id":2,"v":"a"`), checkpoint(0)), 75)
	b.holds("1 old")
	b.write("--mode append", resumable, schema(keyless+copying("d"), pairs...), copied(0, `"id":2,"v":"a"`), consistent, end)
	b.holds("1 old", "2 a")
	b.hasTables("t")
}

func TestACrashAfterTheSwapDoesNotSwapBack(t *testing.T) {
	b := newBed(t)
	b.write("", whole(keyed, pairs, `"id":1,"v":"old"`)...)
	b.Ends(b.line("--mode replace", resumable, schema(keyed+copying("c"), pairs...), copied(0, `"id":2,"v":"new"`), checkpoint(0)), 75)
	b.holds("1 old")
	load := b.db.SQL("SHOW TABLES LIKE '%load%'")
	b.db.SQL("EXCHANGE TABLES _trpipe_data_t AND " + load)
	rest := []string{resumable, schema(keyed+resuming("c"), pairs...), consistent, end}
	b.crashBeforeRecords("--mode replace", rest...)
	b.write("--mode replace", rest...)
	b.holds("2 new")
	b.hasTables("_trpipe_data_t", "t")
}

func TestRefusedRowsAreSetAside(t *testing.T) {
	b := newBed(t)
	b.db.SQL("CREATE TABLE t (id Int32, v UInt8, CONSTRAINT pos CHECK v > 0) ENGINE MergeTree ORDER BY id")
	columns := []string{"id int32", "v int32"}
	b.Ends(b.line("--rejects first", whole(keyed, columns, `"id":1,"v":1`, `"id":2,"v":0`, `"id":3,"v":300`, `"id":4,"v":4`)...), 0, "first")
	b.holds("1 1", "4 4")
	// The row that a refused one would have replaced stays.
	b.Ends(b.line("--rejects second", whole(keyed, columns, `"id":1,"v":0`, `"id":4,"v":5`)...), 0, "second")
	b.holds("1 1", "4 5")
	b.db.SQL("ALTER TABLE t DROP CONSTRAINT pos, MODIFY COLUMN v Int32")
	b.OK("tr-write ch < first")
	b.holds("1 1", "2 0", "3 300", "4 5")
	b.hasTables("t")
}
