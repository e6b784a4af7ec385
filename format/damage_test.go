package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestAStreamCutAtAnyByteIsAnError(t *testing.T) {
	for form := range forms {
		stream := encode(t, form, goldenFrames(t))
		if form == "text" {
			stream = bytes.TrimSuffix(stream, []byte("\n"))
		}
		for length := range stream {
			if _, err := decode(stream[:length]); !errors.Is(err, ErrCut) {
				t.Fatalf("%s cut at %d: %v", form, length, err)
			}
		}
	}
}

func TestAnyFlippedBitIsAnError(t *testing.T) {
	for _, form := range []string{"binary", "zstd"} {
		stream := encode(t, form, goldenFrames(t))
		for bit := range 8 * len(stream) {
			stream[bit/8] ^= 1 << (bit % 8)
			if _, err := decode(stream); err == nil {
				t.Fatalf("%s: bit %d went unnoticed", form, bit)
			}
			stream[bit/8] ^= 1 << (bit % 8)
		}
	}
}

func TestASecondStreamIsAnError(t *testing.T) {
	for form := range forms {
		if _, err := decode(bytes.Repeat(encode(t, form, goldenFrames(t)), 2)); !errors.Is(err, ErrTrailing) {
			t.Errorf("%s: %v", form, err)
		}
	}
}

// framed gives a body its length and a right checksum.
func framed(body []byte) []byte {
	le := binary.LittleEndian
	return append(le.AppendUint32(le.AppendUint32(nil, uint32(len(body))), crc32.Checksum(body, castagnoli)), body...)
}

type endlessZeroes struct{}

func (endlessZeroes) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func TestLimitsAreRefusedInLittleMemory(t *testing.T) {
	header := &Header{Version: Version}
	opened := encode(t, "binary", []Frame{header})
	afterHeader := func(body string) io.Reader { return bytes.NewReader(slices.Concat(opened, framed([]byte(body)))) }
	stream := func(frames ...Frame) io.Reader { return bytes.NewReader(encode(t, "binary", frames)) }
	empty, wide := &Table{Name: "t"}, &Table{Name: "t", Fields: slices.Repeat([]Field{{Type: Type{Kind: Bool}}}, MaxColumns+1)}
	withType := func(spelling string) io.Reader {
		return strings.NewReader(`{"frame":"header","version":1}` + "\n" + `{"frame":"schema","tables":[{"name":"t","columns":[{"name":"c","type":"` + spelling + "\"}]}]}\n")
	}
	for name, c := range map[string]struct {
		in      io.Reader
		mention string
	}{
		"frame":            {io.MultiReader(strings.NewReader(magic+"\x01\x00\x00\x20"), endlessZeroes{}), "limit of 512 MiB"},
		"frame never sent": {strings.NewReader(magic + "\x00\x00\x00\x20crc!"), "without an end frame"},
		"compressed frame": {afterHeader("\x92\xa4zstd\xc4\x10\x28\xb5\x2f\xfd\xe0\x00\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00"), "limit of 512 MiB"},
		"list never sent":  {afterHeader("\x92\xa6schema\x81\xa6tables\xdd\x7f\xff\xff\xff"), "malformed"},
		"msgpack nesting":  {afterHeader("\x92\xa3end\x81\xa1x" + strings.Repeat("\x91", 1<<20)), "limit of 16"},
		"rows":             {stream(header, &Schema{Tables: []*Table{empty}}, &Batch{Table: empty, Rows: MaxRows + 1}), "limit of 1048576"},
		"columns":          {stream(header, &Schema{Tables: []*Table{wide}}), "limit of 10000"},
		"type nesting":     {withType(strings.Repeat("ARRAY(", 1e5) + "bool" + strings.Repeat(")", 1e5)), "limit of 16"},
		"JSON nesting":     {strings.NewReader(`{"row":` + strings.Repeat("[", 1<<20) + "\n"), "depth"},
		"endless junk":     {endlessZeroes{}, "not a JSON object"},
		"version":          {stream(&Header{Version: Version + 1}), "reads up to 1"},
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := decodeFrom(c.in)
			runtime.ReadMemStats(&after)
			mustFail(t, err, c.mention)
			if spent := after.TotalAlloc - before.TotalAlloc; spent > 32<<20 {
				t.Errorf("it took %d MiB", spent>>20)
			}
		})
	}
}

func TestAValuePastTheLimitIsNamedWhenWritten(t *testing.T) {
	b := NewBatch(&Table{Name: "t", Fields: []Field{{Name: "c", Type: Type{Kind: Bytes}}}})
	b.Columns[0].Data = make([]byte, MaxValue+1) // never touched, so never resident
	b.Columns[0].End()
	b.EndRow()
	for _, newEncoder := range forms {
		mustFail(t, newEncoder(io.Discard).Encode(b), "t.c: a value of 268435457 bytes is past the limit of 256 MiB")
	}
}

func TestAnArrayPastTheLimitIsRefused(t *testing.T) {
	_, err := ParseText(nil, mustType(t, "array(int8)"), []byte(strings.Repeat("[", 17)+"1"+strings.Repeat("]", 17)))
	mustFail(t, err, "limit of 16 dimensions")
}
