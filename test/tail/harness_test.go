// Package tail tests tr-tail pg, the sidecar and tr-state, through whole pipelines.
package tail

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const (
	follow = "tr-tail pg --state s | tr-write pg"
	once   = "tr-tail pg --state s --once | tr-write pg"
)

// pair is a source, a PostgreSQL target, and a shell in which the commands reach them.
type pair struct {
	*testbed.Shell
	t              *testing.T
	source, target *testbed.Postgres
}

// newPair makes a source with these tables. Making a slot waits for every open
// write transaction of its server, so the targets have a server of their own.
func newPair(t *testing.T, tables string) *pair {
	t.Parallel()
	return pairFrom(t, testbed.NewPostgres(t), tables)
}

func pairFrom(t *testing.T, source *testbed.Postgres, tables string) *pair {
	p := &pair{t: t, source: source, target: testbed.NewPostgres15(t)}
	p.Shell = testbed.NewShell(t, "TR_SOURCE="+source.URL, "TR_TARGET="+p.target.URL)
	source.SQL(tables)
	return p
}

// onBothVersions runs a test against the newest server and the oldest.
func onBothVersions(t *testing.T, tables string, test func(p *pair)) {
	t.Parallel()
	for name, server := range map[string]func(testing.TB) *testbed.Postgres{"current": testbed.NewPostgres, "oldest": testbed.NewPostgres15} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(pairFrom(t, server(t), tables))
		})
	}
}

// contents is a query for a table's rows, shortened to a digest if they are many.
func contents(table string) string {
	return fmt.Sprintf(`SELECT count(*), CASE WHEN sum(length(r::text)) > 2000 THEN md5(string_agg(r::text, ' ' ORDER BY r::text))
		ELSE string_agg(r::text, ' ' ORDER BY r::text) END FROM %s AS r`, table)
}

func (p *pair) equal(tables ...string) {
	p.t.Helper()
	for _, table := range tables {
		testbed.Equal(p.t, p.target.SQL(contents(table)), p.source.SQL(contents(table)))
	}
}

func (p *pair) awaitEqual(tables ...string) {
	p.t.Helper()
	for _, table := range tables {
		p.target.Await(contents(table), p.source.SQL(contents(table)))
	}
}

// shown returns what a jq filter makes of tr-state show.
func (p *pair) shown(filter string) string {
	return strings.TrimSpace(p.Run("tr-state show s --json | jq -r '" + filter + "'").Stdout)
}

func (p *pair) awaitFollowing() {
	p.t.Helper()
	testbed.Eventually(p.t, "following", func() string { return p.shown(".phase") })
}

// held returns how many slots and publications the source's database has.
func (p *pair) held() string {
	return p.source.SQL("SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()), (SELECT count(*) FROM pg_publication)")
}

// slot selects from the pipeline's own slot.
func slot(columns string) string {
	return "SELECT " + columns + " FROM pg_replication_slots WHERE database = current_database() AND NOT temporary"
}

// awaitSender waits until the server's account of the pipeline's connection meets a condition.
func (p *pair) awaitSender(condition string) {
	p.t.Helper()
	testbed.Eventually(p.t, "t", func() string {
		return p.source.Admin("SELECT " + condition + " FROM pg_stat_replication WHERE pid = (" + slot("active_pid") + ")")
	})
}

// toast is a value too long for its row, which an update of other columns leaves out of the log.
func toast(seed string) string {
	return "(SELECT string_agg(md5(" + seed + " || '.' || n), '') FROM generate_series(1, 300) AS n)"
}
