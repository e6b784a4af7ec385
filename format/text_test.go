package format

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

func TestBadEditsOfTheTextFormAreNamed(t *testing.T) {
	text := encode(t, "text", goldenFrames(t))
	for edit, mention := range map[string]string{
		`.op = 1`:                   "line 10: op 1 is not insert",
		`.op = ["insert"]`:          "is not insert",
		`.op = "upsert"`:            "is not insert",
		`.op = null`:                `neither "op" nor "frame"`,
		`del(.table)`:               `needs a "table"`,
		`.table = "other"`:          `no schema frame describes table "other"`,
		`del(.row)`:                 `needs a "row"`,
		`.row = 5`:                  "not a JSON object",
		`.row.id = null`:            "key is null or missing",
		`del(.row.id)`:              "key is null or missing",
		`.row.id = 128`:             "out of range for int8",
		`.row.id = 1.5`:             "not a valid int8",
		`.row.extra = 1`:            `no column "extra"`,
		`.row.body = {}`:            `body, row id=1: an object or a list is not a valid text`,
		`.unchanged = ["body"]`:     "comes twice",
		`.position = "7"`:           "not a position",
		`.time = "infinity"`:        "out of range",
		`.tx = -1`:                  "not a whole number",
		`{frame: "surprise"}`:       "unknown kind of frame",
		`{frame: "header"}`:         "a second header",
		`.copy = true | .part = []`: "not a whole number",
	} {
		t.Run(edit, func(t *testing.T) {
			_, err := decode(jq(t, `if .row.body == "hello" then `+edit+` else . end`, text))
			mustFail(t, err, mention)
		})
	}
	_, err := decode(jq(t, "select(.op)", text))
	mustFail(t, err, `keep the lines without "op"`)
}

func TestEditedCopyRows(t *testing.T) {
	text := encode(t, "text", goldenFrames(t))
	edited := func(edit string) *Batch {
		frames, err := decode(jq(t, `if .row.int8 == 1 then `+edit+` else . end`, text))
		must(t, err)
		return frames[2].(*Batch)
	}
	b := edited(`.row.text = 12 | .row.decimal = 2.5 | .row.json = {b: 1} | del(.row.bool) | .note = "ignored"`)
	value := func(name string) string { return string(b.Columns[b.Table.Index(name)].Value(0)) }
	if got := []string{value("text"), value("decimal"), value("json")}; !b.IsCopy() || b.Columns[0].Mark(0) != Absent || !slices.Equal(got, []string{"12", "2.5", `{"b":1}`}) {
		t.Errorf("got %q, mark %d", got, b.Columns[0].Mark(0))
	}
	if b := edited(`.op = "update"`); b.Rows != 1 || b.Change(0).Op != Update {
		t.Errorf("a copied row made an update is %+v", b.Change(0))
	}
}

func TestTheTextFormAsEditorsSaveIt(t *testing.T) {
	text := bytes.ReplaceAll(encode(t, "text", goldenFrames(t)), []byte("\n"), []byte("\r\n\r\n"))
	mustMean(t, append([]byte(byteOrderMark), bytes.TrimSpace(text)...), goldenFrames(t))
}

func TestSpellings(t *testing.T) {
	for _, c := range [][3]string{
		{"decimal", "+007.50", "7.50"},
		{"decimal", "1.5e-3", "0.0015"},
		{"decimal", "15E2", "1500"},
		{"decimal", "1.", ""},
		{"float32", "1e39", ""},
		{"uint8", "-1", ""},
		{"date", "2023-02-29", ""},
		{"date", "0001-12-31 BC", "0001-12-31 BC"},
		{"time", "24:00:01", ""},
		{"timestamptz", "2024-01-01 00:30+01:00", "2023-12-31T23:30:00Z"},
		{"timestamptz", "2024-01-01T00:00:00", ""},
		{"timestamp", "2024-01-01T00:00:00.1234567891", ""},
		{"interval", "P14M", "P1Y2M"},
		{"interval", "P2147483648D", ""},
		{"text", "\xff", ""},
		{"json", "{", ""},
		{"array(text)", `["NULL",null,"","a,b"]`, `["NULL",null,"","a,b"]`},
		{"array(int8)", "[[1],[2,3]]", ""},
		{"array(int8)", "[1]]", ""},
	} {
		typ := mustType(t, c[0])
		value, err := ParseText(nil, typ, []byte(c[1]))
		var got []byte
		if err == nil {
			got, err = AppendText(nil, typ, value)
		}
		if string(got) != c[2] || (err != nil) != (c[2] == "") {
			t.Errorf("%s: got %q, %v", strings.Join(c[:2], " "), got, err)
		}
	}
}
