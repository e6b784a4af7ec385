package compute_test

import (
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const things = `
	CREATE TABLE things (id bigint PRIMARY KEY, n int, amount numeric(12, 2), wide numeric, weight float8, paid bool, name varchar(12),
		ref uuid, at timestamptz, day date, span interval, attrs jsonb, tags text[], "unit price" int);
	INSERT INTO things SELECT i, nullif(i % 7, 3) - 2, nullif(i % 23, 5) * 0.1 - 0.5, 12345678901234567890.12 + i % 3 * 0.01, nullif(i % 9, 4) / 10.0,
		nullif(i % 3, 2) = 1, (ARRAY['ana', 'Bo', '', 'émile', NULL])[1 + i % 5], md5((i % 4)::text)::uuid,
		timestamptz '2024-01-31 00:00Z' + nullif(i % 11, 6) * interval '11:30:00.25', date '2024-02-27' + nullif(i % 6, 1), i % 4 * interval '20 hours',
		CASE WHEN i % 8 > 0 THEN jsonb_build_object('channel', (ARRAY['web', 'app', NULL])[1 + i % 3], 'items', i % 5, 'list', jsonb_build_array(i % 2, 7)) END,
		CASE i % 3 WHEN 0 THEN ARRAY['a', 'b'] WHEN 1 THEN '{}' END, i % 4
	FROM generate_series(1, 120) i;
	INSERT INTO things (id) VALUES (9007199254740992), (9007199254740993)`

// saved has the table things in a database, and as a stream in the file in.
func saved(t *testing.T) (*testbed.Postgres, *testbed.Shell) {
	t.Parallel()
	db := testbed.NewPostgres(t)
	db.SQL(things)
	sh := testbed.NewShell(t, db.Variables()...)
	sh.OK("tr-read pg > in")
	return db, sh
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// column lists one column of the rows that an operation gives.
func column(sh *testbed.Shell, operation, argument, name string) string {
	return sh.OK("set -o pipefail; tr-map " + operation + " --text -- " + quote(argument) + " < in | jq -rs '[.[] | select(.op).row." + name + ` | tostring] | join(",")'`)
}

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %s\nwant %s", what, got, want)
	}
}
