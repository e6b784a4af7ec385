package mask

import (
	"bytes"
	"unicode/utf8"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/transform/keyed"
	"github.com/trpipe/trpipe/internal/transform/scramble"
)

const redacted = "***"

// A redacted document is the BSON of {"masked": "***"}.
const redactedDocument = "\x15\x00\x00\x00" + "\x02masked\x00" + "\x04\x00\x00\x00" + redacted + documentSuffix

// styler masks values in every way but the hash of a whole column, which workers do faster.
type styler struct {
	hasher    *keyed.Cache
	scrambler *scramble.Scrambler
	// length is the digits of a hash inside a document.
	length       int
	text, masked []byte
	digits       [keyed.Digits]byte
}

// column masks all the rows of in. It returns the row of any error.
func (s *styler) column(out, in *format.Column, r *recipe) (int, error) {
	s.hasher.Retry()
	out.Reset(withElement(r.from, r.to).Kind)
	for row := range in.Len() {
		mark := in.Mark(row)
		if mark == format.Present && r.whole.name == null {
			mark = format.Null
		}
		if mark != format.Present {
			out.AppendMark(mark)
			continue
		}
		data, err := s.append(out.Data, r.from, in.Value(row), r)
		if err != nil {
			return row, err
		}
		if size := len(data) - len(out.Data); size > format.MaxValue {
			return row, format.ValueTooLarge(size)
		}
		out.Data = data
		out.End()
	}
	return 0, nil
}

func (s *styler) append(dst []byte, t format.Type, value []byte, r *recipe) (_ []byte, err error) {
	switch {
	case r.editor != nil:
		return r.editor.Append(dst, t, value)
	case t.Kind == format.Array:
		return format.MapArray(dst, *t.Elem, value, func(dst []byte, t format.Type, value []byte) ([]byte, error) { return s.append(dst, t, value, r) })
	case r.whole.name == shape:
		return s.scrambler.Append(dst, t.Kind, value)
	case r.whole.name == redact:
		return appendRedacted(dst, r.to), nil
	case t.Kind == format.Bytes:
		hidden := len(value) - shownOf(len(value), r.whole.shown)
		return append(appendStars(dst, hidden), value[hidden:]...), nil
	}
	if value, err = r.message(value, &s.text); err != nil {
		return nil, err
	}
	return appendLast(dst, value, r.whole.shown), nil
}

func appendRedacted(dst []byte, t format.Type) []byte {
	switch {
	case t.Kind == format.JSON:
		return append(dst, `"`+redacted+`"`...)
	case t.Kind == format.Document:
		return append(dst, redactedDocument...)
	case t.Size > 0:
		return appendStars(dst, min(t.Size, len(redacted)))
	}
	return append(dst, redacted...)
}

// shownOf shows nothing of a value that would otherwise show whole.
func shownOf(length, shown int) int {
	if length <= shown {
		return 0
	}
	return shown
}

func appendLast(dst, text []byte, shown int) []byte {
	// Spaces around a short value must not make it pass for a long one.
	shown = shownOf(utf8.RuneCount(bytes.TrimSpace(text)), shown)
	for range utf8.RuneCount(text) - shown {
		_, size := utf8.DecodeRune(text)
		dst, text = append(dst, '*'), text[size:]
	}
	return append(dst, text...)
}

func appendStars(dst []byte, n int) []byte {
	for range n {
		dst = append(dst, '*')
	}
	return dst
}
