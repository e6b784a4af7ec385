package scalar

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/trpipe/trpipe/format"
)

// Parse is format.ParseText for what people type. A timestamp may stop after its day or its minutes, and is in UTC
// unless it says otherwise. A time may lack its seconds. An interval may be 7d or 1h30m.
func Parse(dst []byte, kind format.Kind, text []byte) ([]byte, error) {
	value, err := format.ParseText(dst, format.Type{Kind: kind, Scale: 6}, text)
	if err == nil {
		return value, nil
	}
	var endings []string
	switch kind {
	case format.Timestamp, format.TimestampTZ:
		kind, endings = format.TimestampTZ, []string{"", "Z", ":00Z", "T00:00:00Z"}
	case format.Time:
		endings = []string{":00"}
	case format.Interval:
		if span, err := parseDuration(string(text)); err == nil {
			return span.Append(dst), nil
		}
	}
	for _, ending := range endings {
		if value, err := format.ParseText(dst, format.Type{Kind: kind}, append(text[:len(text):len(text)], ending...)); err == nil {
			return value, nil
		}
	}
	return nil, err
}

func parseDuration(text string) (span format.Span, err error) {
	if days, rest, found := strings.Cut(text, "d"); found {
		n, err := strconv.ParseInt(days, 10, 32)
		if span.Days = int32(n); err != nil || rest == "" {
			return span, err
		}
		if text = rest; days[0] == '-' {
			text = "-" + rest
		}
	}
	duration, err := time.ParseDuration(text)
	if duration%time.Microsecond != 0 {
		return span, errors.New("finer than a microsecond")
	}
	span.Micros = duration.Microseconds()
	return span, err
}
