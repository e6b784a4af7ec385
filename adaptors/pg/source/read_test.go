package source_test

import (
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

// readScene is a source database, and a shell whose tr-read pg reaches it.
type readScene struct {
	*testbed.Shell
	db *testbed.Postgres
	t  *testing.T
	// sibling makes another database on the same server.
	sibling func() *testbed.Postgres
}

func readSceneOn(t *testing.T, db *testbed.Postgres, setup string) *readScene {
	db.SQL(setup)
	return &readScene{
		Shell: testbed.NewShell(t, "TR_SOURCE="+db.URL, "LC_ALL=C"), db: db, t: t,
		sibling: func() *testbed.Postgres { return testbed.PostgresOn(t, db.Server) },
	}
}

// readOnBoth runs a test on the newest and the oldest server.
func readOnBoth(t *testing.T, setup string, test func(*readScene)) {
	t.Parallel()
	for name, newDatabase := range map[string]func(testing.TB) *testbed.Postgres{"newest": testbed.NewPostgres, "oldest": testbed.NewPostgres15} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(readSceneOn(t, newDatabase(t), setup))
		})
	}
}

// rows checks what tr-read pg gives with some arguments. Each row is TABLE=VALUE,VALUE, and they are sorted.
func (s *readScene) rows(args, want string) {
	s.t.Helper()
	s.OK("tr-read pg --text " + args + " > stream")
	got := s.OK(`jq -r 'select(.op) | (.table | ltrimstr("public.")) + "=" + ([.row[] | tostring] | join(","))' stream | sort`)
	testbed.Equal(s.t, strings.ReplaceAll(got, "\n", " "), want)
}

// keys checks the key that the stream gives each table.
func (s *readScene) keys(args, want string) {
	s.t.Helper()
	testbed.Equal(s.t, s.OK("tr-read pg --text "+args+` | jq -r '.tables // empty | map(.name + "=" + (.key // [] | join(","))) | join(" ")'`), want)
}

// refuses checks that tr-read pg stops before any row.
func (s *readScene) refuses(args string, code int, mentions ...string) {
	s.t.Helper()
	if r := s.Ends("tr-read pg --text "+args, code, mentions...); strings.Contains(r.Stdout, `"op"`) {
		s.t.Fatalf("%s: rows came before the refusal:\n%.500s", args, r.Stdout)
	}
}

const readShop = `
	CREATE TABLE orders (id int PRIMARY KEY, amount int, note text); INSERT INTO orders VALUES (1, 10, 'a'), (2, 20, 'b:c');
	CREATE TABLE order_lines (line int); INSERT INTO order_lines VALUES (7);
	CREATE SCHEMA sales; CREATE TABLE sales.orders (id int); INSERT INTO sales.orders VALUES (9);
	CREATE TABLE _trpipe_own (id int); INSERT INTO _trpipe_own VALUES (0);`

func TestReadChoosesTablesRowsAndColumns(t *testing.T) {
	readOnBoth(t, readShop, func(s *readScene) {
		s.rows("", "order_lines=7 orders=1,10,a orders=2,20,b:c sales.orders=9")
		s.rows("-t orders --columns id", "orders=1 orders=2")
		s.rows("-t 'sales.*' --table order_lines", "order_lines=7 sales.orders=9")
		s.rows("--exclude '*.orders'", "order_lines=7")
		s.rows(`-t orders --where "note = 'b:c' -- a comment"`, "orders=2,20,b:c")
		s.rows(`-t orders --where "id::text = '1' OR id = 2" --where 'amount < 15'`, "orders=1,10,a")
		s.rows("--where 'public.orders:amount > 10' --columns 'public.orders:n*,id'", "order_lines=7 orders=2,b:c sales.orders=9")
		s.keys("-t orders --columns amount", "orders=")
		s.refuses("-t ordrs", 2, `"ordrs"`, `"orders"`)
		s.refuses("--exclude order_line", 2, "order_lines")
		s.refuses("-t orders --columns amuont", 2, "amuont", `"amount"`)
		s.refuses("--where 'ordrs:id = 1'", 2, "ordrs")
		s.refuses("--where 'amount > 1'", 2, "order_lines", "--where TABLE:CONDITION")
		s.refuses("--columns amount", 2, "no columns")
		s.refuses("--exclude '*'", 2, "no table")
		s.refuses("-t orders --where 'true); DELETE FROM orders; SELECT (1'", 2, "--where")
	})
}

