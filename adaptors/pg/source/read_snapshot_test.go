package source_test

import (
	"fmt"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func (s *readScene) psql() string {
	return s.db.Server.Bin + "/psql -XqAt -v ON_ERROR_STOP=1 " + s.db.URL
}

// Each transfer moves an amount between two tables, and a row to another page.
const readTransfers = `
	CREATE TABLE a (id int PRIMARY KEY, n int, pad text) WITH (fillfactor = 10); INSERT INTO a SELECT i, 0, repeat('x', 300) FROM generate_series(1, 6000) i;
	CREATE TABLE b (id serial, n int); CREATE TABLE stop ();
	CREATE PROCEDURE transfer() LANGUAGE plpgsql AS $$ DECLARE k int; BEGIN
		WHILE NOT EXISTS (SELECT FROM stop) LOOP
			k := 1 + floor(random() * 6000);
			WITH gone AS (DELETE FROM a WHERE id = k RETURNING *) INSERT INTO a SELECT id, n - 1, pad FROM gone;
			INSERT INTO b (n) VALUES (1); COMMIT; PERFORM pg_sleep(0.001);
		END LOOP; END $$`

func TestReadShowsOneMomentUnderWrites(t *testing.T) {
	readOnBoth(t, readTransfers, func(s *readScene) {
		writer := s.Start(s.psql() + " -c 'CALL transfer()'")
		s.db.Await("SELECT count(*) > 0 FROM b", "t")
		for _, flags := range []string{"-j 1", "-j 4", "-j 3 --state state"} {
			s.OK("tr-read pg -t a -t b --columns id,n " + flags + " | tr-write file out.tr.jsonl --mode replace")
			const tally = `jq -sc 'map(select(.op)) | [(map(.row.n) | add), (map(select(.table == "public.a") | .row.id) | length, (unique | length))]' out.tr.jsonl`
			testbed.Equal(s.t, s.OK(tally), "[0,6000,6000]")
			if flags == "-j 4" {
				testbed.Equal(s.t, s.OK(`jq -s 'map(select(.table == "public.a") | .part // empty) | unique | length > 1' out.tr.jsonl`), "true")
			}
		}
		s.db.SQL("INSERT INTO stop DEFAULT VALUES")
		writer.Ends(0)
	})
}

// The statement commits after the reader has its snapshot, and before it has its lock.
func TestReadATableThatChangesAsItStarts(t *testing.T) {
	readOnBoth(t, "", func(s *readScene) {
		const plain, split = "CREATE TABLE t (a int, b int)", "CREATE TABLE t (a int, b int) PARTITION BY LIST (a); CREATE TABLE t1 PARTITION OF t DEFAULT"
		for i, c := range []struct{ create, statement, args, want string }{
			{plain, "ALTER TABLE t ALTER a TYPE bigint USING a + 10", "-t t", "t=11,2"},
			{plain, "ALTER TABLE t ALTER a TYPE bigint", "--query 'TABLE t'", "query=1,2"},
			{plain + "; CREATE VIEW v AS TABLE t", "TRUNCATE t; INSERT INTO t VALUES (3, 4)", "-t v", "v=3,4"},
			{plain, "TRUNCATE t; INSERT INTO t VALUES (3, 4)", "-t t", "t=3,4"},
			{plain, "DROP TABLE t; CREATE TABLE t AS SELECT 5 AS c", "-t t", "t=5"},
			{plain, "ALTER TABLE t DROP b; ALTER TABLE t ADD b int DEFAULT 6", "-t t", "t=1,6"},
			{plain + "; CREATE VIEW v AS SELECT a FROM t", "CREATE OR REPLACE VIEW v AS SELECT b AS a FROM t", "-t v", "v=2"},
			{split, "TRUNCATE t1; INSERT INTO t1 VALUES (3, 4)", "-t t", "t=3,4"},
			{split, "ALTER TABLE t DETACH PARTITION t1", "-t t -t t1", "t1=1,2"},
		} {
			s.db.SQL("DROP TABLE IF EXISTS t, t1 CASCADE;" + c.create + "; INSERT INTO t VALUES (1, 2)")
			const waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND "
			change := s.Start(fmt.Sprintf(`{ echo 'BEGIN; %s; SET application_name = held;'; until [ -e go%d ]; do sleep 0.02; done; echo COMMIT; } | %s`, c.statement, i, s.psql()))
			s.db.Await(waiting+"application_name = 'held'", "1")
			release := s.Start(fmt.Sprintf(`until [ "$(%s -c "%s")" = 1 ]; do sleep 0.02; done; touch go%d`, s.psql(), waiting+"wait_event_type = 'Lock'", i))
			s.rows(c.args, c.want)
			release.Ends(0)
			change.Ends(0)
		}
	})
}

func TestReadSaysTryAgainWhenItsSessionIsEnded(t *testing.T) {
	readOnBoth(t, "CREATE VIEW slow AS SELECT 1 AS n FROM pg_sleep(600)", func(s *readScene) {
		job := s.Start("tr-read pg -t slow | tr-write null")
		s.db.Await("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'", "t")
		job.Ends(75, "public.slow")
	})
}
