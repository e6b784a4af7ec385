package format

import (
	"bytes"
	"io"
	"slices"
	"testing"
)

// useAll does to whatever was decoded what a later stage would. Errors are fine; panics are not.
func useAll(frames []Frame) {
	encoder := NewTextEncoder(io.Discard)
	for _, frame := range frames {
		if b, ok := frame.(*Batch); ok {
			frame = b.Select(func(row int) bool { return row < 100 })
		}
		_ = encoder.Encode(frame)
	}
}

// FuzzFrameBody gives each body a right checksum, which would otherwise stop nearly all of them.
func FuzzFrameBody(f *testing.F) {
	opening := encode(f, "binary", goldenFrames(f)[:2])
	for _, frame := range goldenFrames(f) {
		f.Add(encode(f, "binary", []Frame{frame})[len(magic)+prefixSize:])
		f.Add(encode(f, "zstd", []Frame{frame})[len(magic)+prefixSize:])
	}
	f.Fuzz(func(_ *testing.T, body []byte) {
		frames, _ := decode(slices.Concat(opening, framed(body)))
		useAll(frames)
	})
}

func FuzzStream(f *testing.F) {
	for form := range forms {
		f.Add(encode(f, form, goldenFrames(f)))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		frames, err := decode(stream)
		if useAll(frames); err == nil {
			_, err = decode(encode(t, "binary", frames))
			must(t, err)
		}
	})
}

// FuzzValue checks that what parses is spelt in a way that reads back the same, and that any bytes can be spelt.
func FuzzValue(f *testing.F) {
	var types []Type
	for i, column := range goldenColumns {
		types = append(types, mustType(f, column[0]), mustType(f, "array("+column[0]+")"))
		f.Add(uint8(2*i), []byte(column[1]))
		f.Add(uint8(2*i), []byte(column[2]))
		f.Add(uint8(2*i+1), []byte(`["`+column[1]+`",null]`))
		f.Add(uint8(2*i+1), newGenerator(uint64(i)).value(types[2*i+1]))
	}
	f.Fuzz(func(t *testing.T, which uint8, input []byte) {
		typ := types[int(which)%len(types)]
		if width := typ.Kind.Width(); width == 0 || width == len(input) {
			_, _ = AppendJSON(nil, typ, input, Plain)
		}
		_, _ = ParseJSON(nil, typ, input, Plain)
		value, err := ParseText(nil, typ, input)
		if err != nil {
			return
		}
		spelt, err := AppendJSON(nil, typ, value, Lossless)
		must(t, err)
		if back, err := ParseJSON(nil, typ, spelt, Lossless); err != nil || !bytes.Equal(back, value) {
			t.Fatalf("%s %q is %x, spelt %s, which reads as %x, %v", typ, input, value, spelt, back, err)
		}
	})
}

func FuzzTypeAndPosition(f *testing.F) {
	for _, column := range goldenColumns {
		f.Add(column[0])
	}
	f.Add(Position{1, 2, 3}.String())
	f.Fuzz(func(t *testing.T, spelling string) {
		if typ, err := ParseType(spelling); err == nil && !mustType(t, typ.String()).Equal(typ) {
			t.Fatalf("%q does not come back from %s", spelling, typ)
		}
		var p Position
		if p.UnmarshalText([]byte(spelling)) == nil && !bytes.EqualFold([]byte(p.String()), []byte(spelling)) {
			t.Fatalf("%q reads as %s", spelling, p)
		}
	})
}
