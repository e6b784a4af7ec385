package codec

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"

	"github.com/trpipe/trpipe/format"
)

// A numeric is a count of base-10000 digits, the weight of the first, a sign, a scale, and the digits.
const (
	negativeSign      = 0x4000
	nanSign           = 0xC000
	infinitySign      = 0xD000
	minusInfinitySign = 0xF000
)

var decimal = format.Type{Kind: format.Decimal}

func decodeNumeric(dst, value []byte) ([]byte, error) {
	if len(value) < 8 || len(value) != 8+2*int(be.Uint16(value)) {
		return nil, errMalformed
	}
	weight, scale, digits := int(int16(be.Uint16(value[2:]))), int(be.Uint16(value[6:])), value[8:]
	switch be.Uint16(value[4:]) {
	case nanSign:
		return append(dst, "NaN"...), nil
	case infinitySign:
		return append(dst, "Infinity"...), nil
	case minusInfinitySign:
		return append(dst, "-Infinity"...), nil
	case negativeSign:
		dst = append(dst, '-')
	}
	digit := func(i int) uint16 {
		if i < 0 || 2*i >= len(digits) {
			return 0
		}
		return be.Uint16(digits[2*i:])
	}
	if weight < 0 {
		dst = append(dst, '0')
	} else {
		dst = strconv.AppendUint(dst, uint64(digit(0)), 10)
	}
	for i := 1; i <= weight; i++ {
		dst = appendFour(dst, digit(i))
	}
	if scale == 0 {
		return dst, nil
	}
	dst = append(dst, '.')
	end := len(dst) + scale
	for i := weight + 1; len(dst) < end; i++ {
		dst = appendFour(dst, digit(i))
	}
	return dst[:end], nil
}

func appendFour(dst []byte, n uint16) []byte {
	high, low := byte(n/100), byte(n%100)
	return append(dst, '0'+high/10, '0'+high%10, '0'+low/10, '0'+low%10)
}

func appendNumeric(dst, value []byte) ([]byte, error) {
	const mostWhole, mostFraction = 131072, 16383
	d, finite := format.SplitDecimal(value)
	if !finite {
		sign, known := map[string]uint64{"NaN": nanSign, "Infinity": infinitySign, "-Infinity": minusInfinitySign}[string(value)]
		if !known {
			return nil, fmt.Errorf("%q is not a decimal", format.Excerpt(decimal, value))
		}
		return be.AppendUint64(dst, sign<<16), nil
	}
	if len(d.Whole) > mostWhole || len(d.Fraction) > mostFraction {
		return nil, outOfRange(decimal, value)
	}
	wholeGroups, fractionGroups, sign := (len(d.Whole)+3)/4, (len(d.Fraction)+3)/4, uint16(0)
	if d.Negative {
		sign = negativeSign
	}
	// The server strips the zero digits at either end.
	dst = be.AppendUint16(be.AppendUint16(dst, uint16(wholeGroups+fractionGroups)), uint16(wholeGroups-1))
	dst = be.AppendUint16(be.AppendUint16(dst, sign), uint16(len(d.Fraction)))
	group := func(digits []byte, start int) (n uint16) {
		for i := start; i < start+4; i++ {
			if n *= 10; i >= 0 && i < len(digits) {
				n += uint16(digits[i] - '0')
			}
		}
		return n
	}
	for start := len(d.Whole) - 4*wholeGroups; start < len(d.Whole); start += 4 {
		dst = be.AppendUint16(dst, group(d.Whole, start))
	}
	for start := 0; start < len(d.Fraction); start += 4 {
		dst = be.AppendUint16(dst, group(d.Fraction, start))
	}
	return dst, nil
}

// appendScaled spells units of 10^-scale as a decimal.
func appendScaled(dst []byte, units int64, scale int) []byte {
	size := uint64(units)
	if units < 0 {
		dst, size = append(dst, '-'), -size
	}
	start := len(dst)
	if dst = strconv.AppendUint(dst, size, 10); scale == 0 {
		return dst
	}
	for len(dst)-start <= scale {
		dst = slices.Insert(dst, start, '0')
	}
	return slices.Insert(dst, len(dst)-scale, '.')
}

// moneyUnits returns a decimal in units of 10^-scale.
func moneyUnits(value []byte, scale int) (int64, error) {
	d, finite := format.SplitDecimal(value)
	fraction := bytes.TrimRight(d.Fraction, "0")
	if finite && len(fraction) <= scale {
		var space [48]byte
		digits := space[:0]
		if d.Negative {
			digits = append(digits, '-')
		}
		digits = append(append(digits, d.Whole...), fraction...)
		for range scale - len(fraction) {
			digits = append(digits, '0')
		}
		if units, err := strconv.ParseInt(string(digits), 10, 64); err == nil {
			return units, nil
		}
	}
	return 0, fmt.Errorf("%s does not fit money with %d digits after the point", format.Excerpt(decimal, value), scale)
}
