package source

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/trpipe/trpipe/adaptors/pg/codec"
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/copier"
)

// newRowDecoder decodes rows of an int4, a text, a numeric, and an array that comes as text.
func newRowDecoder() *copyDecoder {
	s := &scan{stream: &format.Table{Name: "t"}}
	for _, oid := range []uint32{23, 25, 1700} {
		builtin, _ := codec.Builtin(oid)
		s.types = append(s.types, &valueType{codec: builtin, binary: true})
	}
	s.types = append(s.types, &valueType{codec: codec.ArrayOf(codec.Text, ',')})
	for i, t := range s.types {
		t.stream = t.codec.Stream(-1, 2)
		s.stream.Fields = append(s.stream.Fields, t.field(string(rune('a'+i)), 0, true))
	}
	return &copyDecoder{scan: s, rows: &copier.Rows{Batch: format.NewBatch(s.stream)}}
}

func copyRowOf(values ...[]byte) []byte {
	row := binary.BigEndian.AppendUint16(nil, uint16(len(values)))
	for _, value := range values {
		if value == nil {
			row = append(row, 0xff, 0xff, 0xff, 0xff)
		} else {
			row = append(binary.BigEndian.AppendUint32(row, uint32(len(value))), value...)
		}
	}
	return row
}

func TestCopyRowsDecodeWholeOrNotAtAll(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		number, text := random.Int32()-random.Int32(), bytes.Repeat([]byte("é"), random.IntN(20))
		row := copyRowOf(binary.BigEndian.AppendUint32(nil, uint32(number)), append([]byte{}, text...), nil, []byte("{a}"))
		d := newRowDecoder()
		rest, err := d.decodeRow(append(row, "next"...))
		if err != nil || string(rest) != "next" {
			t.Fatalf("%x: %v, with %q left", row, err, rest)
		}
		if c := d.rows.Columns; format.Int(c[0].Value(0)) != int64(number) || !bytes.Equal(c[1].Value(0), text) || c[1].Mark(0) != format.Present || c[2].Mark(0) != format.Null {
			t.Fatalf("%x became %v", row, c)
		}
		for size := range row {
			if _, err := newRowDecoder().decodeRow(row[:size]); !errors.Is(err, errBadCopy) {
				t.Fatalf("%x cut to %d bytes: %v", row, size, err)
			}
		}
	}
}

func FuzzCopyRow(f *testing.F) {
	f.Add(copyRowOf([]byte{0, 0, 0, 1}, []byte("x"), []byte{0, 1, 0, 0, 0, 0, 0, 2, 0, 7}, []byte(`[0:1]={"a",NULL}`)))
	f.Add(copyRowOf(nil, nil, nil, nil))
	f.Fuzz(func(t *testing.T, row []byte) {
		d := newRowDecoder()
		if _, err := d.decodeRow(row); err != nil {
			return
		}
		for i := range d.rows.Columns {
			if n := d.rows.Columns[i].Len(); n != 1 {
				t.Fatalf("column %d has %d values after one row", i, n)
			}
		}
	})
}
