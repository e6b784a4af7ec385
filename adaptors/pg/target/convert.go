package target

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/trpipe/trpipe/adaptors/pg/codec"
	"github.com/trpipe/trpipe/format"
)

// conversion appends the equal of a value in another type, or fails.
type conversion func(dst, value []byte) ([]byte, error)

// converter returns the way from one type to another, which is nil between types of one kind. It reports false if there is none.
func converter(from, to format.Type) (conversion, bool) {
	switch f, t := from.Kind, to.Kind; {
	case f == format.Array && t == format.Array:
		element, possible := converter(*from.Elem, *to.Elem)
		if element == nil {
			return nil, possible
		}
		return convertElements(from.Elem.Kind, element), true
	case f == t:
		return nil, true
	case t == format.Text:
		return func(dst, value []byte) ([]byte, error) { return codec.AppendText(dst, from, value) }, true
	case t == format.JSON && f == format.Text:
		return func(dst, value []byte) ([]byte, error) { return append(dst, value...), nil }, true
	case t == format.JSON && f == format.Document:
		return func(dst, value []byte) ([]byte, error) { return format.AppendText(dst, from, value) }, true
	case t == format.JSON:
		return func(dst, value []byte) ([]byte, error) { return format.AppendJSON(dst, from, value, format.Plain) }, true
	case t == format.Bytes && f == format.Text:
		return func(dst, value []byte) ([]byte, error) { return append(dst, value...), nil }, true
	case isInteger(t) && f == format.Bool:
		return func(dst, value []byte) ([]byte, error) { return format.AppendInt(dst, int64(value[0]), t.Width()), nil }, true
	case t.Signed() && isInteger(f) && t.Width() > f.Width():
		read := format.Int
		if f.Unsigned() {
			read = func(value []byte) int64 { return int64(format.Uint(value)) }
		}
		return func(dst, value []byte) ([]byte, error) { return format.AppendInt(dst, read(value), t.Width()), nil }, true
	case isFloat(t) && isFloat(f):
		return convertFloat(from, t), true
	case t == format.Timestamp && f == format.Date:
		return midnight, true
	case isNumber(t) && (isNumber(f) || f == format.Text):
		return convertNumber(from, to), true
	case f == format.Text, isInteger(f) && t == format.Bool:
		return respell(from, to), true
	}
	return nil, false
}

func convertElements(from format.Kind, convert conversion) conversion {
	return func(dst, value []byte) ([]byte, error) {
		a, err := format.OpenArray(value, from)
		if err != nil {
			return nil, err
		}
		dst = append(dst, a.Header()...)
		for element, present := range a.Elements() {
			if !present {
				dst = format.AppendNullElement(dst)
			} else if dst, err = format.AppendElement(dst, func(dst []byte) ([]byte, error) { return convert(dst, element) }); err != nil {
				return nil, err
			}
		}
		return dst, nil
	}
}

func convertFloat(from format.Type, to format.Kind) conversion {
	return func(dst, value []byte) ([]byte, error) {
		f := format.Float(value)
		if to == format.Float64 {
			return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f)), nil
		}
		if float64(float32(f)) != f && !math.IsNaN(f) {
			return nil, wouldChange(from, value)
		}
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(f))), nil
	}
}

func midnight(dst, value []byte) ([]byte, error) {
	switch days := format.Int(value); days {
	case math.MaxInt32:
		return format.Moment{Seconds: math.MaxInt64}.Append(dst), nil
	case math.MinInt32:
		return format.Moment{Seconds: math.MinInt64}.Append(dst), nil
	default:
		return format.Moment{Seconds: days * 86400}.Append(dst), nil
	}
}

// respell converts by way of the value's text.
func respell(from, to format.Type) conversion {
	var text []byte
	return func(dst, value []byte) (_ []byte, err error) {
		if text, err = format.AppendText(text[:0], from, value); err != nil {
			return nil, err
		}
		return format.ParseText(dst, to, text)
	}
}

// convertNumber goes by way of a decimal. A float takes only what it spells back the same.
func convertNumber(from, to format.Type) conversion {
	decimal := format.Type{Kind: format.Decimal}
	toDecimal, backToDecimal := respell(from, decimal), respell(to, decimal)
	if to.Kind == format.Decimal {
		return toDecimal
	}
	var digits, back []byte
	return func(dst, value []byte) (_ []byte, err error) {
		if digits, err = toDecimal(digits[:0], value); err != nil {
			return nil, err
		}
		start := len(dst)
		if dst, err = format.ParseText(dst, to, trimZeroes(digits)); err != nil || !isFloat(to.Kind) {
			return dst, err
		}
		if back, err = backToDecimal(back[:0], dst[start:]); err != nil || !bytes.Equal(trimZeroes(back), trimZeroes(digits)) {
			return nil, wouldChange(from, value)
		}
		return dst, nil
	}
}

func trimZeroes(decimal []byte) []byte {
	if bytes.IndexByte(decimal, '.') < 0 {
		return decimal
	}
	return bytes.TrimSuffix(bytes.TrimRight(decimal, "0"), []byte("."))
}

func wouldChange(t format.Type, value []byte) error {
	return fmt.Errorf("%s would not arrive exactly", format.Excerpt(t, value))
}
