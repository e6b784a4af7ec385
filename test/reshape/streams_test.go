package reshape

import (
	"fmt"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

const shop = `{"schema":"s","name":"users","id":"1","key":["id"],"origin":"o","full_old":true,"columns":[
{"name":"id","type":"int32","id":1,"native":"integer"},{"name":"email","type":"text","id":2,"default":"'secret'"},
{"name":"host","type":"text","id":3,"generated":"lower(email)","depends_on":["email"]},{"name":"doc","type":"json","id":4}],
"definitions":[{"kind":"constraint","name":"c","body":"CHECK (email <> 'secret')","columns":["email"]}]},
{"schema":"s","name":"orders","id":"2","key":["no"],"columns":[{"name":"no","type":"text","id":1},{"name":"user","type":"int32","id":2}],
"definitions":[{"kind":"foreign key","name":"f","columns":["user"],"references":{"schema":"s","table":"users","columns":["id"]}}]}`

const (
	update = `{"op":"update","table":"s.users","row":{"id":2,"email":"secret2","host":"secret"},"unchanged":["doc"],` +
		`"old":{"id":1,"email":"secret1","doc":"{\"a\":{\"pin\":\"private\",\"b\":1}}"}}`
	order      = `{"op":"insert","table":"s.orders","row":{"no":"a-1","user":2}}`
	references = `.tables[1].definitions[0] // empty | [.columns, .references.schema, .references.table, .references.columns]`
)

func TestRenamesReachKeysAndReferences(t *testing.T) {
	sh := given(t, true, shop, order, `{"frame":"table_done","table":"s.orders"}`)
	want(t, sh, "rename id=uid user=buyer then rename-table 's.*s=old.*_log'", references, `[["buyer"],"old","user_log",["uid"]]`)
	want(t, sh, "rename no=user user=no then rename-table orders=o", `.tables[1].key // .row // .table // empty`, `["user"]`, `{"user":"a-1","no":2}`, `"s.o"`)
	want(t, sh, "rename email=mail", `.tables[0] // empty | [.definitions, .columns[2].generated, .columns[2].depends_on]`, `[null,null,["mail"]]`)
	want(t, sh, "cast id=text", references)
}

func TestWhatWouldBreakAPromiseIsRefused(t *testing.T) {
	sh := given(t, true, shop, order)
	for operations, mention := range map[string]string{
		"rename email=host":                    `two columns named "host"`,
		"rename email=a 'e*=b'":                `given both "a" and "b"`,
		"rename emial=a":                       `the nearest name is "email"`,
		"rename-table '*=all'":                 "would both be named s.all",
		"rename-table orders=users":            "would both be named s.users",
		"rename-table order=x":                 `the nearest name is "orders"`,
		"rename-table 'users=*'":               "as many *",
		"hide id":                              "s.users.id is part of the key",
		"hide email/a":                         "only JSON and documents",
		"pick id":                              "leaves no column of s.orders",
		"key orders.user":                      "REPLICA IDENTITY FULL",
		"key email no":                         "a part of a key",
		"cast no=int32":                        "part of the key",
		"cast --lossy id=float32":              "part of the key",
		"cast user=uuid":                       "does not convert",
		"cast user=integer":                    "unknown type",
		"sub no a b":                           "part of the key",
		"sub user a b":                         "is text",
		"sub email '(a)' '$1x'":                `no group "1x"`,
		"sub email '(' x":                      "missing closing",
		"skip deletes":                         `the nearest name is "delete"`,
		"meta then meta":                       "--prefix",
		"meta then hide -t orders no":          "orders._event is part of the key",
		"head many":                            "a number of rows",
		"key email --rejects r then hide host": "put that operation first",
	} {
		wantNoTrace(t, sh.Ends("tr-map --text "+operations+" < in", 2, mention), `"op"`)
	}
}

func TestHiddenValuesLeaveNoTrace(t *testing.T) {
	renamed := schema(`{"schema":"s","name":"people","id":"1","key":["id"],"columns":[{"name":"id","type":"int32","id":1},
{"name":"doc2","type":"text","id":2,"backfill":"secret"}]}`)
	sh := given(t, true, shop, update, renamed, `{"op":"insert","table":"s.people","row":{"id":3,"doc2":"secret"}}`)
	wantNoTrace(t, sh.Ends("tr-map --text hide users.email doc/a/pin < in", 0, "give it the new name"), "secret", "email", "host", "private")
	wantNoTrace(t, sh.Ends("tr-map --text pick -t users id host 'doc*' < in", 0, "in spite of pick"), "secret", `"email"`, `"host"`)
	want(t, sh, "hide doc/a/pin", `select(.old) | [.unchanged, .old.doc]`, `[["doc"],"{\"a\":{\"b\":1}}"]`)
	sh.Ends("tr-map hide doc/pni < in > out", 2, "has a value at doc/pni")
}

func TestACopyCanLoseItsKey(t *testing.T) {
	sh := given(t, false, shop, order, update)
	sh.Ends("tr-map hide id < in > out", 1, "needs the key")
	want(t, sh, "hide no", `.tables[1].key // .row.user // empty`, "2")
}

func TestCastIsExactOrAsksForLossy(t *testing.T) {
	for _, c := range []struct {
		from, value, to string
		// exact and lossy are the results, empty for a failure.
		exact, lossy string
	}{
		{"text", `"007"`, "int16", "7", "7"},
		{"int64", "40000", "int16", "", ""},
		{"decimal", `"1.5"`, "decimal(4,2)", `"1.50"`, `"1.50"`},
		{"decimal", `"-9.995"`, "decimal(4,2)", "", `"-10.00"`},
		{"decimal", `"-0.004"`, "decimal(2,2)", "", `"0.00"`},
		{"decimal", `"99.995"`, "decimal(4,2)", "", ""},
		{"float64", "2.5", "int8", "", "3"},
		{"int64", `"9007199254740993"`, "float64", "", "9007199254740992"},
		{"text", `"żółw"`, "text(4)", `"żółw"`, `"żółw"`},
		{"text", `"żółw"`, "text(2)", "", `"żó"`},
		{"timestamp(6)", `"1969-12-31T23:59:59.9"`, "date", "", `"1969-12-31"`},
		{"text", `"2024-01-01 00:00:00.1234"`, "timestamp(3)", "", `"2024-01-01T00:00:00.123"`},
		{"array(text)", `["1",null]`, "array(int8)", "[1,null]", "[1,null]"},
		{"text", `"x"`, "int8", "", ""},
	} {
		t.Run(c.value+" to "+c.to, func(t *testing.T) {
			sh := given(t, false, fmt.Sprintf(`{"name":"t","key":["id"],"columns":[{"name":"id","type":"int8"},{"name":"v","type":%q}]}`, c.from),
				`{"op":"update","table":"t","row":{"id":7,"v":`+c.value+`},"old":{"v":`+c.value+`}}`)
			for flag, result := range map[string]string{"": c.exact, "--lossy": c.lossy} {
				line := fmt.Sprintf("tr-map --text cast 'v=%s' %s < in > out", c.to, flag)
				switch result {
				case "":
					sh.Ends(line, 1, "t.v, row id=7")
					continue
				case c.exact:
					sh.OK(line)
				default:
					sh.Ends(line, 0, "rounded or cut 1 of the values of t.v")
				}
				testbed.Equal(t, sh.OK("jq -c 'select(.op) | .row.v == "+result+" and .old.v == "+result+"' out"), "true")
			}
		})
	}
}

const codes = `{"name":"t","key":["id"],"columns":[{"name":"id","type":"int8"},
{"name":"code","type":"text(9)","native":"varchar(9)","backfill":"10"},{"name":"pin","type":"text"}]}`

var codeRows = []string{
	`{"op":"insert","table":"t","row":{"id":1,"code":"11","pin":"secret"}}`,
	`{"op":"insert","table":"t","row":{"id":2,"code":"oops"}}`,
	`{"op":"insert","table":"t","row":{"id":3,"code":null}}`,
}

func TestRewritingReachesBackfillsAndRejects(t *testing.T) {
	sh := given(t, false, codes, codeRows...)
	want(t, sh, `sub code '1(\d)' '<${1}>'`, `.tables[0].columns[1] // .row.code // empty`, `{"name":"code","type":"text","backfill":"<0>"}`, `"<1>"`, `"oops"`)
	r := sh.Ends("tr-map --text cast code=int8 --rejects a then key code --rejects b < in | jq -c '.row.code // empty'; jq '.row.id // empty' a b", 0)
	testbed.Equal(t, r.Stdout, "11\n2\n3\n")
}

func TestAFailureQuotesWhatIsNotConcealed(t *testing.T) {
	sh := given(t, false, codes, codeRows...)
	sh.Ends("tr-map cast code=int8 then rename pin=p then hide p < in > out", 1, `t.code, row id=2: "oops"`)
	sh.Ends("tr-map cast code=int8 then mask pin < in > out", 1, `t.code, row id=2: "oops"`)
	wantNoTrace(t, sh.Ends("tr-map cast code=int8 then mask id < in > out", 1, `"oops"`), "id=2")
	wantNoTrace(t, sh.Ends("tr-map cast pin=int8 then rename pin=code code=pin then mask code < in > out", 1, "row id=1"), "secret")
	wantNoTrace(t, sh.Ends("tr-map cast pin=int8 then hide pin < in > out", 1, "row id=1"), "secret")
}

func TestStatsBeforeHeadStillReports(t *testing.T) {
	sh := given(t, false, shop, order, order, order, update)
	sh.Ends("tr-map stats < in > out", 0, "s.orders: insert 3\n", "s.users: update 1\n")
	sh.Ends("tr-map stats then head 2 then stats < in | tr-write null", 0, "s.orders: insert 3\n", "s.orders: insert 2\n", "s.users: no rows\n")
	want(t, sh, "head 0", ".frame", `"header"`, `"schema"`, `"end"`)
}

func TestAChainFromAFile(t *testing.T) {
	sh := given(t, false, codes, codeRows...)
	sh.Write("chain", "# tidy up\nsub code 'o+' \"$WITH # \"  # a comment\n\nrename \\\n  code='the code'\n")
	sh.Set("WITH=a b")
	want(t, sh, "--file chain then hide pin", `select(.row.id == 2).row`, `{"id":2,"the code":"a b # ps"}`)
	for text, mention := range map[string]string{
		"stats\nhdie a":      `bad:2: unknown OP "hdie"`,
		"stats\n\nhide pni":  `bad:3: hide: no column matches "pni"`,
		"stats\nhead x":      "bad:2: head takes",
		"hide 'a":            "bad:1:6",
		"sub code (a) b":     "bad:1:",
		"sub code a $(true)": "bad:1:",
		"sub code a $UNSET":  "bad:1:",
		"--file bad":         "bad:1: a file cannot name another",
		"# nothing":          "bad has no operation",
	} {
		sh.Write("bad", text)
		sh.Ends("tr-map --file bad < in | tr-write null", 2, mention)
	}
}
