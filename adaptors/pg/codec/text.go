package codec

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"

	"github.com/trpipe/trpipe/format"
)

// DecodeText appends the stream's value for one that the server spelt under package session's settings.
func (t *Type) DecodeText(dst []byte, s *format.Type, text []byte) ([]byte, error) {
	switch {
	case t.Kind == format.Text || t.Kind == format.JSON:
		return append(dst, text...), nil
	case t.Kind == format.Bytes:
		return hex.AppendDecode(dst, bytes.TrimPrefix(text, []byte(`\x`)))
	case t.Kind == format.Array:
		return t.decodeArrayText(dst, s, text)
	case t.OID == moneyOID:
		var space [24]byte
		digits := space[:0]
		for _, c := range text {
			if c != '$' && c != ',' && c != '.' {
				digits = append(digits, c)
			}
		}
		units, err := strconv.ParseInt(string(digits), 10, 64)
		return appendScaled(dst, units, s.Scale), err
	}
	return format.ParseText(dst, *s, text)
}

// cutBounds takes any [0:1][1:2]= from the front of an array's text.
func cutBounds(text []byte) (lower []int32, rest []byte, err error) {
	for len(text) > 0 && text[0] == '[' {
		bounds, after, _ := bytes.Cut(text[1:], []byte("]"))
		first, _, _ := bytes.Cut(bounds, []byte(":"))
		n, err := strconv.ParseInt(string(first), 10, 32)
		if err != nil {
			return nil, nil, errMalformed
		}
		lower, text = append(lower, int32(n)), bytes.TrimPrefix(after, []byte("="))
	}
	return lower, text, nil
}

func (t *Type) decodeArrayText(dst []byte, s *format.Type, text []byte) ([]byte, error) {
	lower, text, err := cutBounds(text)
	if err != nil || len(text) == 0 {
		return nil, errMalformed
	}
	var b format.ArrayBuilder
	var element []byte
	for len(text) > 0 && err == nil {
		switch text[0] {
		case '{':
			text, err = text[1:], b.Open()
		case '}':
			text, err = text[1:], b.Close()
		case t.delimiter:
			text = text[1:]
		default:
			quoted := text[0] == '"'
			if element, text, err = t.cutElement(element[:0], text); err != nil {
				return nil, err
			}
			if !quoted && string(element) == "NULL" {
				b.Elements = format.AppendNullElement(b.Elements)
			} else {
				b.Elements, err = format.AppendElement(b.Elements, func(dst []byte) ([]byte, error) { return t.Elem.DecodeText(dst, s.Elem, element) })
			}
			err = errors.Join(err, b.Element())
		}
	}
	if err != nil {
		return nil, err
	}
	return b.Finish(dst, lower)
}

func (t *Type) cutElement(dst, text []byte) (element, rest []byte, err error) {
	if text[0] != '"' {
		for i, c := range text {
			if c == t.delimiter || c == '}' {
				return append(dst, text[:i]...), text[i:], nil
			}
		}
		return nil, nil, errMalformed
	}
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			return dst, text[i+1:], nil
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		dst = append(dst, text[i])
	}
	return nil, nil, errMalformed
}

// AppendText spells a stream's value as PostgreSQL reads it, for a column of the nearest type.
func AppendText(dst []byte, s format.Type, value []byte) ([]byte, error) {
	return (*Type)(nil).AppendText(dst, s, value)
}

// AppendText is the function of that name for a column of type t, which matters for money and for an array's delimiter.
func (t *Type) AppendText(dst []byte, s format.Type, value []byte) ([]byte, error) {
	switch {
	case s.Kind == format.Bytes:
		return hex.AppendEncode(append(dst, `\x`...), value), nil
	case s.Kind == format.Array && s.Elem.Kind != format.Array:
		return t.appendArrayText(dst, s, value)
	case s.Kind == format.Array:
		return format.AppendJSON(dst, s, value, format.Plain)
	case s.Kind == format.Text && bytes.IndexByte(value, 0) >= 0:
		return nil, errNUL
	case s.Kind == format.Time && format.Int(value)%1000 != 0,
		(s.Kind == format.Timestamp || s.Kind == format.TimestampTZ) && format.ReadMoment(value).Nanos%1000 != 0:
		return nil, errTooFine
	case s.Kind == format.Decimal && t != nil && t.OID == moneyOID:
		units, err := moneyUnits(value, s.Scale)
		return appendScaled(dst, units, 2), err
	}
	return format.AppendText(dst, s, value)
}

func (t *Type) appendArrayText(dst []byte, s format.Type, value []byte) ([]byte, error) {
	a, err := format.OpenArray(value, s.Elem.Kind)
	if err != nil {
		return nil, err
	}
	elem, delimiter := (*Type)(nil), byte(',')
	if t != nil && t.Elem != nil {
		elem, delimiter = t.Elem, t.delimiter
	}
	if !a.OneBased() {
		for i := range a.Rank() {
			d := a.Dimension(i)
			dst = fmt.Appendf(dst, "[%d:%d]", d.Lower, d.Lower+d.Length-1)
		}
		dst = append(dst, '=')
	}
	var text []byte
	return a.AppendNested(dst, '{', delimiter, '}', func(dst, element []byte, present bool) (_ []byte, err error) {
		if !present {
			return append(dst, "NULL"...), nil
		}
		if text, err = elem.AppendText(text[:0], *s.Elem, element); err != nil {
			return nil, err
		}
		dst = append(dst, '"')
		for _, c := range text {
			if c == '"' || c == '\\' {
				dst = append(dst, '\\')
			}
			dst = append(dst, c)
		}
		return append(dst, '"'), nil
	})
}