func TestReadQueriesAndKeys(t *testing.T) {
	readOnBoth(t, readShop+`
		CREATE TABLE coded (a int UNIQUE, b int NOT NULL UNIQUE); CREATE TABLE paired (a int, b int, PRIMARY KEY (b, a));
		CREATE TABLE partial (a int NOT NULL); CREATE UNIQUE INDEX ON partial (a) WHERE a > 0`, func(s *readScene) {
		s.keys("-t coded -t paired -t partial", "coded=b paired=b,a partial=")
		s.keys("-t coded -t paired --key coded:a", "coded=a paired=b,a")
		s.rows("--query 'SELECT sum(amount)::int FROM orders;'", "query=30")
		s.rows("--query 'a:SELECT 1 AS x' --query 'b:WITH w AS (SELECT 2) TABLE w -- end'", "a=1 b=2")
		s.rows("--query 'TABLE orders' -t big --where 'amount > 10' --columns note", "big=b:c")
		s.keys("--query 'totals:SELECT id, amount FROM orders' --key id", "totals=id")
		s.refuses("-t orders --key idd", 2, `"idd"`, `"id"`)
		s.refuses("-t orders --key id,id", 2, "--key", "twice")
		s.refuses("--query 'SELECT NULL::int AS k' --key k", 1, "query.k", "NULL")
		s.refuses("--query 'SELECT 1 AS a, 2 AS a'", 2, "AS")
		s.refuses("--query 'SELEC 1'", 2, "--query")
		s.refuses("--query 'SELECT 1' --query 'SELECT 2'", 2, "NAME:SQL")
		s.refuses("--query 'WITH d AS (DELETE FROM orders RETURNING id) TABLE d'", 2, "--query")
		s.refuses("--query 'SELECT 1 / (id - 1) FROM orders'", 1, "division by zero")
		testbed.Equal(s.t, s.db.SQL("SELECT count(*) FROM orders"), "2")
	})
}

func TestReadEveryKindOfRelation(t *testing.T) {
	readOnBoth(t, `
		CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
		CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10) PARTITION BY HASH (id);
		CREATE TABLE p1a PARTITION OF p1 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		CREATE TABLE p2 (v text, id int NOT NULL); ALTER TABLE p ATTACH PARTITION p2 DEFAULT;
		CREATE TABLE unpartitioned (id int) PARTITION BY LIST (id);
		INSERT INTO p VALUES (1, 'a'), (11, 'b');
		CREATE TABLE parent (id int); CREATE TABLE child (more int) INHERITS (parent);
		INSERT INTO parent VALUES (1); INSERT INTO child VALUES (2, 3);
		CREATE UNLOGGED TABLE u (gone int, a int, twice int GENERATED ALWAYS AS (a * 2) STORED); INSERT INTO u VALUES (0, 4); ALTER TABLE u DROP gone;
		CREATE VIEW v AS SELECT id FROM p; CREATE MATERIALIZED VIEW m AS TABLE v; CREATE MATERIALIZED VIEW unfilled AS TABLE v WITH NO DATA`,
		func(s *readScene) {
			s.rows("", "child=2,3 p=1,a p=11,b parent=1 u=4,8")
			s.rows("-t p -t p1a", "p=1,a p=11,b")
			s.rows("-t p2 -t p1", "p1=1,a p2=b,11")
			s.rows("-t parent", "child=2,3 parent=1")
			s.rows("-t parent --exclude child", "parent=1")
			s.rows("-t v -t m", "m=1 m=11 v=1 v=11")
			s.keys("-t v --key id", "v=id")
			s.refuses("--exclude p2", 2, "partition of public.p")
			s.refuses("-t unfilled", 1, "unfilled", "not been populated")
		})
}

func TestReadATableWithoutColumns(t *testing.T) {
	readOnBoth(t, `CREATE TABLE bare (); INSERT INTO bare DEFAULT VALUES; INSERT INTO bare DEFAULT VALUES`, func(s *readScene) {
		s.rows("", "bare= bare=")
		s.Ends("tr-read pg | tr-write null -v", 0, "2 rows")
	})
}

func TestReadAwkwardNames(t *testing.T) {
	const table, columns = `"Sch ""ema"."a.b'; DROP TABLE x; --%s\"`, `"select", "Mixed Case", "q""uote", "é,☃", "$1", "line
break"`
	setup := `CREATE SCHEMA "Sch ""ema"; CREATE TABLE ` + table + ` (` + strings.ReplaceAll(columns, `", "`, `" int, "`) + ` point, PRIMARY KEY ("q""uote"));
		INSERT INTO ` + table + ` VALUES (1, 2, 3, 4, 5, '(6,7)');
		CREATE TABLE "T" (a int); CREATE TABLE t (a int); CREATE TABLE "t*" (a int); INSERT INTO "T" VALUES (1); INSERT INTO t VALUES (2)`
	readOnBoth(t, setup, func(s *readScene) {
		for _, flags := range []string{"", "--state state"} {
			target := s.sibling()
			s.OK("tr-read pg " + flags + " | tr-write pg " + target.URL)
			testbed.Equal(s.t, target.SQL("SELECT "+columns+" FROM "+table), "1|2|3|4|5|(6,7)")
		}
		s.rows("-t T", "T=1")
		s.rows(`-t 'a.b*' --columns '"é,☃",Mixed Case' --where '"select" = 1'`, `"Sch ""ema"."a.b'; DROP TABLE x; --%s\"=2,4`)
	})
}
