package target_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

// shop is a source with testdata/shop.sql, and a target in the same cluster.
type shop struct {
	*scene
	source *testbed.Postgres
	rounds int
}

func newShop(t *testing.T, server func(testing.TB) *testbed.Postgres) *shop {
	s := &shop{scene: sceneOn(t, server(t), ""), source: server(t)}
	schema, err := os.ReadFile("testdata/shop.sql")
	testbed.Must(t, err)
	s.Write("shop.sql", string(schema))
	s.Set("TR_SOURCE=" + s.source.URL)
	s.source.SQL(string(schema))
	s.work()
	return s
}

func (s *shop) work() {
	s.rounds++
	s.source.SQL(fmt.Sprintf("CALL work(0.%d1, 60)", s.rounds))
}

// shopRows is a query for a digest of each table's rows, of those that meet a condition.
func shopRows(condition string) string {
	var all strings.Builder
	for _, table := range []string{"customers", "products", "orders", "lines", "visits"} {
		fmt.Fprintf(&all, `SELECT '%s', count(*), sum(hashtext((to_jsonb(r) - '_deleted_at')::text)) FROM %[1]s AS r WHERE %s;`, table, condition)
	}
	return all.String()
}

var everyShopRow = shopRows("true") + `SELECT count(*), sum(hashtext(audit::text)) FROM audit`

const shopDefinitions = `SELECT conrelid::regclass::text, conname, pg_get_constraintdef(oid), obj_description(oid) FROM pg_constraint
		WHERE connamespace = 'public'::regnamespace AND conrelid::regclass::text !~ '^_trpipe' ORDER BY 1, 2;
	SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND tablename !~ '^_trpipe' ORDER BY 1;
	SELECT tgname, tgenabled FROM pg_trigger WHERE NOT tgisinternal OR tgenabled <> 'O' ORDER BY 1;
	SELECT oid, relacl FROM pg_class WHERE relname IN ('customers', 'spending') ORDER BY 1`

// follow runs the workload under a tail, and copies tables again meanwhile.
func (s *shop) follow(flags string) {
	tail := s.Start("tr-tail pg --state s | tr-write pg " + flags)
	caughtUp := func() {
		want := s.source.SQL(everyShopRow)
		testbed.Eventually(s.t, want, func() string {
			if !tail.Running() {
				s.t.Fatal(tail.Stderr())
			}
			got, _ := s.db.Server.SQL(s.db.URL, everyShopRow) // the tables may be yet to come
			return got
		})
	}
	s.work()
	caughtUp()
	reader := s.Start(`while psql -XAtc 'SELECT sum(amount) FROM lines JOIN orders o ON o.id = "order" JOIN customers c ON c.id = customer
		HAVING sum(amount) <> 0' "$TR_TARGET"; do sleep 0.05; done`)
	for _, table := range []string{"customers", "lines", "visits"} {
		s.Ends("tr-state resync s "+table, 0)
		s.work()
		s.work()
	}
	s.source.SQL(`INSERT INTO orders (customer) SELECT id FROM customers, generate_series(1, 200); UPDATE customers SET id = id - 5000 WHERE id > 0`)
	caughtUp()
	s.db.Await(loadTables, "0")
	tail.Stop()
	reader.Kill()
	testbed.Equal(s.t, reader.Stdout()+reader.Stderr(), "")
	s.work()
	s.Ends("tr-tail pg --state s --once | tr-write pg "+flags, 0)
	testbed.Equal(s.t, s.db.SQL(everyShopRow), s.source.SQL(everyShopRow))
}

func TestApplicationIntoItsOwnSchema(t *testing.T) {
	for name, c := range map[string]struct {
		server        func(testing.TB) *testbed.Postgres
		schema, flags string
	}{
		"15": {testbed.NewPostgres15, `pg_dump --schema-only --no-owner "$TR_SOURCE"`, ""},
		"18": {testbed.NewPostgres, "cat shop.sql", "--rejects rejects"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, c.server)
			s.OK(c.schema + ` | psql -Xq -v ON_ERROR_STOP=1 "$TR_TARGET"`)
			before := s.db.SQL(shopDefinitions)
			s.follow(c.flags)
			testbed.Equal(t, s.db.SQL(shopDefinitions), before)
			s.work()
			s.OK("tr-read pg | tr-write pg --mode replace")
			testbed.Equal(t, s.db.SQL(everyShopRow), s.source.SQL(everyShopRow))
			testbed.Equal(t, s.db.SQL(shopDefinitions), before)
		})
	}
}

func TestApplicationWithFullDDL(t *testing.T) {
	s := newShop(t, testbed.NewPostgres)
	s.follow("--ddl full")
	s.expect(`SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND convalidated`, "6")
}

func TestApplicationWithSoftDelete(t *testing.T) {
	s := newShop(t, testbed.NewPostgres)
	for range 3 {
		s.work()
		s.Ends("tr-tail pg --state s --once --exclude audit | tr-write pg --ddl full --soft-delete", 0)
		testbed.Equal(t, s.db.SQL(shopRows("_deleted_at IS NULL")), s.source.SQL(shopRows("true")))
	}
}
