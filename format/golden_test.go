package format

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the golden streams again")

// goldenColumns has a usual and an awkward value of every kind.
var goldenColumns = [][3]string{
	{"bool", "true", "false"},
	{"int8", "1", "-128"},
	{"int16", "2", "-32768"},
	{"int32", "3", "-2147483648"},
	{"int64", "4", "-9223372036854775808"},
	{"uint8", "5", "255"},
	{"uint16", "6", "65535"},
	{"uint32", "7", "4294967295"},
	{"uint64", "8", "18446744073709551615"},
	{"float32", "0.25", "-Infinity"},
	{"float64", "1e-300", "NaN"},
	{"decimal(12,2)", "1.50", "-0.01"},
	{"text(40)", "plain", "\"é\"\n😀"},
	{"bytes", "AP8=", ""},
	{"uuid", "00112233-4455-6677-8899-aabbccddeeff", "00000000-0000-0000-0000-000000000000"},
	{"date", "2024-02-29", "0044-03-15 BC"},
	{"time(9)", "12:00:00.000000001", "24:00:00"},
	{"timestamp(6)", "1969-12-31T23:59:59.5", "-infinity"},
	{"timestamptz(6)", "2024-02-29T12:30:00.000123Z", "12345-01-01T00:00:00Z"},
	{"interval", "P1Y2M-3DT4H5M6.5S", "PT-0.000001S"},
	{"json", `{"a": 1.50}`, "null"},
	{"array(int32)", "[[1,null],[3,4]]", `{"lower":[0],"values":[7,8]}`},
	{"document", `{"n":{"$numberInt":"1"},"s":"x"}`, "{}"},
}

func goldenFrames(t testing.TB) []Frame {
	kinds := &Table{Schema: "public", Name: "kinds", Rows: 4, Copy: &Copy{ID: "c1"}}
	for _, column := range goldenColumns {
		typ := mustType(t, column[0])
		kinds.Fields = append(kinds.Fields, Field{Name: typ.Kind.String(), Type: typ, Nullable: true})
	}
	copied := NewBatch(kinds)
	copied.Snapshot, copied.Part = Position{Epoch: 1, Commit: 0x10}, 2
	for i, column := range goldenColumns {
		for _, text := range column[1:] {
			value, err := ParseText(nil, kinds.Fields[i].Type, []byte(text))
			must(t, err)
			copied.Columns[i].Append(value)
		}
		copied.Columns[i].AppendMark(Null)
	}
	copied.Rows = 3
	copied.EndRow()

	notes := &Table{Name: "my.notes", Key: []string{"id"}, Sparse: true, Fields: []Field{
		{Name: "id", Type: Type{Kind: Int8}, ID: 1, Sequence: &Sequence{Identity: "always", Increment: 1, Last: new(int64(2))}},
		{Name: "body", Type: Type{Kind: Text}, ID: 2, Nullable: true, Native: "text"},
	}}
	changes := NewBatch(notes)
	change := func(op Op) {
		changes.EndChange(Change{Op: op, Position: Position{1, 0xAB, uint32(changes.Rows + 1)}, Time: 1709209800000001, Tx: 731})
	}
	changes.Columns[0].Append([]byte{1})
	changes.Columns[1].Append([]byte("hello"))
	change(Insert)
	changes.Columns[0].Append([]byte{2})
	changes.Columns[1].AppendMark(Unchanged)
	changes.OldColumns()[0].Append([]byte{1})
	change(Update)
	changes.OldColumns()[0].Append([]byte{2})
	change(Delete)
	change(Truncate)

	return []Frame{
		&Header{
			Version: 1, Source: Endpoint{System: "pg", Database: "shop", Schema: "public"}, Pipeline: "p1", Run: "r1", Follows: true,
			Stages: []Stage{{Name: "mask", Identity: "k1"}},
		},
		&Schema{Tables: []*Table{kinds, notes}},
		copied,
		&TableDone{Table: kinds.String()},
		&Consistent{},
		&Checkpoint{Number: 1},
		changes,
		&Checkpoint{Number: 2, Position: Position{1, 0xAB, 4}},
		&Heartbeat{Time: 1709209801000000},
		&End{Complete: true, Number: 3},
	}
}

func TestGoldenStreams(t *testing.T) {
	for form, path := range map[string]string{"binary": "testdata/golden.tr", "text": "testdata/golden.txt", "zstd": "testdata/golden-zstd.tr"} {
		stream := encode(t, form, goldenFrames(t))
		if *update {
			must(t, os.WriteFile(path, stream, 0o644))
		}
		golden, err := os.ReadFile(path)
		must(t, err)
		mustMean(t, golden, goldenFrames(t))
		// The compressor's bytes may change with its version.
		if form != "zstd" && !bytes.Equal(stream, golden) {
			t.Errorf("the encoder no longer writes %s; if that is meant, run go test ./format -update", path)
		}
	}
}

// The second decoder follows docs/format.md and shares no code with this package.
func TestASecondDecoderReadsTheGoldenStream(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("python3 is not installed")
	}
	out, err := exec.Command("python3", "testdata/decode.py", "testdata/golden.tr").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	golden, err := os.ReadFile("testdata/golden.txt")
	must(t, err)
	if !bytes.Equal(jq(t, ".", out), jq(t, ".", golden)) {
		t.Fatalf("got\n%s\nwant\n%s", out, golden)
	}
}

func TestControlFramesLeaveOutZeroPositions(t *testing.T) {
	for form := range forms {
		stream := string(encode(t, form, []Frame{&Header{Version: Version}, &Checkpoint{Number: 1}}))
		if strings.Contains(stream, "start") || strings.Contains(stream, "position") {
			t.Errorf("%s: %q", form, stream)
		}
	}
}
