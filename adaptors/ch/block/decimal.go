package block

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/trpipe/trpipe/format"
)

// scaled is a Decimal or a wide integer: a two's complement count of units.
type scaled struct {
	width int
	// whole and scale are the most digits before and after the point.
	whole, scale int
	signed       bool
	// limits says what it holds, for a message.
	limits string
}

func newDecimal(precision, scale int) *scaled {
	n := &scaled{width: 32, whole: precision - scale, scale: scale, signed: true}
	switch {
	case precision <= 9:
		n.width = 4
	case precision <= 18:
		n.width = 8
	case precision <= 38:
		n.width = 16
	}
	n.limits = fmt.Sprintf("finite numbers of up to %d digits before the point and %d after it", n.whole, scale)
	return n
}

func newWideInteger(width int, signed bool) *scaled {
	limits := fmt.Sprintf("whole numbers from 0 to 2^%d-1", 8*width)
	if signed {
		limits = fmt.Sprintf("whole numbers from -2^%d to 2^%[1]d-1", 8*width-1)
	}
	return &scaled{width: width, whole: 78, signed: signed, limits: limits}
}

func (n *scaled) put(dst, value []byte) ([]byte, error) {
	d, finite := format.SplitDecimal(value)
	if len(d.Whole) > n.whole {
		d.Whole = bytes.TrimLeft(d.Whole, "0")
	}
	if len(d.Fraction) > n.scale {
		d.Fraction = bytes.TrimRight(d.Fraction, "0")
	}
	if !finite || len(d.Whole) > n.whole || len(d.Fraction) > n.scale {
		return nil, n.misfit(value)
	}
	if n.width > 8 {
		return n.putWide(dst, d, value)
	}
	var units int64
	for _, digit := range d.Whole {
		units = units*10 + int64(digit-'0')
	}
	for _, digit := range d.Fraction {
		units = units*10 + int64(digit-'0')
	}
	if units *= powersOfTen[n.scale-len(d.Fraction)]; d.Negative {
		units = -units
	}
	return format.AppendInt(dst, units, n.width), nil
}

var powersOfTen = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

func (n *scaled) putWide(dst []byte, d format.Digits, value []byte) ([]byte, error) {
	var all [4]uint64
	words, overflow := all[:n.width/8], false
	push := func(digit uint64) {
		carry := digit
		for i, word := range words {
			high, low := bits.Mul64(word, 10)
			words[i], carry = bits.Add64(low, carry, 0)
			carry += high
		}
		overflow = overflow || carry != 0
	}
	for _, digits := range [2][]byte{d.Whole, d.Fraction} {
		for _, digit := range digits {
			push(uint64(digit - '0'))
		}
	}
	for range n.scale - len(d.Fraction) {
		push(0)
	}
	negative := d.Negative && all != [4]uint64{}
	if negative {
		var borrow uint64
		for i, word := range words {
			words[i], borrow = bits.Sub64(0, word, borrow)
		}
	}
	if overflow || negative != (n.signed && int64(words[len(words)-1]) < 0) {
		return nil, n.misfit(value)
	}
	for _, word := range words {
		dst = binary.LittleEndian.AppendUint64(dst, word)
	}
	return dst, nil
}

func (n *scaled) misfit(value []byte) error {
	return fmt.Errorf("it holds %s, and not %s", n.limits, excerpt(format.Decimal, value))
}
