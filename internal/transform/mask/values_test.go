package mask_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/testbed"
)

func TestEachTypeIsMaskedToFit(t *testing.T) {
	h := func(value string) string { return hmacOf(t, value) }
	quoted := func(value string) string { return strconv.Quote(h(value)) }
	raw, err := hex.DecodeString(h("abc"))
	testbed.Must(t, err)
	const uuid = "123e4567-e89b-12d3-a456-426614174000"
	long := strings.Repeat("é", 5000)
	for name, c := range map[string]struct{ column, value, want, wantType string }{
		"text":       {`text "native":"text"`, `"ana"`, quoted("ana"), "text/text"},
		"empty":      {`text`, `""`, quoted(""), "text/"},
		"long":       {`text`, `"` + long + `"`, quoted(long), "text/"},
		"spaces":     {`text`, `"a "`, quoted("a "), "text/"},
		"varchar":    {`text(9) "native":"character varying(9)"`, `"ana"`, `"` + h("ana")[:9] + `"`, "text(9)/character varying(9)"},
		"char":       {`text(5) "native":"character(5)"`, `"ana  "`, `"` + h("ana")[:5] + `"`, "text(5)/"},
		"domain":     {`text "native":"public.address"`, `"ana"`, quoted("ana"), "text/"},
		"json":       {`json "native":"jsonb"`, `"{\"a\": 1}"`, strconv.Quote(quoted(`{"a": 1}`)), "json/jsonb"},
		"bytes":      {`bytes "native":"bytea"`, `"YWJj"`, `"` + base64.StdEncoding.EncodeToString(raw) + `"`, "bytes/bytea"},
		"few bytes":  {`bytes(3)`, `"YWJj"`, `"` + base64.StdEncoding.EncodeToString(raw[:3]) + `"`, "bytes(3)/"},
		"integer":    {`int64 "native":"bigint"`, `-7`, quoted("-7"), "text/"},
		"decimal":    {`decimal(6,2)`, `"1.50"`, quoted("1.5"), "text/"},
		"round":      {`decimal(6,2)`, `"100.00"`, quoted("100"), "text/"},
		"minus zero": {`float64`, `-0`, quoted("0"), "text/"},
		"uuid":       {`uuid`, `"` + uuid + `"`, quoted(uuid), "text/"},
		"date":       {`date`, `"2024-02-29"`, quoted("2024-02-29"), "text/"},
		"bits":       {`text(3) "formal":true,"native":"bit(3)"`, `"101"`, quoted("101"), "text/"},
		"array": {`array(text) "native":"text[]"`, `{"lower":[0,1],"values":[["a",null],["b","a"]]}`,
			fmt.Sprintf(`{"lower":[0,1],"values":[[%s,null],[%s,%[1]s]]}`, quoted("a"), quoted("b")), "array(text)/text[]"},
		"no elements": {`array(text)`, `[]`, `[]`, "array(text)/"},
		"nested": {`array(array(int16)) "native":"x"`, `[[1,2],null,[]]`,
			fmt.Sprintf(`[[%s,%s],null,[]]`, quoted("1"), quoted("2")), "array(array(text))/"},
		"document": {`document`, `{"a":true}`, `{"masked":` + quoted("\x09\x00\x00\x00\x08a\x00\x01\x00") + `}`, "document/"},
	} {
		t.Run(name, func(t *testing.T) {
			sh := given(t, schema(table("t", "", "v "+c.column)), insert("t", `{"v":null}`), insert("t", `{"v":`+c.value+`}`))
			for _, processor := range []string{"", "cpu.all=off"} {
				sh.Set("GODEBUG=" + processor)
				out := parse(t, sh.Ends("tr-map mask v --text < in", 0).Stdout)
				out.wantChanges(t, insert("t", `{"v":null}`), insert("t", `{"v":`+c.want+`}`))
				testbed.Equal(t, out.list("t", func(f format.Field) string { return f.Type.String() + "/" + f.Native }), c.wantType)
			}
		})
	}
}

