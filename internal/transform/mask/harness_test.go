package mask_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const secret = "correct horse"

// hmacUnder asks openssl, as a user would.
func hmacUnder(t *testing.T, key, value string) string {
	t.Helper()
	cmd := exec.Command("openssl", "dgst", "-sha256", "-hmac", key, "-r")
	cmd.Stdin = strings.NewReader(value)
	out, err := cmd.Output()
	testbed.Must(t, err)
	return string(out[:64])
}

func hmacOf(t *testing.T, value string) string { return hmacUnder(t, secret, value) }

// given returns a shell whose file "in" is a stream with these lines between its header and its end.
func given(t *testing.T, lines ...string) *testbed.Shell {
	t.Parallel()
	sh := testbed.NewShell(t, "TR_MASK_KEY="+secret)
	sh.Write("in", stream(lines...))
	return sh
}

func stream(lines ...string) string {
	return `{"frame":"header","version":1,"source":{"system":"test"}}` + "\n" + strings.Join(lines, "\n") + "\n" + `{"frame":"end","complete":true}` + "\n"
}

func schema(tables ...string) string {
	return strings.ReplaceAll(`{"frame":"schema","tables":[`+strings.Join(tables, ",")+`]}`, "\n", "")
}

// table spells a table of the schema public. A column is "NAME TYPE", then any more JSON members; more is likewise.
func table(name, more string, columns ...string) string {
	spelt := make([]string, len(columns))
	for i, column := range columns {
		words := append(strings.SplitN(column, " ", 3), "")
		spelt[i] = object(fmt.Sprintf(`"name":%q,"type":%q,"id":%d`, words[0], words[1], i+1), words[2])
	}
	return object(fmt.Sprintf(`"schema":"public","name":%q,"columns":[%s]`, name, strings.Join(spelt, ",")), more)
}

func object(members, more string) string {
	return "{" + strings.TrimSuffix(members+","+more, ",") + "}"
}

func insert(table, row string) string {
	return fmt.Sprintf(`{"op":"insert","table":"public.%s","row":%s}`, table, row)
}

// output is a stream in the text form, taken apart.
type output struct {
	changes []string
	tables  map[string]*format.Table // the last shape of each
	stages  []format.Stage
}

func parse(t *testing.T, text string) output {
	t.Helper()
	out := output{tables: map[string]*format.Table{}}
	for line := range strings.Lines(text) {
		var frame struct {
			Op     string
			Tables []*format.Table
			Stages []format.Stage
		}
		testbed.Must(t, json.Unmarshal([]byte(line), &frame))
		if frame.Op != "" {
			out.changes = append(out.changes, strings.TrimSpace(line))
		}
		for _, table := range frame.Tables {
			out.tables[table.Name] = table
		}
		out.stages = append(out.stages, frame.Stages...)
	}
	return out
}

func mask(t *testing.T, sh *testbed.Shell, args string) output {
	t.Helper()
	return parse(t, sh.OK("tr-map --text mask "+args+" < in"))
}

func (o output) wantChanges(t *testing.T, want ...string) {
	t.Helper()
	testbed.Equal(t, strings.Join(o.changes, "\n"), strings.Join(want, "\n"))
}

// list joins what spell says of each column of a table, where it says anything.
func (o output) list(table string, spell func(format.Field) string) string {
	var words []string
	for _, f := range o.tables[table].Fields {
		if word := spell(f); word != "" {
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

func (o output) masked(table string) string {
	return o.list(table, func(f format.Field) string {
		if f.Masked == "" {
			return ""
		}
		return f.Name
	})
}

func (o output) definitions(table string) string {
	var names []string
	for _, d := range o.tables[table].Definitions {
		names = append(names, d.Name)
	}
	return strings.Join(names, " ")
}

func wantNoTrace(t *testing.T, r testbed.Result, traces ...string) {
	t.Helper()
	for _, trace := range traces {
		if strings.Contains(r.Stdout+r.Stderr, trace) {
			t.Errorf("%q shows in:\n%s%s", trace, r.Stdout, r.Stderr)
		}
	}
}
