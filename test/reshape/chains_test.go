package reshape

import (
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

const (
	people = `{"name":"t","key":["id"],"copy":{"id":"c"},"columns":[{"name":"id","type":"int32"},{"name":"s","type":"text"},{"name":"p","type":"json"}]}`
	bare   = `{"op":"insert","table":"t","row":{"id":1,"s":"secret","p":"{\"n\":1}"}}`
	full   = `{"op":"insert","table":"t","row":{"id":2,"s":"secret","p":"{\"n\":2,\"email\":\"private\"}"}}`
)

func TestARoutedColumnCannotBeConcealed(t *testing.T) {
	sh := given(t, false, people, full)
	for _, rest := range []string{"then mask s", "then mask", "then rename s=z then hide z", "then pick id", "| tr-map --text mask s"} {
		wantNoTrace(t, sh.Ends("cat in | tr-map --text route 't_{s}' "+rest, 2, "before route"), "secret")
	}
	wantNoTrace(t, sh.Ends("tr-map --text set z=s then route 't_{z}' then mask s < in", 2, "before route"), "secret")
	wantNoTrace(t, sh.Ends("tr-map --text mask s then route 't_{s}' < in", 0), "secret")
}

func TestRowsWaitForTheirPaths(t *testing.T) {
	sh := given(t, false, people, bare, schema(people), full)
	for _, operation := range []string{"mask", "hide"} {
		wantNoTrace(t, sh.Ends("tr-map --text "+operation+" p/emial < in", 2, `the nearest name is "email"`, "--optional"), "private", `"op"`)
		wantNoTrace(t, sh.Ends("tr-map --text "+operation+" 'p/**/email' < in", 0), "private")
		want(t, sh, operation+" p/email", ".row.id // empty", "1", "2")
		want(t, sh, operation+" p/fax --optional p/fax", ".row.id // empty", "1", "2")
		sh.Ends("tr-map --text "+operation+" p/email --optional p/fax < in", 2, "not one of the paths")
	}
}

func TestAResumedTailNeedsNoPathButStopsAtASlip(t *testing.T) {
	onBothTargets(t, `CREATE TABLE t (id int PRIMARY KEY, p jsonb); INSERT INTO t VALUES (1, '{"email":"a"}')`, func(p *pipeline) {
		const line = "tr-tail pg --state s --once | tr-map mask p/emial | tr-write "
		p.Ends(line+p.system, 2, `"email"`)
		p.tail("mask p/email")
		p.source.SQL(`INSERT INTO t VALUES (2, '{"n":1}')`)
		p.tail("mask p/email")
		p.source.SQL(`INSERT INTO t VALUES (3, '{"email":"b"}')`)
		p.Ends(line+"null", 2, `"email"`)
		p.want("SELECT id FROM t ORDER BY id", "1", "2")
	})
}

func TestConcealingFollowsCopies(t *testing.T) {
	sh := given(t, false, people, full)
	for operations, secret := range map[string]string{
		"set a=s b=a then rename s=z then mask z":             "secret",
		"set a=s b=a then hide a --keep b then mask s":        "secret",
		"set a=s | tr-map --text mask s":                      "secret",
		"flatten p/email=text then mask p/email":              "private",
		"flatten p/email=text then mask p":                    "private",
		"flatten p/email=text then mask p_email=redact":       "private",
		"set q=p then flatten p/email=text then mask p_email": "private",
		"flatten p/email=text then meta then mask 'p/e*'":     "private",
	} {
		wantNoTrace(t, sh.Ends("cat in | tr-map --text "+operations, 0), secret)
	}
	want(t, sh, "flatten p/n=int32 then mask p/email", ".row.p_n // empty", "2")
	want(t, sh, "set 'a=upper(s)' then hide s --keep a", ".row.a // empty", `"SECRET"`)
	want(t, sh, "set 'a=upper(s)' then mask s --keep a", ".row.a // empty", `"SECRET"`)
	for _, operations := range []string{"set a=s then hide s", "flatten p/email=text then hide p/email"} {
		wantNoTrace(t, sh.Ends("tr-map --text "+operations+" < in", 2, "--keep"), "secret", "private")
	}
}

func TestASecondCopyLeavesNothingStale(t *testing.T) {
	onBothTargets(t, `CREATE TABLE t (id int PRIMARY KEY, s text, p jsonb); INSERT INTO t VALUES (1, 'a', '{"x":1}'), (2, 'a', '{"y":1}')`, func(p *pipeline) {
		lines := []string{"tr-read pg | tr-map flatten p | tr-write " + p.system, "tr-read pg | tr-map route 't_{s}' | tr-write " + p.system}
		p.OK(strings.Join(lines, " && "))
		p.source.SQL(`UPDATE t SET s = 'b', p = '{}' WHERE id = 1`)
		for _, line := range lines {
			p.Ends(line, 2, "--mode replace")
			p.Ends(line+" --mode replace", 0)
		}
		p.want("SELECT id FROM t_a", "2")
		if p.system == "pg" { // it keeps a column that the stream has lost
			p.want("SELECT count(p_x) FROM t", "0")
		}
	})
}

func TestAKeyThatRepeatsStopsACopy(t *testing.T) {
	t.Parallel()
	source := testbed.NewPostgres(t)
	source.SQL(`CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT i, i % 99999 FROM generate_series(1, 100000) i`)
	sh := testbed.NewShell(t, "TR_SOURCE="+source.URL)
	sh.Ends("tr-read pg | tr-map key n | tr-write null", 1, "n=1", "--merge")
	wantNoTrace(t, sh.Ends("tr-read pg | tr-map key n then mask n | tr-write null", 1, "--merge"), "n=1")
	sh.Ends("tr-read pg | tr-map key n --merge | tr-write null", 0)
	sh.Ends("tr-read pg --where 'id > 1' | tr-map key n | tr-write null", 0)
}
