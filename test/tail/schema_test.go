package tail

import (
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func TestEachRowHasTheColumnsOfItsOwnTime(t *testing.T) {
	onBothVersions(t, `CREATE TABLE s (id int PRIMARY KEY, v text); INSERT INTO s VALUES (1, 'a')`, func(p *pair) {
		ch := testbed.NewClickHouse(p.t)
		toClickHouse := "tr-tail pg --state c --once | tr-write ch " + ch.URL
		p.OK(once + " && " + toClickHouse)
		p.source.SQL(`ALTER TABLE s ADD z int NOT NULL DEFAULT 7; INSERT INTO s VALUES (2, 'b', 8); ALTER TABLE s DROP v; INSERT INTO s VALUES (3, 9)`)
		p.OK(once + " && " + toClickHouse)
		testbed.Equal(p.t, p.target.SQL("SELECT id, v, z FROM s ORDER BY id"), "1|a|7\n2|b|8\n3|\\N|9")
		testbed.Equal(p.t, ch.SQL("SELECT id, v, z FROM s ORDER BY id"), "1\ta\t7\n2\tb\t8\n3\t\\N\t9")
	})
}

// Each change is tried with the tail running and with it down. recopied says that it cannot be followed from the log.
func TestSchemaChanges(t *testing.T) {
	t.Parallel()
	const tables = `CREATE TYPE mood AS ENUM ('sad', 'glad');
		CREATE TABLE s (id int PRIMARY KEY, n int NOT NULL, v varchar(5), m mood); INSERT INTO s VALUES (1, 1, 'a', 'sad'), (2, 2, 'b', 'glad')`
	for _, c := range []struct {
		name, change, look string
		recopied           bool
	}{
		{"add with no later change", `ALTER TABLE s ADD a text[] DEFAULT '{x,"y z"}', ADD b timestamptz DEFAULT now(), ADD c int`, "s", false},
		{"rename", `UPDATE s SET n = 5; ALTER TABLE s RENAME v TO w; ALTER TABLE s RENAME id TO key; INSERT INTO s VALUES (3, 3, 'c')`, "(SELECT key, n, w FROM s)", false},
		{"widen", `ALTER TABLE s ALTER v TYPE varchar(50); INSERT INTO s VALUES (3, 3, 'much longer')`, "s", false},
		{"allow null", `BEGIN; INSERT INTO s VALUES (4, 4); ALTER TABLE s ALTER n DROP NOT NULL; INSERT INTO s VALUES (3, NULL); COMMIT`, "s", false},
		{"add a label", `ALTER TYPE mood ADD VALUE 'calm' BEFORE 'glad'; UPDATE s SET m = 'calm' WHERE id = 1`, "s", false},
		{"vacuum full", `VACUUM FULL s; UPDATE s SET n = 9`, "s", false},
		{"widen with a rewrite", `ALTER TABLE s ALTER n TYPE bigint; INSERT INTO s VALUES (3, 1e12)`, "s", true},
		{"rewrite the values", `ALTER TABLE s ALTER n TYPE int USING n * 100`, "s", true},
		{"volatile default", `ALTER TABLE s ADD r float8 DEFAULT random(); INSERT INTO s VALUES (3, 3)`, "s", true},
		{"drop and add again", `ALTER TABLE s DROP m; ALTER TABLE s ADD m mood; INSERT INTO s VALUES (3, 3, 'c', 'sad')`, "(SELECT id, m FROM s)", true},
		{"rename a label", `ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'`, "s", true},
		{"swap tables", `BEGIN; CREATE TABLE next (LIKE s INCLUDING ALL); INSERT INTO next VALUES (7, 7); DROP TABLE s; ALTER TABLE next RENAME TO s; COMMIT`, "s", true},
	} {
		for _, running := range []bool{true, false} {
			t.Run(c.name+map[bool]string{true: " while running", false: " while down"}[running], func(t *testing.T) {
				p := newPair(t, tables)
				p.OK(once)
				var result testbed.Result
				if running {
					job := p.Start(follow)
					p.source.Await(slot("active"), "t")
					p.source.SQL(c.change)
					p.awaitEqual(c.look)
					result = job.Stop()
				} else {
					p.source.SQL(c.change)
					result = p.Ends(once, 0)
					p.equal(c.look)
				}
				if recopied := strings.Contains(result.Stderr, "copying public.s again"); recopied != c.recopied {
					t.Fatalf("stderr: %q", result.Stderr)
				}
				p.source.SQL("UPDATE s SET n = n + 1")
				p.OK(once)
				p.equal(c.look)
			})
		}
	}
}

func TestPartitions(t *testing.T) {
	onBothVersions(t, `CREATE TABLE e (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
		CREATE TABLE e0 PARTITION OF e FOR VALUES FROM (0) TO (10); CREATE TABLE e1 PARTITION OF e FOR VALUES FROM (10) TO (20);
		INSERT INTO e VALUES (1, 'a'), (11, 'b')`, func(p *pair) {
		p.OK(once)
		for _, followed := range []string{
			`UPDATE e SET id = 12 WHERE id = 1`,
			`CREATE TABLE e2 PARTITION OF e FOR VALUES FROM (20) TO (30); INSERT INTO e VALUES (21, 'c')`,
			`ALTER TABLE e ADD n int DEFAULT 4`,
			`TRUNCATE e; INSERT INTO e VALUES (2, 'd'), (13, 'e'), (22, 'f')`,
		} {
			p.source.SQL(followed)
			p.OK(once)
			p.equal("e")
		}
		for _, silent := range []string{
			`CREATE TABLE e3 (LIKE e); INSERT INTO e3 VALUES (31, 'g'); ALTER TABLE e ATTACH PARTITION e3 FOR VALUES FROM (30) TO (40)`,
			`BEGIN; CREATE TABLE e4 (LIKE e); INSERT INTO e4 VALUES (41, 'h'); ALTER TABLE e ATTACH PARTITION e4 FOR VALUES FROM (40) TO (50); COMMIT`,
			`TRUNCATE e1`,
			`DROP TABLE e0`,
		} {
			p.source.SQL(silent)
			p.Ends(once, 0, "copying public.e again", "partition")
			p.equal("e")
		}
	})
}

func TestNewTables(t *testing.T) {
	p := newPair(t, `CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1)`)
	job := p.Start(follow)
	p.awaitEqual("a")
	p.source.SQL(`CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1); CREATE TABLE nokey (v int); INSERT INTO nokey VALUES (1)`)
	p.awaitEqual("b")
	p.source.SQL(`INSERT INTO a VALUES (2); INSERT INTO b VALUES (2); UPDATE nokey SET v = 2`)
	p.awaitEqual("a", "b")
	testbed.Eventually(t, "public.nokey true", func() string {
		return p.shown(`.tables[] | select(.phase == "skipped") | "\(.name) \(.reason | contains("REPLICA IDENTITY"))"`)
	})

	p.source.SQL(`ALTER TABLE nokey ADD PRIMARY KEY (v); DROP TABLE b`)
	p.awaitEqual("nokey")

	// The application's updates would fail on a published table with no key.
	p.source.SQL(`ALTER TABLE a DROP CONSTRAINT a_pkey`)
	p.source.Await("SELECT string_agg(tablename, ' ') FROM pg_publication_tables", "nokey")
	p.source.SQL(`UPDATE a SET id = id + 1`)
	job.Signal(15)
	job.Ends(0, "not following public.nokey", "no longer following public.b", "not following public.a")
	testbed.Equal(t, p.target.SQL("SELECT count(*) FROM b"), "2")
}

func TestNewlySelectedTableAndChangedCondition(t *testing.T) {
	p := newPair(t, `CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO a VALUES (1), (2); INSERT INTO b VALUES (3)`)
	p.OK("tr-tail pg --state s --once -t a | tr-write pg")
	p.OK("tr-tail pg --state s --once -t a -t b | tr-write pg")
	p.equal("a", "b")
	p.Ends("tr-tail pg --state s --once --where 'a:id > 1' | tr-write pg", 0, "--where or --columns has changed")
	testbed.Equal(t, p.target.SQL("TABLE a"), "2")
}

func TestReplayedSchemaChangeIsAppliedOnce(t *testing.T) {
	p := newPair(t, `CREATE TABLE s (id int PRIMARY KEY, v text); INSERT INTO s VALUES (1, 'a')`)
	p.OK(once)
	p.source.SQL(`ALTER TABLE s ADD z int DEFAULT 7; INSERT INTO s VALUES (2, 'b', 8); ALTER TABLE s RENAME v TO w; ALTER TABLE s ADD y int DEFAULT 9`)
	// The target gets the changes and the sidecar does not hear of it, as after a crash.
	p.Run("tr-tail pg --state s --once > saved.tr")
	p.OK("tr-write pg < saved.tr")
	p.OK(once)
	testbed.Equal(t, p.target.SQL("SELECT to_jsonb(s) FROM s ORDER BY id"), p.source.SQL("SELECT to_jsonb(s) FROM s ORDER BY id"))
}

func TestRedefinedGeneratedColumnIsCopiedAgain(t *testing.T) {
	p := newPair(t, `CREATE TABLE g (id int PRIMARY KEY, s int GENERATED ALWAYS AS (id * 2) STORED, v int GENERATED ALWAYS AS (id * 3) VIRTUAL);
		INSERT INTO g VALUES (1)`)
	p.OK(once)
	p.source.SQL("TRUNCATE g; INSERT INTO g VALUES (2)")
	p.OK(once)
	p.equal("(SELECT id, s, v FROM g)")
	p.source.SQL("ALTER TABLE g ALTER s SET EXPRESSION AS (id * 100)")
	p.Ends(once, 0, "copying public.g again")
	p.equal("(SELECT id, s, v FROM g)")
}
