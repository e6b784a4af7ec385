package function_test

import (
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

const awkward = `CREATE TABLE t (id bigint PRIMARY KEY, d numeric, f float8, r real, at timestamptz, raw bytea, j json, big bigint[], s text);
	INSERT INTO t VALUES (9007199254740993, 123456789012345678901234.50, 0.1, 0.1, '2024-01-01 00:00:00.000001Z', '\x00ff',
		'{"n": 12345678901234567890,  "b": 1.0, "a": "é"}', '{9223372036854775807,NULL}', E'é😀\n"'),
		(2, 1.50, '-0', 'NaN', 'infinity', '', 'null', '{}', ''), (3, 'NaN', 1e300, NULL, NULL, NULL, NULL, NULL, NULL)`

func TestFieldsLeftAloneAreExact(t *testing.T) {
	b := newBed(t, awkward)
	b.script("")
	b.Write("copy.js", "module.exports = m => ({...m, data: {...m.data}})")
	const rows = ` --text | grep '"op"'`
	b.OK("tr-read pg > saved")
	want := b.OK("tr-read file saved" + rows)
	for _, operation := range []string{"js f.js", "js copy.js", "exec 'jq -c .'", "exec 'jq -S .'", "exec cat", "exec tac"} {
		testbed.Equal(t, b.OK("< saved tr-map "+operation+rows), want)
	}
}

func TestLongNumbersAreNeverBent(t *testing.T) {
	b := newBed(t, awkward+"; DELETE FROM t WHERE id < 4")
	for statement, mention := range map[string]string{
		"d.id += 1": "BigInt", "d.d *= 2": "more digits", "d.id = Number(d.id) + 2": "may have been rounded", "d.x = d.s * 2": "NaN", "d.s = d.s.slice(0, 2)": "t.s",
	} {
		b.script(statement)
		b.fails("js f.js", 1, "id=9007199254740993", mention)
	}
	b.fails(`exec "jq -c '.data.id += 1'"`, 1, "jq")
	b.script("d.j.b++; m.data = {id: d.id + 1n, j: d.j, copy: d.d}")
	testbed.Equal(t, b.rows("js f.js"), `{"id":9007199254740994,"j":{"n":12345678901234567890,"b":2,"a":"é"},"copy":123456789012345678901234.50}`)
	testbed.Equal(t, b.rows(`exec "jq -c '.data |= {id, j: (.j | del(.a, .b))}'"`), `{"id":9007199254740993,"j":{"n":12345678901234567890}}`)
}

func TestArithmeticOnDecimals(t *testing.T) {
	b := newBed(t, orders)
	const amounts = ` | grep -o '"amount":[^,]*' | cut -d: -f2 | xargs`
	for expression, want := range map[string]string{" * 3": "59.97 300.30 21.00", " - 100": "-80.01 0.10 -93.00"} {
		b.script("d.amount = d.amount" + expression)
		for _, operation := range []string{"js f.js", `exec "jq -c '.data.amount |= .` + expression + `'"`} {
			testbed.Equal(t, b.OK("tr-read pg | tr-map "+operation+" | tr-write file -"+amounts), want)
		}
	}
	b.script("d.amount /= 2")
	b.fails("js f.js", 1, "orders.amount, row id=1", "9.995", "--type")
	testbed.Equal(t, b.OK("tr-read pg | tr-map js f.js --type 'amount=decimal(12,3)' | tr-write file -"+amounts), "9.995 50.050 3.500")
}

func TestWritersFollowAShapeThatWidensMidCopy(t *testing.T) {
	b := newBed(t, orders+"INSERT INTO orders SELECT i, 'paid', 1, 'e' FROM generate_series(4, 9000) i")
	ch := testbed.NewClickHouse(t)
	b.script(`d.n = d.id < 5000 ? 1 : 1.5; d.late = d.id < 7000 ? null : true; if (d.id > 3000) delete d.email; if (d.id == 8999) m.ns = "odd"`)
	b.OK("tr-read pg | tr-map js f.js | tr-write pg; tr-read pg | tr-map js f.js | tr-write ch " + ch.URL)
	testbed.Equal(t, b.target.SQL("SELECT count(*), sum(n), count(late), count(email), (SELECT id FROM odd) FROM orders"), "8999|10999.0|2000|3000|8999")
	testbed.Equal(t, ch.SQL("SELECT count(), sum(toFloat64(n)), count(late), count(email), (SELECT id FROM odd) FROM orders"), "8999\t10999\t2000\t3000\t8999")
	b.script(`d.x = d.id < 5000 ? 1 : "one"`)
	b.fails("js f.js", 1, "id=5000", "--type x=json")
}

func TestRowsWithOneKeyAreRefused(t *testing.T) {
	b := newBed(t, orders+"INSERT INTO orders SELECT i, 'paid', 1, 'e' FROM generate_series(4, 150000) i")
	b.script("if (d.id == 150000) d.id = 149000")
	b.fails("js f.js", 1, "id=149000", "overwrite")
	b.script("return d.id > 2 ? null : [1, 2].map(n => ({data: {...d, n}}))")
	b.fails("js f.js", 1, "id=1", "--key")
	b.fails("js f.js --key id,n", 2, "--type n=")
	b.OK("tr-read pg | tr-map js f.js --key id,n --type n=int32 | tr-write pg")
	testbed.Equal(t, b.target.SQL("SELECT id, n FROM orders ORDER BY 1, 2"), "1|1\n1|2\n2|1\n2|2")
}

func TestADocumentKeepsItsTypes(t *testing.T) {
	t.Parallel()
	sh := testbed.NewShell(t)
	const document = `{"_id":{"$oid":"5f1d7f3b9d1e8a0001a1b2c3"},"big":{"$numberLong":"9007199254740993"},"n":{"$numberInt":"2"},"price":{"$numberDecimal":"1.10"},"name":"a"}`
	sh.Write("in", `{"frame":"header","version":1,"source":{"system":"test"}}
{"frame":"schema","tables":[{"name":"t","columns":[{"name":"id","type":"int32"},{"name":"doc","type":"document"}],"key":["id"]}]}
{"op":"insert","table":"t","row":{"id":1,"doc":`+document+`}}
{"frame":"end","complete":true,"number":1}
`)
	sh.Write("f.js", `function transform(m) { m.data.doc.name = "b"; return m }`)
	renamed := strings.Replace(document, `"a"`, `"b"`, 1)
	for operation, want := range map[string]string{
		"js f.js": renamed, `exec "jq -c '.data.doc.name = \"b\"'"`: renamed, "exec 'jq -c .'": document,
		"filter 'doc.big == 9007199254740993 && doc.price == 1.1 && doc.n + 1 == 3'": document,
		`sql "SELECT * FROM t WHERE doc ->> 'name' = 'a' AND doc ->> 'n' = 2"`:       document,
	} {
		if got := sh.OK("tr-map " + operation + " --text < in | jq -c 'select(.op).row.doc'"); got != want {
			t.Errorf("%s:\n got %s\nwant %s", operation, got, want)
		}
	}
}
