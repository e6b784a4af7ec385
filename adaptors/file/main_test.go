package file_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// newShell has a.jsonl, with two rows.
func newShell(t *testing.T) *testbed.Shell {
	t.Parallel()
	sh := testbed.NewShell(t, "LC_ALL=C")
	sh.Write("a.jsonl", twoRows+"\n")
	return sh
}

const twoRows = `{"id":1,"v":"x"}` + "\n" + `{"id":2,"v":null}`

func lines(each ...string) string { return strings.Join(each, "\n") }

// These build streams in the text form, line by line.
const (
	header     = `{"frame":"header","version":1,"source":{"system":"pg","schema":"public"}}`
	tailHeader = `{"frame":"header","version":1,"source":{"system":"pg","schema":"public"},"follows":true}`
	consistent = `{"frame":"consistent"}`
	complete   = `{"frame":"end","complete":true,"number":9}`
	stopped    = `{"frame":"end","complete":false}`
	columns    = `"columns":[{"name":"id","type":"int64"},{"name":"v","type":"text","nullable":true}],"key":["id"]`
)

// schema describes tables whose copy has an id, or with none, incremental tables.
func schema(copyID string, names ...string) string {
	if copyID != "" {
		copyID = fmt.Sprintf(`,"copy":{"id":%q}`, copyID)
	}
	var tables []string
	for _, name := range names {
		tables = append(tables, fmt.Sprintf(`{"name":%q,%s%s}`, name, columns, copyID))
	}
	return `{"frame":"schema","tables":[` + strings.Join(tables, ",") + "]}"
}

func copied(table string, id int) string {
	return fmt.Sprintf(`{"op":"insert","table":%q,"row":{"id":%d},"copy":true}`, table, id)
}

func inserted(id int) string { return fmt.Sprintf(`{"op":"insert","table":"t","row":{"id":%d}}`, id) }

func checkpoint(number int) string { return fmt.Sprintf(`{"frame":"checkpoint","number":%d}`, number) }
