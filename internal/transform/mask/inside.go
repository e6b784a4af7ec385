package mask

import (
	"bytes"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/docpath"
)

// newEditor masks the values at some paths of a document. Where several lead to one value, the last decides.
func (s *styler) newEditor(styles []pathStyle) *docpath.Editor {
	paths := make([]docpath.Path, len(styles))
	for i, p := range styles {
		if paths[i] = p.path; p.perScalar() {
			paths[i] = p.path.Scalars()
		}
	}
	return docpath.NewRewriter(paths, func(dst []byte, path int, v docpath.Value) ([]byte, bsoncore.Type, error) {
		return s.inside(dst, styles[path].style, v)
	})
}

func (s *styler) inside(dst []byte, how style, v docpath.Value) (_ []byte, _ bsoncore.Type, err error) {
	switch {
	case how.name == null || v.IsNull():
		return appendNull(dst, v)
	case how.name == shape && !v.IsString():
		return s.shapeInside(dst, v)
	case how.name == redact:
		s.masked = append(s.masked[:0], redacted...)
		return appendString(dst, v, s.masked)
	}
	text, err := s.spell(v)
	if err != nil {
		return nil, 0, err
	}
	switch how.name {
	case hash:
		s.hasher.Fill(s.digits[:s.length], text)
		return appendString(dst, v, s.digits[:s.length])
	case last:
		s.masked = appendLast(s.masked[:0], text, how.shown)
	default:
		if s.masked, err = s.scrambler.Append(s.masked[:0], format.Text, text); err != nil {
			return nil, 0, err
		}
	}
	return appendString(dst, v, s.masked)
}

// spell returns the text that a column of the value's kind would have hashed, so that the two join.
func (s *styler) spell(v docpath.Value) (_ []byte, err error) {
	switch {
	case v.IsString():
		return v.Text(&s.text), nil
	case v.IsContainer():
		return v.Raw, nil
	}
	kind := v.Kind()
	if s.masked, err = v.Append(s.masked[:0], kind); err != nil {
		return nil, err
	}
	s.text = append(s.text[:0], s.masked...)
	as := recipe{element: format.Type{Kind: kind}}
	if kind.Width() > 0 {
		return as.message(s.masked, &s.text)
	}
	return as.message(s.text, nil)
}

// shapeInside is for a scalar other than a string. One with no shape to keep becomes null.
func (s *styler) shapeInside(dst []byte, v docpath.Value) (_ []byte, _ bsoncore.Type, err error) {
	switch v.Type {
	case docpath.JSON:
		if v.Raw[0] == 't' || v.Raw[0] == 'f' {
			return appendNull(dst, v)
		}
		end := bytes.IndexAny(v.Raw, "eE")
		if end < 0 {
			end = len(v.Raw)
		}
		dst, err = s.scrambler.Append(dst, format.Decimal, v.Raw[:end])
		dst = append(dst, v.Raw[end:]...)
	case bsoncore.TypeInt32, bsoncore.TypeInt64:
		dst, err = s.scrambler.Append(dst, format.Int64, v.Raw)
	case bsoncore.TypeDouble:
		dst, err = s.scrambler.Append(dst, format.Float64, v.Raw)
	case bsoncore.TypeObjectID:
		dst, err = s.scrambler.Append(dst, format.Bytes, v.Raw)
	case bsoncore.TypeDateTime:
		dst, err = s.shapeDateTime(dst, v)
	case bsoncore.TypeBinary:
		const lengthAndSubtype = 5
		kind := v.Kind()
		if kind == format.JSON {
			return appendNull(dst, v)
		}
		dst, err = s.scrambler.Append(append(dst, v.Raw[:lengthAndSubtype]...), kind, v.Raw[lengthAndSubtype:])
	default:
		return appendNull(dst, v)
	}
	return dst, v.Type, err
}

func (s *styler) shapeDateTime(dst []byte, v docpath.Value) (_ []byte, err error) {
	if s.text, err = v.Append(s.text[:0], format.TimestampTZ); err != nil {
		return nil, err
	}
	if s.masked, err = s.scrambler.Append(s.masked[:0], format.TimestampTZ, s.text); err != nil {
		return nil, err
	}
	at := format.ReadMoment(s.masked)
	return format.AppendInt(dst, at.Seconds*1000+int64(at.Nanos/1e6), 8), nil
}

// appendNull and appendString use the encoding of the value that they replace.
func appendNull(dst []byte, replaced docpath.Value) ([]byte, bsoncore.Type, error) {
	if replaced.Type == docpath.JSON {
		return append(dst, "null"...), docpath.JSON, nil
	}
	return dst, bsoncore.TypeNull, nil
}

func appendString(dst []byte, replaced docpath.Value, text []byte) (_ []byte, _ bsoncore.Type, err error) {
	if replaced.Type == docpath.JSON {
		dst, err = format.AppendJSONString(dst, text)
		return dst, docpath.JSON, err
	}
	return append(append(bsoncore.AppendInt32(dst, int32(len(text)+1)), text...), 0), bsoncore.TypeString, nil
}
