package scramble

import (
	"errors"
	"math"
	"time"

	"github.com/trpipe/trpipe/format"
)

const (
	secondsPerDay = 24 * 60 * 60
	// dayOffset makes every finite date a number from 1.
	dayOffset = -math.MinInt32
)

// eras cuts the days near where the date types of databases end. The infinities are each alone.
var eras = func() bands {
	starts := bands{0, 1}
	for _, year := range []int{-4712, 1, 1000, 1900, 1970, 2038, 2106, 2262, 10000, 294277, 5874898} {
		starts = append(starts, uint64(time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC).Unix()/secondsPerDay+dayOffset))
	}
	return append(starts, math.MaxInt32+dayOffset, math.MaxInt32+dayOffset+1)
}()

func (s *Scrambler) date(days int64) int64 {
	return int64(s.inBand('D', uint64(days+dayOffset), eras)) - dayOffset
}

// clock permutes a time of day. Midnight stays, so that a timestamp still equals its date.
func (s *Scrambler) clock(day, seconds, nanos int64) (_, _ int64) {
	var digits [9]byte
	for i := range digits {
		digits[len(digits)-1-i], nanos = '0'+byte(nanos%10), nanos/10
	}
	var context [8]byte
	s.fraction(digits[:], format.AppendInt(context[:0], day*secondsPerDay+seconds, 8))
	if seconds > 0 && seconds < secondsPerDay {
		seconds = int64(s.within('T', uint64(day), uint64(seconds), 1, secondsPerDay-1))
	}
	return seconds, int64(number(digits[:]))
}

var errTime = errors.New("the time is out of range")

func (s *Scrambler) time(dst []byte, nanos int64) ([]byte, error) {
	if nanos < 0 || nanos > secondsPerDay*1e9 {
		return nil, errTime
	}
	seconds, nanos := s.clock(0, nanos/1e9, nanos%1e9)
	return format.AppendInt(dst, seconds*1e9+nanos, 8), nil
}

func (s *Scrambler) moment(dst []byte, m format.Moment) ([]byte, error) {
	if m.Infinite() {
		return m.Append(dst), nil
	}
	day, seconds := m.Seconds/secondsPerDay, m.Seconds%secondsPerDay
	if seconds < 0 {
		day, seconds = day-1, seconds+secondsPerDay
	}
	if day <= math.MinInt32 || day >= math.MaxInt32 || m.Nanos >= 1e9 {
		return nil, errTime
	}
	seconds, nanos := s.clock(day, seconds, int64(m.Nanos))
	return format.Moment{Seconds: s.date(day)*secondsPerDay + seconds, Nanos: uint32(nanos)}.Append(dst), nil
}