func TestOldRowsAndKeysAreMaskedAndMarksStay(t *testing.T) {
	changes := func(ana, bo string) []string {
		return []string{
			insert("t", `{"email":"`+ana+`","n":0,"body":"`+bo+`"}`),
			`{"op":"update","table":"public.t","row":{"email":"` + bo + `","n":1},"unchanged":["body"],"old":{"email":"` + ana + `","body":null}}`,
			`{"op":"delete","table":"public.t","old":{"email":"` + bo + `"}}`,
			`{"op":"truncate","table":"public.t"}`,
		}
	}
	const ana, bo = "ana@example.test", "bo@example.test"
	sh := given(t, append([]string{schema(table("t", `"key":["email"]`, "email text", "n int32", "body text"))}, changes(ana, bo)...)...)
	r := sh.Ends("tr-map mask -v --text < in", 0, "public.t: masking email, body")
	wantNoTrace(t, r, "example.test")
	parse(t, r.Stdout).wantChanges(t, changes(hmacOf(t, ana), hmacOf(t, bo))...)
}

func TestLengthMakesDifferentColumnsEqual(t *testing.T) {
	sh := given(t, schema(table("t", "", "a text", "b text(20)", "c int32")), insert("t", `{"a":"1","b":"1","c":1}`))
	mask(t, sh, "'*' --length 20").wantChanges(t, insert("t", fmt.Sprintf(`{"a":%q,"b":%[1]q,"c":%[1]q}`, hmacOf(t, "1")[:20])))
	sh.Ends("tr-map mask --length 65 < in", 2, "--length")
}

func TestMaskingTwiceIsNotMaskingOnce(t *testing.T) {
	sh := given(t, schema(table("t", "", "v text")), insert("t", `{"v":"a"}`))
	once, twice := mask(t, sh, "v"), mask(t, sh, "v then mask v")
	twice.wantChanges(t, insert("t", fmt.Sprintf(`{"v":%q}`, hmacOf(t, hmacOf(t, "a")))))
	shorter := mask(t, sh, "--length 30")
	sh.Set("TR_MASK_KEY=another")
	other := mask(t, sh, "v")
	ways := map[string]bool{}
	for _, out := range []output{once, twice, shorter, other} {
		ways[out.tables["t"].Fields[0].Masked] = true
	}
	if len(ways) != 4 || len(twice.stages) != 2 {
		t.Errorf("four ways of masking are told as %v, and a chain of two as %v", ways, twice.stages)
	}
	if once.stages[0] != shorter.stages[0] || once.stages[0] == other.stages[0] {
		t.Errorf("the identity must follow the secret alone: %v %v %v", once.stages, shorter.stages, other.stages)
	}
}

func TestALargeBatchIsMaskedInPiecesOnSeveralCores(t *testing.T) {
	const rows = 200_000
	sh := given(t)
	source := &format.Table{Name: "t", Fields: []format.Field{{Name: "v", Type: format.Type{Kind: format.Int32}, Nullable: true}}}
	// The values repeat at first, and then do not.
	value := func(row int) int { return max(row%5, row-rows/2) }
	batch := format.NewBatch(source)
	for row := range rows {
		if row%7 == 0 {
			batch.Columns[0].AppendMark(format.Null)
		} else {
			batch.Columns[0].Append(format.AppendInt(nil, int64(value(row)), 4))
		}
		batch.EndRow()
	}
	var stream strings.Builder
	encoder := format.NewEncoder(&stream, false)
	for _, frame := range []format.Frame{&format.Header{Version: 1}, &format.Schema{Tables: []*format.Table{source}}, batch, &format.End{Complete: true}} {
		testbed.Must(t, encoder.Encode(frame))
	}
	testbed.Must(t, encoder.Flush())
	sh.Write("in", stream.String())

	decoder, seen := format.NewDecoder(strings.NewReader(sh.Ends("GOMAXPROCS=5 tr-map mask v < in", 0).Stdout)), 0
	for seen < rows {
		frame, err := decoder.Decode()
		testbed.Must(t, err)
		piece, ok := frame.(*format.Batch)
		if !ok {
			continue
		}
		if piece.Size() > 5<<20 {
			t.Errorf("a batch grew to %d bytes", piece.Size())
		}
		for row := range piece.Rows {
			mac := hmac.New(sha256.New, []byte(secret))
			_, _ = io.WriteString(mac, strconv.Itoa(value(seen)))
			if c := &piece.Columns[0]; (c.Mark(row) == format.Null) != (seen%7 == 0) {
				t.Fatalf("row %d has the wrong mark", seen)
			} else if seen%7 != 0 {
				testbed.Equal(t, string(c.Value(row)), hex.EncodeToString(mac.Sum(nil)))
			}
			seen++
		}
	}
}
