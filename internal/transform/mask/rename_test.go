package mask_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func TestTheWriterStopsARenameBetweenRuns(t *testing.T) {
	copyOf := func(id, column string) []string {
		more := fmt.Sprintf(`"key":["id"],"copy":{"id":%q}`, id)
		return []string{
			schema(table("t", more, "id int32", column+` text "nullable":true`), table("u", more, "id int32", "email text")),
			`{"op":"insert","table":"public.t","row":{"id":1,"` + column + `":"ana"},"copy":true}`,
			`{"frame":"table_done","table":"public.t"}`, `{"frame":"table_done","table":"public.u"}`,
		}
	}
	for name, c := range map[string]struct{ header, flags string }{
		"with a pipeline": {header: `,"pipeline":"p"`}, "without": {}, "under replace": {flags: "--mode replace"},
	} {
		t.Run(name, func(t *testing.T) {
			sh, db := given(t, copyOf("a", "email")...), testbed.NewPostgres(t)
			sh.Set("TR_TARGET=" + db.URL)
			line := func(columns string) string {
				return fmt.Sprintf(`sed '1s/}$/%s}/' in | tr-map mask %s | tr-write pg %s`, c.header, columns, c.flags)
			}
			sh.OK(line("email"))
			sh.Write("in", stream(copyOf("b", "contact")...))
			sh.Ends(line("email"), 1, `the masked column "email" is now named "contact"`)
			testbed.Equal(t, db.SQL("SELECT * FROM t"), "1|"+hmacOf(t, "ana"))
			sh.Ends(line("email contact"), 0)
			sh.Write("in", stream(copyOf("c", "contact")...))
			sh.OK(line("email"))
			testbed.Equal(t, db.SQL("SELECT contact FROM t"), "ana")
		})
	}
}

func TestARenamedTableKeepsItsRules(t *testing.T) {
	sh := given(t, schema(table("t", `"id":"7"`, "email text", "status text"), table("other", `"id":"8"`, "email text")),
		schema(table("u", `"id":"7"`, "email text", "status text")),
		schema(table("v", `"id":"7"`, "email text", "status text", "name text")))
	for args, want := range map[string]string{"t.email": "email", "'t.*' --keep t.status": "email name", "-t t": "email status name"} {
		out := parse(t, sh.Ends("tr-map --text mask "+args+" < in", 0, "public.t is now named public.u and stays masked").Stdout)
		testbed.Equal(t, out.masked("v")+"/"+out.masked("other"), want+"/")
	}
}

func TestRenamesOnPostgres(t *testing.T) {
	t.Parallel()
	source, target := testbed.NewPostgres(t), testbed.NewClickHouse(t)
	sh := testbed.NewShell(t, "TR_MASK_KEY="+secret, "TR_SOURCE="+source.URL, "TR_TARGET="+target.URL)
	source.SQL(`CREATE TABLE t (id int PRIMARY KEY, email text); CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO t VALUES (1, 'ana')`)
	sh.OK("tr-read pg | tr-map mask email | tr-write ch")
	sh.Ends("tr-read pg --columns t:id | tr-map mask email | tr-write ch", 0)
	source.SQL(`ALTER TABLE t RENAME email TO contact`)
	sh.Ends("tr-read pg | tr-map mask email | tr-write ch", 1, `the masked column "email" is now named "contact"`)

	tail := sh.Start("tr-tail pg | tr-map mask t.contact --text")
	shows := func(text string) {
		testbed.Eventually(t, "true", func() string { return fmt.Sprint(strings.Contains(tail.Stdout(), text)) })
	}
	shows(`"consistent"`)
	source.SQL(`ALTER TABLE t RENAME TO people; INSERT INTO people VALUES (2, 'bo@example.test')`)
	shows(hmacOf(t, "bo@example.test"))
	wantNoTrace(t, tail.Stop(), "example.test")
}
