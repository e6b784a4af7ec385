package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"
)

var forms = map[string]func(io.Writer) Encoder{
	"binary": func(w io.Writer) Encoder { return NewEncoder(w, false) },
	"zstd":   func(w io.Writer) Encoder { return NewEncoder(w, true) },
	"text":   NewTextEncoder,
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustFail(t testing.TB, err error, mention string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), mention) {
		t.Fatalf("got error %v, want one that mentions %q", err, mention)
	}
}

func mustType(t testing.TB, spelling string) Type {
	t.Helper()
	typ, err := ParseType(spelling)
	must(t, err)
	return typ
}

func encode(t testing.TB, form string, frames []Frame) []byte {
	t.Helper()
	var out bytes.Buffer
	encoder := forms[form](&out)
	for _, frame := range frames {
		must(t, encoder.Encode(frame))
	}
	must(t, encoder.Flush())
	return out.Bytes()
}

func decode(stream []byte) ([]Frame, error) { return decodeFrom(bytes.NewReader(stream)) }

func decodeFrom(in io.Reader) (frames []Frame, err error) {
	for decoder := NewDecoder(in); ; {
		frame, err := decoder.Decode()
		if errors.Is(err, io.EOF) {
			return frames, nil
		}
		if err != nil {
			return frames, err
		}
		frames = append(frames, frame)
	}
}

// meaning lists what frames say, from their raw bytes and whatever way their rows are batched.
func meaning(t testing.TB, frames []Frame) (lines []string) {
	for _, frame := range frames {
		b, isBatch := frame.(*Batch)
		if !isBatch {
			fields, err := msgpack.Marshal(frame)
			must(t, err)
			lines = append(lines, fmt.Sprintf("%T %q", frame, fields))
			continue
		}
		for row := range b.Rows {
			line := fmt.Sprintf("%s copy=%t part=%d %+v", b.Table, b.IsCopy(), b.Part, b.Change(row))
			for side, columns := range [][]Column{b.Columns, b.Old} {
				for i := range columns {
					if c := &columns[i]; c.Mark(row) != Absent {
						line += fmt.Sprintf("\n  side %d, %s: mark %d %x", side, b.Table.Fields[i].Type, c.Mark(row), c.Value(row))
					}
				}
			}
			lines = append(lines, line)
		}
	}
	return lines
}

func mustMean(t testing.TB, stream []byte, frames []Frame) {
	t.Helper()
	decoded, err := decode(stream)
	must(t, err)
	got, want := meaning(t, decoded), meaning(t, frames)
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("item %d is\n%s\nwant\n%s", i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d items, want %d", len(got), len(want))
	}
}
