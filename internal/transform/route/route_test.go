package route_test

import (
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func given(t *testing.T, table string, lines ...string) *testbed.Shell {
	t.Parallel()
	sh := testbed.NewShell(t)
	sh.Write("in", `{"frame":"header","version":1,"source":{"system":"test"}}
{"frame":"schema","tables":[{"name":"t",`+table+`,"columns":[{"name":"id","type":"int32"},{"name":"s","type":"text","nullable":true},{"name":"v","type":"text"}]},`+
		`{"name":"t_taken","columns":[{"name":"id","type":"int32"}]}]}
`+strings.Join(lines, "\n")+"\n"+`{"frame":"end","complete":true}`+"\n")
	return sh
}

func TestAMoveIsADeleteAndAWholeInsert(t *testing.T) {
	sh := given(t, `"key":["id"],"full_old":true`,
		`{"op":"update","table":"t","row":{"id":2,"s":null},"unchanged":["v"],"old":{"id":1,"s":"a.\"b","v":"long"}}`)
	testbed.Equal(t, sh.OK(`tr-map route '{}_{s}' --text < in | jq -c 'select(.op)'`),
		`{"op":"insert","table":"t_null","row":{"id":2,"s":null,"v":"long"}}`+"\n"+`{"op":"delete","table":"\"t_a.\"\"b\"","old":{"id":1,"s":"a.\"b","v":"long"}}`)
}

func TestRefusals(t *testing.T) {
	sh := given(t, `"key":["id"]`, `{"op":"insert","table":"t","row":{"id":1,"s":"a"}}`, `{"op":"insert","table":"t","row":{"id":2,"s":"taken"}}`,
		`{"op":"delete","table":"t","old":{"id":9}}`)
	for args, want := range map[string]string{
		"t": "exactly one", "'{s}{v}'": "exactly one", "'{z}'": `no table has a column "z"`, "'{s}' -t 't*'": "t_taken has no column",
		"'t_{s}'": "would go to one table", "'x{id}' --values 1": "would go to one table", "'{s}' --others x": "lists nothing",
	} {
		sh.Ends("tr-map route "+args+" < in | tr-write null", 2, want)
	}
	sh.Ends("tr-map route '{s}' --max-tables 1 < in | tr-write null", 1, "row id=2", "more than 1 tables")
	sh.Ends("tr-map route '{s}' --values a < in | tr-write null", 1, "row id=2", `--values lacks "taken"`)
	sh.Ends("tr-map route '{s}' < in | tr-write null", 1, "row id=9", "list their values")
	testbed.Equal(t, sh.Ends(`tr-map route '{s}' --values a --rejects bad --text < in | jq -r 'select(.op) | .op + .table'`, 0).Stdout, "inserta\ndeletea\n")
}

type target struct {
	system, url string
	await       func(query, want string)
}

// eachTarget runs a test with a source table o, whose identity is given.
func eachTarget(t *testing.T, test func(sh *testbed.Shell, source *testbed.Postgres, to target)) {
	t.Parallel()
	for _, system := range []string{"pg", "ch"} {
		for _, identity := range []string{"DEFAULT", "FULL"} {
			t.Run(system+" "+identity, func(t *testing.T) {
				t.Parallel()
				var to target
				source := testbed.NewPostgres(t)
				if system == "pg" {
					db := testbed.NewPostgres(t)
					to = target{system, db.URL, db.Await}
				} else {
					db := testbed.NewClickHouse(t)
					to = target{system, db.URL, db.Await}
				}
				source.SQL(`CREATE TABLE o (id serial PRIMARY KEY, s text, body text); ALTER TABLE o ALTER body SET STORAGE EXTERNAL; CREATE INDEX ON o (s);
					ALTER TABLE o REPLICA IDENTITY ` + identity + `; CREATE TABLE lines (id int PRIMARY KEY, o int REFERENCES o);
					INSERT INTO o VALUES (1, 'a', repeat('q', 9000)), (2, 'a', 'x'), (3, 'b', 'y'), (4, 'b', 'z')`)
				test(testbed.NewShell(t, "TR_SOURCE="+source.URL, "TR_TARGET="+to.url), source, to)
			})
		}
	}
}

// holds waits until the tables o_VALUE have these rows, each spelt TABLE:ID:LENGTH.
func (to target) holds(values, want string) {
	var parts []string
	for value := range strings.FieldsSeq(values) {
		to.await("SELECT count(*) FROM information_schema.tables WHERE table_catalog = current_database() AND table_name = 'o_"+value+"'", "1")
		parts = append(parts, "SELECT concat('"+value+":', id, ':', length(body)) AS x FROM o_"+value)
	}
	to.await("SELECT x FROM ("+strings.Join(parts, " UNION ALL ")+") u ORDER BY x", strings.ReplaceAll(want, " ", "\n"))
}

const changes = `UPDATE o SET s = 'c' WHERE id = 1; UPDATE o SET id = 5, s = 'b' WHERE id = 2; DELETE FROM o WHERE id = 3; UPDATE o SET body = 'zz' WHERE id = 4`

func TestCopies(t *testing.T) {
	eachTarget(t, func(sh *testbed.Shell, source *testbed.Postgres, to target) {
		sh.OK("tr-read pg | tr-map route 'o_{s}' | tr-write " + to.system)
		to.holds("a b", "a:1:9000 a:2:1 b:3:1 b:4:1")
		source.SQL(changes)
		sh.OK("tr-read pg | tr-map route 'o_{s}' --values a,b,c | tr-write " + to.system + " --mode replace")
		to.holds("a b c", "b:4:2 b:5:1 c:1:9000")
	})
}

func TestATailWithoutASidecarMakesTablesAsValuesCome(t *testing.T) {
	eachTarget(t, func(sh *testbed.Shell, source *testbed.Postgres, to target) {
		source.SQL(`INSERT INTO o VALUES (9, 'c', 'stale')`)
		sh.OK("tr-read pg -t o | tr-map route 'o_{s}' | tr-write " + to.system)
		source.SQL(`DELETE FROM o WHERE id = 9; DELETE FROM o WHERE id = 1; INSERT INTO o VALUES (1, 'a', repeat('q', 8000))`)
		tail := sh.Start("tr-tail pg -t o --whole-rows | tr-map route 'o_{s}' | tr-write " + to.system + " --mode replace")
		to.holds("a b", "a:1:8000 a:2:1 b:3:1 b:4:1")
		source.SQL(changes)
		to.holds("a b c", "b:4:2 b:5:1 c:1:8000")
		source.SQL(`ALTER TABLE o RENAME s TO state; INSERT INTO o VALUES (6, 'd', '')`)
		to.holds("c d", "c:1:8000 d:6:0")
		tail.Stop()
	})
}

func TestRestartsTruncateAndResync(t *testing.T) {
	eachTarget(t, func(sh *testbed.Shell, source *testbed.Postgres, to target) {
		line := func(args string) string {
			return "tr-tail pg --state s --once --whole-rows | tr-map route 'o_{s}' " + args + " | tr-write " + to.system
		}
		sh.Ends(line(""), 2, "--values")
		listed := line("--values a,b,c --others rest")
		sh.OK(listed)
		source.SQL(changes + `; INSERT INTO o VALUES (6, 'd', '')`)
		sh.OK(listed)
		to.holds("a b c rest", "b:4:2 b:5:1 c:1:9000 rest:6:0")

		longer := line("--values a,b,c,d --others rest")
		sh.Ends(longer, 1, "resync")
		sh.Ends("tr-state resync s", 0)
		sh.OK(longer)
		to.holds("a b c d rest", "b:4:2 b:5:1 c:1:9000 d:6:0")
		source.SQL(`TRUNCATE o, lines; INSERT INTO o VALUES (7, 'a', '')`)
		sh.OK(longer)
		to.holds("a b c d rest", "a:7:0")
	})
}

func TestUpdatesThatLackValuesAreRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	source := testbed.NewPostgres(t)
	source.SQL(`CREATE TABLE o (id int PRIMARY KEY, s text); ALTER TABLE o ALTER s SET STORAGE EXTERNAL; INSERT INTO o VALUES (1, repeat('q', 9000))`)
	testbed.NewShell(t, "TR_SOURCE="+source.URL).Ends("tr-tail pg --once | tr-map route 'o_{s}' | tr-write null", 2, "--whole-rows")
}
