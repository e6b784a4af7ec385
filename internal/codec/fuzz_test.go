package codec

import (
	"bytes"
	"testing"

	"github.com/trpipe/trpipe/format"
)

// transcode reads JSONL as changes and writes it again.
func transcode(text []byte) (out []byte, err error) {
	var rows JSONRows
	block := Block{Input: "input", First: 1, Text: text}
	if err := block.Each(rows.Observe); err != nil {
		return nil, err
	}
	b := format.NewBatch(&format.Table{Name: "t", Fields: rows.Shape().Fields})
	encoder, err := JSONL.NewRowEncoder(b.Table, "")
	if err != nil {
		return nil, err
	}
	err = block.Each(func(line []byte) (err error) {
		if _, err = rows.Load(line); err == nil {
			err = rows.Append(b, false)
		}
		if err == nil {
			out, err = encoder.Append(out, b, b.Rows-1)
		}
		return err
	})
	return out, err
}

// FuzzJSONL checks that any input is refused, or else is written in a way that can be read again, row for row.
func FuzzJSONL(f *testing.F) {
	f.Add([]byte(`{"a":1,"b":"007","c":[1.50]}` + "\n" + `{"a":1e3,"b":null,"\u00e9":"\ud800"}`))
	f.Add([]byte(`{"_change":{"op":"update","old":{"a":1},"unchanged":["b"],"time":"2024-01-01T00:00:00Z","tx":1},"a":2}` + "\r\n" + `{"_change":{"op":"delete"},"a":2}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		once, err := transcode(text)
		if err != nil {
			return
		}
		twice, err := transcode(once)
		if err != nil || bytes.Count(twice, []byte("\n")) != bytes.Count(once, []byte("\n")) {
			t.Fatalf("%q is written as %q, and then as %q, %v", text, once, twice, err)
		}
	})
}
