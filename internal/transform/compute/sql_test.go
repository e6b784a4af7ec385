package compute_test

import (
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func TestSQLAgreesWithPostgres(t *testing.T) {
	db, sh := saved(t)
	for _, condition := range []string{
		`n > 1 OR NOT paid`, `amount = 0.3`, `amount BETWEEN -0.2 AND 1`, `amount IN (0.1, 1, 1.50)`, `n < amount`, `n NOT IN (0, 1, 2, 9)`,
		`wide = '12345678901234567890.13'`, `id = 9007199254740993`, `weight = 0.3`, `name = '' OR name IS NULL`, `name LIKE 'a%'`,
		`at >= '2024-02-01 10:30:00.75Z'`, `day <= '2024-02-29'`, `attrs ->> 'channel' = 'web'`, `"unit price" = 2`, `1 = 0`,
	} {
		expect(t, condition, column(sh, "sql", "SELECT * FROM t WHERE "+condition, "id"),
			db.SQL("SELECT coalesce(string_agg(id::text, ',' ORDER BY id), '') FROM things WHERE "+condition))
	}
	for _, result := range []string{
		`id * 2 + 1`, `n / 2`, `name || '!'`, `length(name)`, `coalesce(amount, 0)`, `CASE WHEN paid THEN wide END`, `attrs ->> 'items'`,
		`CAST(amount AS TEXT)`, `coalesce(day, day)`, `CASE WHEN amount > 1 THEN 'high' ELSE 'low' END`, `substr(name, 2)`,
		`CAST(attrs ->> 'items' AS INTEGER) + 1`, `CAST(CAST(CAST(id AS TEXT)AS bigint) AS TEXT)`, `abs(n) + length(name)`,
		`id / nullif(n, 0)`, `id / -(n + 9) % 0x10`, `id % CASE WHEN n <> 0 THEN n END / 2`, `CAST(id / "id" AS int) / CAST('2' AS int)`,
	} {
		expect(t, result, column(sh, "sql", "SELECT id, "+result+" AS x FROM t; -- done", "x"),
			db.SQL("SELECT string_agg(coalesce(("+result+")::text, 'null'), ',' ORDER BY id) FROM things"))
	}
}

func TestSQLKeepsWhatPassesThrough(t *testing.T) {
	_, sh := saved(t)
	const shown = ` --text < in | jq -c '.row // .tables[]?.columns'`
	testbed.Equal(t, sh.OK("tr-map sql 'SELECT * FROM t WHERE id > 0'"+shown), sh.OK("tr-map filter true"+shown))
	testbed.Equal(t, sh.OK("tr-map sql 'SELECT id AS k, wide w, tags, n + 1 a, weight * 2 b, hex(name) c FROM t' --text < in | jq -c '.tables[]? | [.key, [.columns[].type]]'"),
		`[["k"],["int64","decimal","array(text)","int64","float64","text"]]`)
}

func TestSQLRefusesWhatWouldBeWrong(t *testing.T) {
	_, sh := saved(t)
	for statement, mention := range map[string]string{
		`SELECT count(*) FROM t`:                           "aggregate",
		`SELECT id, row_number() OVER () FROM t`:           "window",
		`SELECT n FROM t GROUP BY n`:                       "GROUP BY",
		`SELECT DISTINCT n FROM t`:                         "DISTINCT",
		`SELECT * FROM t ORDER BY n`:                       "ORDER BY",
		`SELECT * FROM t LIMIT 3`:                          "LIMIT",
		`SELECT a.id FROM t a, t b`:                        "one SELECT",
		`SELECT id FROM t WHERE n IN (SELECT id FROM t)`:   "one SELECT",
		`SELECT id FROM t UNION ALL SELECT 1`:              "one SELECT",
		`SELECT 1`:                                         "one SELECT",
		`SELECT id FROM t; DELETE FROM t`:                  "one SELECT",
		`ATTACH 'other.db' AS other`:                       "one SELECT",
		`VACUUM INTO 'other.db'`:                           "one SELECT",
		`PRAGMA table_info(t)`:                             "one SELECT",
		`SELECT id, rowid FROM t`:                          "sql:",
		`SELECT id, "amont" FROM t`:                        `the nearest name is "amount"`,
		`SELECT id FROM t WHERE ORDER`:                     "(1:24)",
		`SELECT amount * 2 FROM t`:                         "tr-map set",
		`SELECT round(coalesce(amount, 0)) FROM t`:         "tr-map set",
		`SELECT id FROM t WHERE coalesce(wide, 0) > 1`:     "bare column",
		`SELECT id FROM t WHERE wide > 1234567890123456.7`: "single quotes",
		`SELECT name + 1 FROM t`:                           "CAST",
		`SELECT round(attrs ->> 'channel') FROM t`:         "CAST",
		`SELECT id FROM t WHERE attrs ->> 'items' = '2'`:   "leave out the quotes",
		`SELECT id FROM t WHERE amount = 0.1 + 0.2`:        "computed float",
		`SELECT CAST(name AS date) FROM t`:                 "tr-map cast",
	} {
		sh.Ends("tr-map sql "+quote(statement)+" < in | tr-write null", 2, mention)
	}
	sh.OK("test ! -e other.db")
	sh.Ends("tr-map sql 'SELECT id, id * 2000 AS x FROM t' < in | tr-write null", 1, "id=9007199254740992", "out of range")
	sh.Ends(`tr-map sql "SELECT id FROM t WHERE at > 'soon'" < in | tr-write null`, 1, "id=1", `"soon"`)
	testbed.Equal(t, sh.Ends(`tr-map sql "SELECT id, name || 'x' y, json(iif(n = 0, '{', '1')) x FROM t" --rejects bad --text < in | grep -c '"op"'; grep -c reason bad`, 0).Stdout, "105\n17\n")
}

func TestSQLCastsOnlyNumbersToNumbers(t *testing.T) {
	_, sh := saved(t)
	for _, cast := range []string{"name AS INTEGER", "name AS REAL", "wide AS INTEGER", "at AS INTEGER", "weight * 1e30 AS int", "id || 'e3' AS INTEGER"} {
		sh.Ends("tr-map sql "+quote("SELECT id FROM t WHERE CAST("+cast+") > 0")+" < in | tr-write null", 1, "id=1", "not a number that")
	}
}

func TestSQLFailsAtADivisionByZero(t *testing.T) {
	_, sh := saved(t)
	for _, result := range []string{"id / n", "id % t.n", "1.5 / -(n * 1.0)"} {
		sh.Ends("tr-map sql "+quote("SELECT id, "+result+" AS x FROM t")+" < in | tr-write null", 1, "id=2", "division by zero")
	}
}
