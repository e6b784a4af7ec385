package scramble

import (
	"bytes"
	"math"
	"slices"
	"strconv"

	"github.com/trpipe/trpipe/format"
)

// bands cut the numbers into ranges that are each permuted alone. It has the start of each, from 0 up.
type bands []uint64

func (s *Scrambler) inBand(family byte, n uint64, starts bands) uint64 {
	i, exact := slices.BinarySearch(starts, n)
	if !exact {
		i--
	}
	high := uint64(math.MaxUint64)
	if i+1 < len(starts) {
		high = starts[i+1] - 1
	}
	return s.within(family, 0, n, starts[i], high)
}

// The magnitudes are cut wherever a type or a number of digits ends. So a result
// fits every column that its value fits, and does not depend on the column.
var (
	positives = withPowersOfTen(1<<7, 1<<8, 1<<15, 1<<16, 1<<31, 1<<32, 1<<63)
	negatives = withPowersOfTen(1<<7+1, 1<<15+1, 1<<31+1, 1<<63+1)
)

func withPowersOfTen(starts ...uint64) bands {
	starts = append(starts, 0, 1)
	for power := uint64(1); power <= math.MaxUint64/10; power *= 10 {
		starts = append(starts, 10*power)
	}
	slices.Sort(starts)
	return starts
}

func (s *Scrambler) magnitude(n uint64, negative bool) uint64 {
	if negative {
		return s.inBand('-', n, negatives)
	}
	return s.inBand('+', n, positives)
}

func (s *Scrambler) signed(n int64) int64 {
	if n < 0 {
		return -int64(s.magnitude(-uint64(n), true))
	}
	return int64(s.magnitude(uint64(n), false))
}

// decimal gives a whole number what an integer gets. Zeroes that end the fraction stay, so 1.50 still equals 1.5.
func (s *Scrambler) decimal(dst, value []byte) []byte {
	d, finite := format.SplitDecimal(value)
	if !finite {
		return append(dst, value...)
	}
	if d.Negative {
		dst = append(dst, '-')
	}
	const longest = "18446744073709551615"
	if len(d.Whole) < len(longest) || len(d.Whole) == len(longest) && string(d.Whole) <= longest {
		dst = strconv.AppendUint(dst, s.magnitude(number(d.Whole), d.Negative), 10)
	} else {
		start := len(dst)
		dst = append(dst, d.Whole...)
		for first := true; first || len(d.Whole) == len(longest) && string(dst[start:]) <= longest; first = false {
			s.digitString(dst[start:], 0, nil)
		}
	}
	if len(d.Fraction) == 0 {
		return dst
	}
	dst = append(append(dst, '.'), d.Fraction...)
	s.fraction(dst[len(dst)-len(d.Fraction):], d.Whole)
	return dst
}

func number(digits []byte) (n uint64) {
	for _, c := range digits {
		n = 10*n + uint64(c-'0')
	}
	return n
}

// fraction permutes the digits after a point in place, and keeps how many of them count.
func (s *Scrambler) fraction(digits, context []byte) {
	if digits = bytes.TrimRight(digits, "0"); len(digits) > 0 {
		s.digitString(digits, len(digits)-1, context)
	}
}

// digitString permutes ASCII digits in place. The one at nonzero is not 0, before or after.
func (s *Scrambler) digitString(digits []byte, nonzero int, context []byte) {
	lowest := func(i int) byte {
		if i == nonzero {
			return '1'
		}
		return '0'
	}
	s.begin('d', uint64(len(digits)))
	s.shape = append(s.shape, context...)
	for i, c := range digits {
		s.add(uint64(c-lowest(i)), uint64('9'+1-lowest(i)))
	}
	s.permute()
	for i, d := range s.digits {
		digits[i] = lowest(i) + byte(d.value)
	}
}

// float keeps the sign and the exponent. Zero, the infinities and NaN stay.
func (s *Scrambler) float(dst, value []byte) []byte {
	if f := format.Float(value); f == 0 || math.IsInf(f, 0) || math.IsNaN(f) {
		return append(dst, value...)
	}
	all, mantissa := format.Uint(value), uint64(1<<52-1)
	if len(value) == 4 {
		mantissa = 1<<23 - 1
	}
	low := all &^ mantissa
	if math.Abs(format.Float(format.AppendInt(dst, int64(low), len(value))[len(dst):])) == 0 {
		low++
	}
	return format.AppendInt(dst, int64(s.within('f', 0, all, low, all|mantissa)), len(value))
}
