// Package reshape tests the operations of tr-map that reshape, retype, count and keep history.
package reshape

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// given returns a shell whose file "in" is a stream of these tables and lines.
func given(t *testing.T, follows bool, tables string, lines ...string) *testbed.Shell {
	t.Parallel()
	sh := testbed.NewShell(t, "TR_MASK_KEY=k")
	sh.Write("in", fmt.Sprintf(`{"frame":"header","version":1,"source":{"system":"test"},"follows":%t}`+"\n%s\n%s\n%s\n",
		follows, schema(tables), strings.Join(lines, "\n"), `{"frame":"end","complete":true,"number":1}`))
	return sh
}

func schema(tables string) string {
	return `{"frame":"schema","tables":[` + strings.ReplaceAll(tables, "\n", "") + `]}`
}

// want runs operations on the stream, and compares what jq makes of the result.
func want(t *testing.T, sh *testbed.Shell, operations, query string, lines ...string) {
	t.Helper()
	got := sh.OK("set -o pipefail; tr-map --text " + operations + " < in | jq -c '" + query + "'")
	testbed.Equal(t, got, strings.Join(lines, "\n"))
}

func wantNoTrace(t *testing.T, r testbed.Result, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(r.Stdout+r.Stderr, secret) {
			t.Errorf("%q shows in:\n%s%s", secret, r.Stdout, r.Stderr)
		}
	}
}

// database is a target of either system.
type database interface{ SQL(string) string }

// pipeline is a PostgreSQL source, and a shell that reaches it and a target.
type pipeline struct {
	*testbed.Shell
	t      *testing.T
	system string
	source *testbed.Postgres
	target database
}

// onBothTargets runs a test with PostgreSQL as the target, and with ClickHouse.
func onBothTargets(t *testing.T, tables string, test func(p *pipeline)) {
	t.Parallel()
	for _, system := range []string{"pg", "ch"} {
		t.Run(system, func(t *testing.T) {
			t.Parallel()
			p := &pipeline{t: t, system: system, source: testbed.NewPostgres(t)}
			p.Shell = testbed.NewShell(t, "TR_SOURCE="+p.source.URL)
			if system == "pg" {
				// Making a slot waits for the open writes of its server, so the target has another.
				target := testbed.NewPostgres15(t)
				p.target = target
				p.Set("TR_TARGET=" + target.URL)
			} else {
				target := testbed.NewClickHouse(t)
				p.target = target
				p.Set("TR_TARGET=" + target.URL)
			}
			p.source.SQL(tables)
			test(p)
		})
	}
}

// tail catches up through some operations.
func (p *pipeline) tail(operations string, mentions ...string) {
	p.t.Helper()
	p.Ends("set -o pipefail; tr-tail pg --state s --once | tr-map "+operations+" | tr-write "+p.system, 0, mentions...)
}

func (p *pipeline) want(query string, rows ...string) {
	p.t.Helper()
	testbed.Equal(p.t, strings.ReplaceAll(p.target.SQL(query), "\t", "|"), strings.Join(rows, "\n"))
}
