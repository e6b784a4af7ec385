package compute_test

import (
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func TestFilterAgreesWithPostgres(t *testing.T) {
	db, sh := saved(t)
	for expr, sql := range map[string]string{
		`n > 1`:                                         `n > 1`,
		`not (n > 1) or paid`:                           `NOT n > 1 OR paid`,
		`!(paid && n != 0)`:                             `NOT (paid AND n <> 0)`,
		`n == nil || nil != name && name == ""`:         `n IS NULL OR name = ''`,
		`(n ?? 9) in [9, -1]`:                           `coalesce(n, 9) IN (9, -1)`,
		`n not in 0..2`:                                 `n NOT BETWEEN 0 AND 2`,
		`amount == 0.1 + 0.2`:                           `amount = 0.3`,
		`-0.3 < amount * 3 <= 1`:                        `amount * 3 > -0.3 AND amount * 3 <= 1`,
		`wide == 12345678901234567890.13`:               `wide = 12345678901234567890.13`,
		`id == 9007199254740993`:                        `id = 9007199254740993`,
		`id > 9007199254740992.5`:                       `id > 9007199254740992.5`,
		`weight == .3 || weight > n`:                    `weight = 0.3 OR weight > n`,
		`name matches "^[aé]" && len(name) > 3`:         `name ~ '^[aé]' AND length(name) > 3`,
		`ref == "cfcd2084-95d5-65ef-66e7-dff9f98764da"`: `ref = md5('0')::uuid`,
		`at >= "2024-02-02"`:                            `at >= '2024-02-02 00:00Z'`,
		`at + duration("26d") > day`:                    `at + interval '624 hours' > day::timestamp AT TIME ZONE 'UTC'`,
		`day < "2024-03-01" && at < now() - "1h"`:       `day < '2024-03-01' AND at IS NOT NULL`,
		`span > "1d" && day.Month() == 3`:               `span > '1 day' AND extract(month FROM day) = 3`,
		`attrs.channel != "web"`:                        `attrs->>'channel' <> 'web'`,
		`attrs?.items >= 2.5 && 1 in attrs.list`:        `(attrs->'items')::int >= 2.5 AND attrs->'list' @> '1'`,
		`"items" in attrs && attrs.channel == nil`:      `attrs ? 'items' AND attrs->>'channel' IS NULL`,
		`any(tags, # == "b") || len(tags) == 0`:         `tags IS NOT NULL`,
		`let p = $env["unit price"]; p * p == 4`:        `"unit price" = 2`,
	} {
		expect(t, expr, column(sh, "filter", expr, "id"), db.SQL("SELECT string_agg(id::text, ',' ORDER BY id) FROM things WHERE "+sql))
	}
}

func TestSetAgreesWithPostgres(t *testing.T) {
	db, sh := saved(t)
	for expr, sql := range map[string]string{
		`x=amount * 1.23 - n`:                `amount * 1.23 - n`,
		`x=round(amount / 7, 3)`:             `round(amount / 7, 3)`,
		`x=floor(amount) + ceil(-amount, 1)`: `floor(amount) + round(-amount, 1)`,
		`x=wide * wide % 1000`:               `wide * wide % 1000`,
		`x=amount ** 2`:                      `amount * amount`,
		`x=id + abs(n)`:                      `id + abs(n)`,
		`x=id * 2`:                           `id * 2`,
		`x=int(amount * 3)`:                  `trunc(amount * 3)`,
		`x=max(n, 0)`:                        `greatest(n, 0)`,
		`x=paid ? lower(name) + "!" : "no"`:  `CASE WHEN paid THEN lower(name) || '!' ELSE 'no' END`,
		`x=name[1:3]`:                        `substr(name, 2, 2)`,
		`x=join(map(tags, upper(#)), "-")`:   `upper(array_to_string(tags, '-'))`,
		`x=split("a@b", "@")[-1] + tags[0]`:  `'b' || tags[1]`,
		`x:text=attrs.channel`:               `attrs->>'channel'`,
		`x:int16=attrs.items + 1`:            `(attrs->'items')::int + 1`,
		`x=date(at + duration("P1M"))`:       `(at AT TIME ZONE 'UTC' + interval '1 month')::date`,
		`x=at - date("2024-02-01") > "36h"`:  `at - '2024-02-01 00:00Z' > '36 hours'`,
		`x:decimal(6,3)=amount ?? 0`:         `coalesce(amount, 0)::numeric(6, 3)`,
	} {
		expect(t, expr, column(sh, "set", expr, "x"), db.SQL("SELECT string_agg(coalesce(("+sql+")::text, 'null'), ',' ORDER BY id) FROM things"))
	}
}

func TestMistakesFailBeforeAnyRow(t *testing.T) {
	db, sh := saved(t)
	for line, mention := range map[string]string{
		`filter 'n > 1 && amont > 1'`: `the nearest name is "amount" (1:10)`,
		`filter 'n = 1'`:              "(1:3)",
		`filter 'n + 1'`:              "expected bool",
		`filter 'name > 1'`:           "text and int64 do not go together",
		`filter 'at > "soon"'`:        `"soon" is not a valid`,
		`filter 'uper(name) == ""'`:   `"upper"`,
		`filter 'name matches "("'`:   "missing closing",
		`filter 'min(1 / 0, name)'`:   "division by zero",
		`set 'x=fromJSON("[1]")[m]'`:  `no column "m"`,
		`set x`:                       "COLUMN=EXPR",
		`set x=nil`:                   "x:text=nil",
		`set x:txt=1`:                 "unknown type",
		`set amount=0.001`:            "does not fit decimal(12,2)",
		`set ref=at`:                  "cannot become uuid",
	} {
		if r := sh.Ends("tr-map "+line+" --text < in", 2, mention); strings.Contains(r.Stdout, `"op"`) {
			t.Errorf("%s passed rows", line)
		}
	}
	db.SQL("CREATE TABLE others (id int); INSERT INTO others VALUES (1)")
	sh.Ends("tr-read pg | tr-map filter 'n > 1' | tr-write null", 2, "public.others", "-t")
	testbed.Equal(t, sh.OK("tr-read pg | tr-map filter -t things false --text | jq -r 'select(.op).table'"), "public.others")
}

func TestAFailureNamesItsRowOrIsSetAside(t *testing.T) {
	_, sh := saved(t)
	sh.Ends("tr-map set 'x=id * 2000' < in | tr-write null", 1, "id=9007199254740992", "out of range")
	sh.Ends("tr-map set 'amount=amount / 3' < in | tr-write null", 1, "id=1", "does not fit decimal(12,2)")
	sh.Ends("tr-map set 'x=id + (weight ?? 0)' < in | tr-write null", 1, "id=9007199254740993", "more digits")
	sh.Ends("tr-map filter '1 / n > 0' < in | tr-write null", 1, "id=2", "division by zero")
	testbed.Equal(t, sh.Ends("tr-map set 'x=1 / n' 'y=x * 2' --rejects bad --text < in | grep -c '\"op\"'; grep -c reason bad", 0).Stdout, "105\n17\n")
}

func TestSetDoesNotMergeRows(t *testing.T) {
	_, sh := saved(t)
	sh.Ends("tr-map set 'id=id % 1000 == 993 ? 7 : id' < in | tr-write null", 1, "id=7", "overwrite each other")
	sh.OK("tr-map set 'id=id + 1' < in | tr-write null")
}

func TestARunawaySizeIsRefused(t *testing.T) {
	_, sh := saved(t)
	for _, expr := range []string{
		`x=(((wide ** 100) ** 100) ** 100) ** 100`,
		`x=let a = "` + strings.Repeat("a", 2000) + `" + string(id); replace(replace(a, "a", a), "a", a)`,
	} {
		sh.Ends("timeout -s KILL 20 tr-map set "+quote(expr)+" < in | tr-write null", 1, "id=1", "past the limit")
	}
}
