package mask_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/testbed"
)

func TestEachStyleFitsItsColumn(t *testing.T) {
	for _, c := range []struct{ style, column, value, want, wantType string }{
		{"redact", "text(2)", `"ab"`, `"\*\*"`, "text(2)"},
		{"redact", "int32", `7`, `"\*\*\*"`, "text"},
		{"redact", "document", `{"a":true}`, `{"masked":"\*\*\*"}`, "document"},
		{"null", "array(date)", `["2024-02-29"]`, `null`, "array(date)?"},
		{"last:4", "text(9)", `"né 555123"`, `"\*{5}5123"`, "text(9)"},
		{"last:4", "array(text)", `["1234"," 1234",null]`, `\["\*{4}","\*{5}",null]`, "array(text)"},
		{"last:2", "int64", `12345`, `"\*{3}45"`, "text"},
		{"shape", "text", `"Ana.1@example.test"`, `"[A-Z][a-z]{2}\.\d@[a-z]{7}\.[a-z]{4}"`, "text"},
		{"shape", "array(decimal(4,2))", `["12.50"]`, `\["[1-9]\d\.[1-9]0"]`, "array(decimal(4,2))"},
		{"shape", "json", `{"a":["xy",-12.5e3,true]}`, `"{\\"a\\":\[\\"[a-z]{2}\\",-\d\d\.\de3,null]}"`, "json"},
		{"shape", "document", `{"n":123,"at":{"$date":"2024-02-29T00:00:00Z"}}`, `{"n":{"\$numberInt":"\d{3}"},"at":{"\$date":{"\$numberLong":"\d*00000"}}}`, "document"},
	} {
		t.Run(c.style+" "+c.column, func(t *testing.T) {
			sh := given(t, schema(table("t", "", "v "+c.column)), `{"op":"update","table":"public.t","row":{"v":`+c.value+`},"old":{"v":`+c.value+`}}`)
			out := mask(t, sh, "v="+c.style)
			if !regexp.MustCompile(`"row":{"v":`+c.want+`},"old":{"v":`+c.want+`}}$`).MatchString(out.changes[0]) || c.style == "shape" && strings.Contains(out.changes[0], c.value) {
				t.Errorf("got %s", out.changes[0])
			}
			testbed.Equal(t, out.list("t", func(f format.Field) string { return f.Type.String() + map[bool]string{true: "?"}[f.Nullable] }), c.wantType)
		})
	}
}

func TestPathsLeaveNoTraceAndTouchNothingElse(t *testing.T) {
	document := func(email, ssn, phone string) string {
		return strconv.Quote(`{"a.b": {"email": "` + email + `"}, "n": 1.50, "ssn": ` + ssn + `, "phones": [{"n": "` + phone + `"}], "ssn": ` + ssn + `}`)
	}
	plain, masked := document("ana", "[77123]", "555123"), document(hmacOf(t, "ana"), "null", "****23")
	update := func(value string) string {
		return `{"op":"update","table":"public.t","row":{"p":` + value + `},"old":{"p":` + value + `}}`
	}
	sh := given(t, schema(table("t", "", `p json "default":"ana","backfill":`+plain, `g text "depends_on":["p"],"generated":"p->>'ssn'"`)), update(plain))
	const args = "t.p/a.b/email p/ssn=null p/phones/n=last:2"
	out := mask(t, sh, args)
	out.wantChanges(t, update(masked))
	testbed.Equal(t, out.masked("t"), "p g")
	wantNoTrace(t, sh.Ends("tr-map mask --text "+args+" < in", 0), "ana", "77123", "555123")
	sh.Ends("tr-map mask p/emial < in | tr-write null", 2, "has a value at p/emial")
	sh.Ends("tr-map mask g/x < in | tr-write null", 2, "JSON or a document")
}

func TestChoosingStyles(t *testing.T) {
	sh := given(t, schema(
		table("t", `"key":["id"]`, "id int32", "a text", "b text", "yes bool"),
		table("u", `"definitions":[{"kind":"foreign key","name":"fk","columns":["t"],"references":{"schema":"public","table":"t","columns":["id"]}}]`, "t int64")))
	testbed.Equal(t, mask(t, sh, "a=null --style redact").masked("t"), "a b")
	testbed.Equal(t, mask(t, sh, "a --style redact").masked("t"), "a")
	testbed.Equal(t, mask(t, sh, "id u.t --style shape").definitions("u"), "fk")
	seen := map[string]bool{}
	for _, style := range []string{"hash", "shape", "last:3", "last:4", "redact", "null"} {
		seen[mask(t, sh, "a="+style).tables["t"].Fields[1].Masked] = true
	}
	testbed.Equal(t, strconv.Itoa(len(seen)), "6")
	for args, want := range map[string]string{"id=redact": "its key", "u.t=last:4": "the foreign key fk", "yes=shape": "no shape", "a=last": "not a style", "a=": "nothing follows"} {
		sh.Ends("tr-map mask "+args+" < in | tr-write null", 2, want)
	}
	sh.Ends("tr-map mask id=shape u.t < in | tr-write null", 0, "different styles")
}

func TestShapedKeysJoinAndFollowChanges(t *testing.T) {
	t.Parallel()
	source, target := testbed.NewPostgres(t), testbed.NewPostgres(t)
	sh := testbed.NewShell(t, "TR_MASK_KEY="+secret, "TR_SOURCE="+source.URL, "TR_TARGET="+target.URL)
	source.SQL(`CREATE TABLE c (id serial PRIMARY KEY, email varchar(20), note text NOT NULL); CREATE TABLE o (n int PRIMARY KEY, c bigint REFERENCES c);
		INSERT INTO c SELECT i, 'ana' || i || '@example.test', 'x' FROM generate_series(1, 999) i; INSERT INTO o SELECT i, i FROM generate_series(1, 500) i`)
	const line = "tr-tail pg --state s --once | tr-map mask id=shape o.c=shape email=shape note=null | tr-write pg"
	sh.OK(line)
	source.SQL(`DELETE FROM c WHERE id > 900; UPDATE c SET id = id + 100000 WHERE id > 800`)
	sh.OK(line)
	testbed.Equal(t, target.SQL(`SELECT concat_ws(' ', count(*), count(n), count(note), count(*) FILTER (WHERE email ~ '^[a-z]{3}\d+@[a-z]{7}\.[a-z]{4}$' AND email !~ 'example'),
		count(*) FILTER (WHERE n = id) < 20) FROM c LEFT JOIN o ON o.c = id`), "900 500 0 900 t")
}
