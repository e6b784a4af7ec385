package mask_test

import (
	"fmt"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

var shop = schema(
	table("users", `"key":["id"]`, "id int32", "email text", "tags array(text)", "attrs json", "photo bytes", "doc document",
		`mood text "enum":{"labels":["ok"]}`, `span text "formal":true`, "a.b date"),
	table("orders", "", "id int32", "email text", "status text"))

func TestWhichColumnsAreMasked(t *testing.T) {
	sh := given(t, shop)
	for args, want := range map[string]string{
		"":                                 "email tags attrs photo doc / email status",
		"--keep 'users.*o*' --keep status": "email tags attrs / email",
		"-t orders":                        " / email status",
		"email":                            "email / email",
		"email,mood":                       "email mood / email",
		"orders.email public.users.id":     "id / email",
		"'orders.*' --keep id":             " / email status",
		"a.b":                              "a.b / ",
		`'"users"."a.b"'`:                  "a.b / ",
		"id -t users then mask status":     "id / status",
	} {
		if out := mask(t, sh, args); out.masked("users")+" / "+out.masked("orders") != want {
			t.Errorf("mask %s masks %s / %s, want %s", args, out.masked("users"), out.masked("orders"), want)
		}
	}
}

func TestANameThatMatchesNothingStopsBeforeAnyRow(t *testing.T) {
	sh := given(t, shop, insert("orders", `{"email":"ana@example.test"}`))
	for args, want := range map[string]string{
		"emial":                `no column matches "emial"; the nearest name is "email"`,
		"status order.email":   `the nearest name is "orders.email"`,
		"--keep stats":         `--keep: no column matches "stats"`,
		"-t users status":      `no column matches "status"`,
		"status then mask eml": `no column matches "eml"`,
		"''":                   "empty",
	} {
		wantNoTrace(t, sh.Ends("tr-map --text mask "+args+" < in", 2, want), "example.test", `"op"`)
	}
}

func TestLaterSchemasAreCovered(t *testing.T) {
	const ana = "ana@example.test"
	sh := given(t, schema(table("t", "", "email text")),
		schema(table("t", "", "email text", `note text "backfill":"`+ana+`"`), table("u", "", "email text")),
		insert("u", `{"email":"`+ana+`"}`))
	out := mask(t, sh, "")
	out.wantChanges(t, insert("u", fmt.Sprintf(`{"email":%q}`, hmacOf(t, ana))))
	testbed.Equal(t, *out.tables["t"].Fields[1].Backfill, hmacOf(t, ana))
	testbed.Equal(t, mask(t, sh, "email").masked("u"), "email")
}

func TestARenamedColumnStaysMasked(t *testing.T) {
	renamed := schema(table("t", "", "contact text"))
	sh := given(t, schema(table("t", "", "email text")), renamed, renamed, insert("t", `{"contact":"ana"}`))
	r := sh.Ends("tr-map mask email --text < in", 0, "public.t.email is now named contact and stays masked")
	parse(t, r.Stdout).wantChanges(t, insert("t", fmt.Sprintf(`{"contact":%q}`, hmacOf(t, "ana"))))
	sh.Ends("sed 2d in | tr-map mask email | tr-write null", 2, `no column matches "email"`)
}

func TestTheSchemaKeepsNoTrace(t *testing.T) {
	sh := given(t, schema(table("t", `"origin":"abc","definitions":[
		{"kind":"constraint","name":"check","body":"CHECK (email <> 'secret')","columns":["email"]},
		{"kind":"unique index","name":"partial","body":"(n) WHERE last = 'secret'","columns":["n","last"]},
		{"kind":"index","name":"plain","body":"(n)","columns":["n"]}]`,
		`last int32 "generated":"length(lower) + secret()","depends_on":["lower"]`,
		`lower text "generated":"lower(email || 'secret')","depends_on":["email"]`,
		`email text "default":"'secret'","backfill":"secret"`,
		`moods array(text) "native":"secret[]","enum":{"name":"secret","labels":["secret"]},"backfill":"[\"secret\"]"`,
		`serial int64 "sequence":{"increment":"1","last":"987654321"}`,
		`n int32 "default":"5"`)))
	r := sh.Ends("tr-map mask email moods serial --keep lower --text < in", 0, "public.t.lower is masked in spite of --keep")
	wantNoTrace(t, r, "secret", "987654321", "generated\":")
	out := parse(t, r.Stdout)
	testbed.Equal(t, out.masked("t"), "last lower email moods serial")
	testbed.Equal(t, out.definitions("t")+" "+out.tables["t"].Origin+" "+out.tables["t"].Fields[5].Default, "plain abc 5")
	testbed.Equal(t, *out.tables["t"].Fields[3].Backfill, fmt.Sprintf("[%q]", hmacOf(t, "secret")))
}

func foreignKey(column, target string) string {
	return fmt.Sprintf(`{"kind":"foreign key","name":%q,"body":"","columns":[%[1]q],"references":{"schema":"public","table":"parent","columns":[%q]}}`, column, target)
}

func TestForeignKeysStayOnlyWhereTheyHold(t *testing.T) {
	sh := given(t, schema(
		table("child", `"definitions":[`+foreignKey("alike", "id")+","+foreignKey("shorter", "id")+","+foreignKey("other", "code")+"]",
			"alike text", "shorter text(24)", "other text"),
		table("parent", `"key":["id"],"definitions":[{"kind":"unique index","name":"u","body":"(code)","columns":["code"]}]`, "id text", "code text")))
	for _, c := range []struct{ args, want, warning string }{
		{"", "alike", "--length 24 cuts both alike"},
		{"--length 24", "alike shorter", ""},
		{"parent.id", "other", "only one of them is masked"},
		{"alike", "shorter other", "only one of them is masked"},
	} {
		testbed.Equal(t, parse(t, sh.Ends("tr-map mask --text "+c.args+" < in", 0, c.warning).Stdout).definitions("child"), c.want)
	}
}

func TestAKeyTooShortToStayUniqueIsRefused(t *testing.T) {
	sh := given(t, schema(
		table("parent", `"key":["id"]`, "id text(19)"),
		table("child", `"key":["long"],"definitions":[`+foreignKey("ref", "id")+"]", "long text(20)", "ref text(19)", "plain text(1)")))
	sh.Ends("tr-map mask < in", 2, "public.parent.id is part of its key", `--keep "parent.id"`)
	sh.Ends("tr-map mask --keep id < in", 2, "public.child.ref is part of the foreign key")
	sh.Ends("tr-map mask long --length 8 < in", 2, "public.child.long")
	testbed.Equal(t, mask(t, sh, "--keep id,ref").masked("child"), "long plain")
}

func TestErrorsQuoteNoValues(t *testing.T) {
	users := schema(table("t", `"key":["email"]`, "email text", "born date", "attrs json", "tags array(int32)"))
	for name, c := range map[string]struct{ line, place string }{
		"key":      {insert("t", `{"email":"secret","born":"x"}`), "line 3: public.t.born"},
		"value":    {insert("t", `{"born":"secret"}`), "line 3: public.t.born"},
		"element":  {insert("t", `{"tags":["secret"]}`), "line 3: public.t.tags"},
		"syntax":   {insert("t", `{"attrs":{"secret":oops}}`), "line 3: not valid JSON"},
		"backfill": {schema(table("t", "", `born date "backfill":"secret"`)), "public.t.born"},
	} {
		t.Run(name, func(t *testing.T) {
			wantNoTrace(t, given(t, users, c.line).Ends("tr-map --text mask born tags then mask < in", 1, c.place), "secret")
		})
	}
}
