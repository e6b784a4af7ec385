package compute_test

import (
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

const longText = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 400) i)"

func TestTargetsFollowChanges(t *testing.T) {
	for name, chain := range map[string]string{
		"expressions": `filter 'amount > 5' then set 'twice=n * 2' 'size=len(body)'`,
		"sql":         `sql 'SELECT *, n * 2 AS twice, length(body) AS size FROM t WHERE amount > 5'`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source, replica, warehouse := testbed.NewPostgres(t), testbed.NewPostgres(t), testbed.NewClickHouse(t)
			each := func(statements string) {
				for _, table := range []string{"keyed", "whole", "bag"} {
					source.SQL(strings.ReplaceAll(statements, "TABLE_", table))
				}
			}
			each(`CREATE TABLE TABLE_ (id int NOT NULL, n int, amount numeric(8, 2), body text);
				INSERT INTO TABLE_ SELECT i, i, i, CASE WHEN i % 2 = 0 THEN ` + longText + ` ELSE 'short' END FROM generate_series(1, 10) i`)
			source.SQL(`ALTER TABLE keyed ADD PRIMARY KEY (id); ALTER TABLE whole ADD PRIMARY KEY (id), REPLICA IDENTITY FULL;
				ALTER TABLE bag REPLICA IDENTITY FULL; INSERT INTO bag SELECT * FROM bag`)
			sh := testbed.NewShell(t, source.Variables()...)
			for _, changes := range []string{
				"SELECT 1",
				`UPDATE TABLE_ SET amount = 9 WHERE id = 2; UPDATE TABLE_ SET amount = 1 WHERE id = 6; UPDATE TABLE_ SET amount = NULL WHERE id = 7;
				UPDATE TABLE_ SET id = 44, amount = 8 WHERE id = 4; UPDATE TABLE_ SET id = 88, amount = 0 WHERE id = 8; UPDATE TABLE_ SET id = 100, n = NULL WHERE id = 10;
				DELETE FROM TABLE_ WHERE id IN (1, 9); INSERT INTO TABLE_ VALUES (11, 1, 1, ''), (12, 2, 12, NULL); UPDATE TABLE_ SET n = 0 WHERE id = 3`,
				"TRUNCATE TABLE_; INSERT INTO TABLE_ VALUES (1, 1, 6, 'a'), (2, 2, 2, 'b')",
			} {
				each(changes)
				sh.Ends("tr-tail pg --once --whole-rows --state pg.state | tr-map "+chain+" | tr-write pg "+quote(replica.URL), 0)
				sh.Ends("tr-tail pg --once --whole-rows --exclude bag --state ch.state | tr-map "+chain+" | tr-write ch "+quote(warehouse.URL), 0)
				for _, table := range []string{"keyed", "whole", "bag"} {
					want := source.SQL("SELECT concat(id, ' ', coalesce(n * 2, -1), ' ', coalesce(length(body), -1), ' ', coalesce(length(body), -1)) FROM " + table + " WHERE amount > 5 ORDER BY id")
					look := "SELECT concat(id, ' ', coalesce(twice, -1), ' ', coalesce(size, -1), ' ', coalesce(toInt(length(body)), -1)) FROM " + table + " ORDER BY id"
					expect(t, table+" in pg", replica.SQL(strings.ReplaceAll(look, "toInt", "")), want)
					if table != "bag" {
						expect(t, table+" in ch", warehouse.SQL(strings.ReplaceAll(look, "toInt", "toInt64")), want)
					}
				}
			}
		})
	}
}

func TestUnchangedValuesAndKeys(t *testing.T) {
	t.Parallel()
	sh := testbed.NewShell(t)
	sh.Write("in", `{"frame":"header","version":1,"source":{"system":"test"},"follows":true}
{"frame":"schema","tables":[{"name":"t","columns":[{"name":"id","type":"int32"},{"name":"body","type":"text","backfill":"old"}],"key":["id"],"sparse":true}]}
{"op":"update","table":"t","row":{"id":2},"unchanged":["body"],"old":{"id":1},"time":"2024-01-02T03:04:05Z","tx":"9"}
{"frame":"end","complete":true,"number":1}
`)
	testbed.Equal(t, sh.OK("tr-map set 'body=upper(body)' 'next=id + 1' --text < in | grep '\"op\"'"),
		`{"op":"update","table":"t","row":{"id":2,"next":3},"unchanged":["body"],"old":{"id":1},"time":"2024-01-02T03:04:05Z","tx":"9"}`)
	testbed.Equal(t, sh.OK("tr-map set 'body=upper(body)' 'one=1' 'next=id + 1' --text < in | jq -c '.tables[]? | [.columns[].backfill]'"), `[null,"OLD","1",null]`)
	testbed.Equal(t, sh.OK("tr-map sql 'SELECT id k, body b FROM t' --text < in | jq -c 'select(.op) | [.row, .unchanged, .old]'"), `[{"k":2},["b"],{"k":1}]`)
	for _, chain := range []string{"filter 'id > 1'", "set 'x=body + string(id)'", "sql 'SELECT * FROM t WHERE id > 1'", "sql 'SELECT id, length(body) n FROM t'"} {
		sh.Ends("tr-map "+chain+" < in | tr-write null", 2, "--whole-rows", "REPLICA IDENTITY FULL")
		sh.Ends(`sed 's/,"sparse":true//' in | tr-map `+chain+" | tr-write null", 1, "t.body, row id=2", "--whole-rows")
	}
	sh.Ends("tr-map set 'id=id + 1' < in | tr-write null", 2, "key")
	sh.Ends("tr-map sql 'SELECT id + 1 AS id FROM t' < in | tr-write null", 2, "key")
}
