package cast

import (
	"bytes"
	"slices"

	"github.com/trpipe/trpipe/format"
)

// appendRounded appends a decimal with scale digits after the point, halves away from zero, and says whether that is the same number.
func appendRounded(dst, number []byte, scale int) (_ []byte, exact bool) {
	if _, finite := format.SplitDecimal(number); !finite {
		return append(dst, number...), true
	}
	magnitude, negative := bytes.CutPrefix(number, []byte("-"))
	whole, fraction, _ := bytes.Cut(magnitude, []byte("."))
	kept := min(scale, len(fraction))
	start, dropped := len(dst), bytes.TrimRight(fraction[kept:], "0")
	dst = append(append(dst, whole...), fraction[:kept]...)
	for range scale - kept {
		dst = append(dst, '0')
	}
	if len(dropped) > 0 && dropped[0] >= '5' && increment(dst[start:]) {
		dst = slices.Insert(dst, start, '1')
	}
	if negative && len(bytes.TrimLeft(dst[start:], "0")) > 0 {
		dst = slices.Insert(dst, start, '-')
	}
	if scale > 0 {
		dst = slices.Insert(dst, len(dst)-scale, '.')
	}
	return dst, len(dropped) == 0
}

// increment adds one to digits, and reports a carry out of the first.
func increment(digits []byte) (carry bool) {
	for i := len(digits) - 1; i >= 0; i-- {
		if digits[i]++; digits[i] <= '9' {
			return false
		}
		digits[i] = '0'
	}
	return true
}
