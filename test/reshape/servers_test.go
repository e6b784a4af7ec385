package reshape

import (
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

const notes = `CREATE TABLE notes (id int PRIMARY KEY, n int, body text, tags int[]); ALTER TABLE notes ALTER body SET STORAGE EXTERNAL;
	INSERT INTO notes VALUES (1, 0, repeat('q', 9000), '{1}'), (2, 0, 'q', '{2}');`

func TestChangesFollowAReshapedTable(t *testing.T) {
	onBothTargets(t, notes, func(p *pipeline) {
		const chain = "rename id=no then cast no=int64 n=text then sub body q zz then hide tags then rename-table '*=my_*'"
		p.tail(chain)
		p.source.SQL(`UPDATE notes SET n = 1, id = 5 WHERE id = 1; DELETE FROM notes WHERE id = 2;
			ALTER TABLE notes ADD extra int DEFAULT 7; INSERT INTO notes VALUES (3, 3, 'aq', NULL, 8)`)
		p.tail(chain)
		p.want("SELECT no, n, length(body), extra FROM my_notes ORDER BY no", "3|3|3|8", "5|1|18000|7")
		p.Ends("tr-tail pg --state s --once | tr-map rename-table '*=my_*' | tr-write "+p.system, 1, "tr-state resync")
	})
}

func TestAChosenKeyFindsItsRows(t *testing.T) {
	const tables = "CREATE TABLE t (code text, n int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES ('a', 1), ('b', 2), ('c', 3)"
	onBothTargets(t, tables, func(p *pipeline) {
		p.tail("key code")
		p.source.SQL("UPDATE t SET code = 'z' WHERE n = 1; UPDATE t SET n = 9 WHERE n = 2; DELETE FROM t WHERE n = 3")
		p.tail("key code")
		p.want("SELECT code, n FROM t ORDER BY code", "b|9", "z|1")
	})
}

func TestSkippedRowsOutlastAResync(t *testing.T) {
	onBothTargets(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0)", func(p *pipeline) {
		const skip = "skip truncate,delete"
		p.tail(skip)
		p.source.SQL("BEGIN; INSERT INTO t VALUES (1); DELETE FROM t; TRUNCATE t; INSERT INTO t VALUES (2); COMMIT")
		p.tail(skip, "public.t: skipped delete 2, truncate 1")
		p.Ends("tr-state resync s", 0)
		p.tail(skip)
		p.want("SELECT id FROM t ORDER BY id", "0", "1", "2")
	})
}

func TestAHistoryHasEachEventOnce(t *testing.T) {
	const log = "CREATE TABLE log (v int); ALTER TABLE log REPLICA IDENTITY FULL; INSERT INTO log VALUES (1), (1)"
	onBothTargets(t, notes+log, func(p *pipeline) {
		p.tail("meta")
		p.source.SQL(`UPDATE notes SET n = 1 WHERE id = 1; UPDATE notes SET id = 3 WHERE id = 2; DELETE FROM notes WHERE id = 1;
			TRUNCATE notes; INSERT INTO notes VALUES (4, 4, 'b'); INSERT INTO log VALUES (1); DELETE FROM log`)
		p.Ends("set -o pipefail; tr-tail pg --state s --once | tee saved | tr-map meta | tr-write "+p.system, 0)
		p.OK("tr-map meta < saved | tr-write " + p.system)
		p.Ends("tr-state resync s", 0)
		p.tail("meta")
		p.want("SELECT _op, id, n, length(body), cardinality(_unchanged) FROM notes ORDER BY _position, _op, id",
			"copy|1|0|9000|0", "copy|2|0|1|0", `update|1|1|\N|1`, `delete|2|\N|\N|0`, "update|3|0|1|0",
			`delete|1|\N|\N|0`, `truncate|\N|\N|\N|0`, "insert|4|4|1|0", "copy|4|4|1|0")
		p.want("SELECT _op, count(v), count(_time), count(_tx) FROM log GROUP BY _op ORDER BY _op", "copy|2|0|0", "delete|3|3|3", "insert|1|1|1")
	})
}

func TestAnUnfinishedFirstCopyLeavesNoHistory(t *testing.T) {
	onBothTargets(t, notes, func(p *pipeline) {
		p.Ends("tr-tail pg --state s --once --text > saved", 0)
		p.Ends(`{ sed '/table_done/,$d' saved; echo '{"frame":"checkpoint","number":9}'; } | tr-map meta | tr-write `+p.system, 75)
		p.Ends("tr-state resync s", 0)
		p.tail("meta")
		p.want("SELECT _op, id FROM notes ORDER BY id", "copy|1", "copy|2")
	})
}

func TestNothingAfterHeadAcknowledgesOrReplaces(t *testing.T) {
	onBothTargets(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 50)", func(p *pipeline) {
		const count = "SELECT count(*) FROM t"
		look := "set -o pipefail; tr-tail pg --state s | tr-map head 3 | tr-write " + p.system
		p.OK(look)
		p.want(count, "3")
		p.tail("stats", "public.t: copy 50")
		p.source.SQL("INSERT INTO t SELECT generate_series(51, 60)")
		p.OK(look)
		p.want(count, "53")
		p.tail("stats", "public.t: insert 10")
		p.OK("set -o pipefail; tr-tail pg | tr-map head 3 | tr-write " + p.system)
		p.Ends("tr-read pg | tr-map head 3 | tr-write --mode replace "+p.system, 2, "only a part")
		p.want(count, "60")
	})
}

func TestLargeBatchesPassWhole(t *testing.T) {
	t.Parallel()
	source := testbed.NewPostgres(t)
	source.SQL("CREATE TABLE t AS SELECT i, md5(i::text) AS a, NULLIF(i % 3, 0) AS b FROM generate_series(1, 50000) i")
	got := testbed.NewShell(t, "TR_SOURCE="+source.URL).OK(
		"tr-read pg | tr-map hide i | tr-map rename a=c | tr-map stats --text 2>counts | jq -r '.row // empty | .c + (.b // 0 | tostring)' | LC_ALL=C sort | md5sum")
	testbed.Equal(t, got, source.SQL(`SELECT md5(string_agg(a || coalesce(b, 0) || E'\n', '' ORDER BY a COLLATE "C")) FROM t`)+"  -")
}
