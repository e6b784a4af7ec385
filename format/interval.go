package format

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
)

// Span is the value of an Interval. Its parts never convert into each other:
// months differ in length, and so do days.
type Span struct {
	Months, Days int32
	Micros       int64
}

var (
	infiniteSpan      = Span{math.MaxInt32, math.MaxInt32, math.MaxInt64}
	minusInfiniteSpan = Span{math.MinInt32, math.MinInt32, math.MinInt64}
)

// ReadSpan reads an Interval.
func ReadSpan(value []byte) Span {
	le := binary.LittleEndian
	return Span{Months: int32(le.Uint32(value)), Days: int32(le.Uint32(value[4:])), Micros: int64(le.Uint64(value[8:]))}
}

// Append appends the interval as a value.
func (s Span) Append(dst []byte) []byte {
	le := binary.LittleEndian
	return le.AppendUint64(le.AppendUint32(le.AppendUint32(dst, uint32(s.Months)), uint32(s.Days)), uint64(s.Micros))
}

// appendSpanText spells an interval as ISO 8601 does, with a sign on each part: P1M-2DT3S.
func appendSpanText(dst []byte, s Span) []byte {
	switch s {
	case infiniteSpan:
		return append(dst, "infinity"...)
	case minusInfiniteSpan:
		return append(dst, "-infinity"...)
	case Span{}:
		return append(dst, "PT0S"...)
	}
	part := func(n int64, unit byte) {
		if n != 0 {
			dst = append(strconv.AppendInt(dst, n, 10), unit)
		}
	}
	dst = append(dst, 'P')
	part(int64(s.Months/12), 'Y')
	part(int64(s.Months%12), 'M')
	part(int64(s.Days), 'D')
	if s.Micros == 0 {
		return dst
	}
	dst = append(dst, 'T')
	part(s.Micros/3600e6, 'H')
	part(s.Micros/60e6%60, 'M')
	micros := s.Micros % 60e6
	if micros == 0 {
		return dst
	}
	if micros < 0 {
		dst, micros = append(dst, '-'), -micros
	}
	return append(appendFraction(strconv.AppendInt(dst, micros/1e6, 10), uint32(micros%1e6)*1000), 'S')
}

func parseSpan(dst, text []byte) ([]byte, error) {
	switch string(text) {
	case "infinity":
		return infiniteSpan.Append(dst), nil
	case "-infinity":
		return minusInfiniteSpan.Append(dst), nil
	}
	s := scanner{rest: text}
	s.need('P')
	var months, days, micros int64
	add := func(total *int64, n, unit int64) {
		overflow, size := bits.Mul64(uint64(max(n, -n)), uint64(unit))
		sum := *total + n*unit
		s.bad = s.bad || overflow != 0 || size > math.MaxInt64 || (sum < *total) != (n < 0)
		*total = sum
	}
	for inClock, more := false, true; more && !s.bad; more = len(s.rest) > 0 {
		inClock = inClock || s.take('T')
		sign := int64(1)
		if s.take('-') {
			sign = -1
		}
		n, nanos := sign*s.number(1, 18, math.MaxInt64), s.fraction()
		switch {
		case inClock && nanos%1000 == 0 && s.take('S'):
			add(&micros, n, 1e6)
			add(&micros, sign*nanos/1000, 1)
		case nanos != 0:
			s.bad = true
		case inClock && s.take('H'):
			add(&micros, n, 3600e6)
		case inClock && s.take('M'):
			add(&micros, n, 60e6)
		case !inClock && s.take('Y'):
			add(&months, n, 12)
		case !inClock && s.take('M'):
			add(&months, n, 1)
		case !inClock && s.take('D'):
			add(&days, n, 1)
		default:
			s.bad = true
		}
	}
	s.bad = s.bad || months != int64(int32(months)) || days != int64(int32(days))
	return Span{Months: int32(months), Days: int32(days), Micros: micros}.Append(dst), s.finish()
}
