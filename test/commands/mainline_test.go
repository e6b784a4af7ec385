package commands_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

const shop = `
CREATE TYPE mood AS ENUM ('ok', 'sad');
CREATE TABLE customers (email text PRIMARY KEY, name varchar(10), mood mood, born date, tags text[], attrs jsonb, ip inet, photo bytea);
INSERT INTO customers VALUES ('ana@example.test', 'Ana', 'sad', '1899-12-31', '{vip,NULL}', '{"a": 1}', '192.0.2.1', 'x'), ('bo@example.test', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
CREATE TABLE orders (id bigserial PRIMARY KEY, email text REFERENCES customers, total numeric(12,2), at timestamptz, paid bool, ref uuid, ratio float8);
INSERT INTO orders (email, total, at, paid, ref, ratio)
SELECT 'ana@example.test', i + 0.01, '2024-01-01'::timestamptz + i * interval '1.000001 s', i % 2 = 0, md5(i::text)::uuid, i + 0.5 FROM generate_series(1, 100000) i;
CREATE TABLE events (id int, day date, PRIMARY KEY (day, id)) PARTITION BY RANGE (day);
CREATE TABLE events_all PARTITION OF events DEFAULT; INSERT INTO events VALUES (1, '2024-02-29');
CREATE SCHEMA sales; CREATE TABLE sales."Odd name" (exact numeric, span interval, during int4range, grid int[]);
INSERT INTO sales."Odd name" SELECT 2.500, '1 mon -2 days', '[1,5)', '{{1,2},{3,4}}' FROM generate_series(1, 2);
CREATE TABLE empty (id int PRIMARY KEY);
CREATE VIEW skipped AS SELECT 1`

func TestTheMainLine(t *testing.T) {
	t.Parallel()
	source, target := testbed.NewPostgres(t), testbed.NewClickHouse(t)
	source.SQL(shop)
	sh := testbed.NewShell(t, append(source.Variables(), "TR_TARGET="+target.URL)...)
	const line = "tr-read pg | tr-map mask | tr-write ch"
	sh.OK(line)

	masked := func(value string) string {
		mac := hmac.New(sha256.New, []byte(strings.TrimSpace(sh.Read(".config/trpipe/mask.key"))))
		mac.Write([]byte(value))
		return fmt.Sprintf("%x", mac.Sum(nil))
	}
	check := func() {
		t.Helper()
		for query, want := range map[string]string{
			"SHOW TABLES NOT LIKE '\\_trpipe%'": "customers\nempty\nevents\norders\nsales_Odd name",
			"SELECT * REPLACE (lower(hex(photo)) AS photo) FROM customers ORDER BY name": strings.Join([]string{
				masked("ana@example.test"), masked("Ana")[:10], "sad", "1899-12-31", "['" + masked("vip") + "',NULL]",
				`"` + masked(`{"a": 1}`) + `"`, masked("192.0.2.1"), masked("x"),
			}, "\t") + "\n" + masked("bo@example.test") + strings.Repeat("\t\\N", 7),
			"SELECT count() FROM orders JOIN customers USING email": "100000",
			"SELECT concatWithSeparator('|', id, toDecimalString(total, 2), at, paid, ref, ratio) FROM orders ORDER BY id": source.SQL(
				"SELECT id, total, to_char(at, 'YYYY-MM-DD HH24:MI:SS.US'), paid::text, ref, ratio FROM orders ORDER BY id"),
			"SELECT * FROM events":           "1\t2024-02-29",
			"SELECT count() FROM empty":      "0",
			"SELECT * FROM `sales_Odd name`": "2.500\tP1M-2D\t[1,5)\t[[1,2],[3,4]]\n2.500\tP1M-2D\t[1,5)\t[[1,2],[3,4]]",
		} {
			testbed.Equal(t, target.SQL(query), want)
		}
	}
	check()
	const advice = `--mode '"Odd name"':replace`
	sh.Ends(line, 2, "sales_Odd name", advice)
	sh.OK(line + " " + advice)
	check()
}
