package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"strconv"
)

// Int reads a signed integer of any width, a Date or a Time.
func Int(value []byte) int64 {
	switch len(value) {
	case 1:
		return int64(int8(value[0]))
	case 2:
		return int64(int16(binary.LittleEndian.Uint16(value)))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(value)))
	}
	return int64(binary.LittleEndian.Uint64(value))
}

// Uint reads an unsigned integer of any width.
func Uint(value []byte) uint64 { return uint64(Int(value)) & (math.MaxUint64 >> (64 - 8*len(value))) }

// Float reads a float of either width.
func Float(value []byte) float64 {
	if len(value) == 4 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(value)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(value))
}

// AppendInt appends an integer, signed or not, in a width that it fits.
func AppendInt(dst []byte, n int64, width int) []byte {
	return binary.LittleEndian.AppendUint64(dst, uint64(n))[:len(dst)+width]
}

// appendFloatText spells the shortest number that reads back as the same float.
func appendFloatText(dst, value []byte) []byte {
	f := Float(value)
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size != 0 && (size < 1e-6 || size >= 1e15):
		return strconv.AppendFloat(dst, f, 'e', -1, 8*len(value))
	}
	return strconv.AppendFloat(dst, f, 'f', -1, 8*len(value))
}

func parseFloat(dst, text []byte, width int) ([]byte, error) {
	f, err := strconv.ParseFloat(string(text), 8*width)
	if width == 4 {
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(f))), err
	}
	if math.IsNaN(f) {
		// Go's own NaN has a payload bit that other systems' lack.
		return binary.LittleEndian.AppendUint64(dst, 0x7FF8<<48), err
	}
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f)), err
}

// Digits is a finite Decimal taken apart. The slices are part of the value.
type Digits struct {
	Negative        bool
	Whole, Fraction []byte
}

// SplitDecimal takes a Decimal apart. It reports false for NaN, the infinities and anything malformed.
func SplitDecimal(value []byte) (d Digits, finite bool) {
	if len(value) > 0 && value[0] == '-' {
		d.Negative, value = true, value[1:]
	}
	n := leadingDigits(value)
	d.Whole = value[:n]
	if n == len(value) {
		return d, n > 0
	}
	d.Fraction = value[n+1:]
	return d, n > 0 && value[n] == '.' && len(d.Fraction) > 0 && leadingDigits(d.Fraction) == len(d.Fraction)
}

func leadingDigits(text []byte) int {
	for i, c := range text {
		if c-'0' > 9 {
			return i
		}
	}
	return len(text)
}

// parseDecimal accepts an exponent, a plus sign and leading zeroes, which a Decimal never has.
func parseDecimal(dst, text []byte) ([]byte, error) {
	if s := string(text); s == "NaN" || s == "Infinity" || s == "-Infinity" {
		return append(dst, text...), nil
	}
	exponent := 0
	if e := bytes.IndexAny(text, "eE"); e >= 0 {
		n, err := strconv.ParseInt(string(text[e+1:]), 10, 16)
		if err != nil {
			return nil, err
		}
		text, exponent = text[:e], int(n)
	}
	d, finite := SplitDecimal(bytes.TrimPrefix(text, []byte("+")))
	if !finite {
		return nil, errors.New("not a number")
	}
	if exponent != 0 {
		point := len(d.Whole) + exponent
		digits := bytes.Repeat([]byte("0"), max(1-point, 0))
		point += len(digits)
		digits = append(append(digits, d.Whole...), d.Fraction...)
		digits = append(digits, bytes.Repeat([]byte("0"), max(point-len(digits), 0))...)
		d.Whole, d.Fraction = digits[:point], digits[point:]
	}
	for len(d.Whole) > 1 && d.Whole[0] == '0' {
		d.Whole = d.Whole[1:]
	}
	if d.Negative {
		dst = append(dst, '-')
	}
	if dst = append(dst, d.Whole...); len(d.Fraction) > 0 {
		dst = append(append(dst, '.'), d.Fraction...)
	}
	return dst, nil
}
