package block

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"net/netip"
	"slices"

	"github.com/trpipe/trpipe/adaptors/ch/chtype"
	"github.com/trpipe/trpipe/adaptors/ch/session"
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/convert"
)

func newScalars(from format.Type, to chtype.Type, server *session.Server) (*scalars, error) {
	kind, s, err := scalarsFor(from, to, server)
	if err != nil || kind == from.Kind {
		return s, err
	}
	change, possible := convert.Between(from, format.Type{Kind: kind})
	if !possible {
		return nil, cannotWrite(from, to)
	}
	put := s.put
	if put == nil && kind.Width() > 0 {
		s.put = change
		return s, nil
	}
	if put == nil {
		put = putString
	}
	var changed []byte
	s.put = func(dst, value []byte) (_ []byte, err error) {
		if changed, err = change(changed[:0], value); err != nil {
			return nil, err
		}
		return put(dst, changed)
	}
	return s, nil
}

// scalarsFor returns a type's layout, and the kind of value that it takes.
func scalarsFor(from format.Type, to chtype.Type, server *session.Server) (format.Kind, *scalars, error) {
	fixed := func(kind format.Kind, width int, put func(dst, value []byte) ([]byte, error)) (format.Kind, *scalars, error) {
		return kind, &scalars{put: put, blank: make([]byte, width)}, nil
	}
	if kind, same := chtype.SameBytes[to.Name]; same {
		return fixed(kind, kind.Width(), nil)
	}
	text := format.Text
	if from.Kind == format.Bytes || from.Kind == format.JSON || from.Kind == format.Decimal {
		text = from.Kind
	}
	switch to.Name {
	case "String":
		return fixed(text, 1, nil)
	case "FixedString":
		return fixed(text, to.Number(0), putFixedString(to.Number(0)))
	case "Decimal":
		n := newDecimal(to.Number(0), to.Number(1))
		return fixed(format.Decimal, n.width, n.put)
	case "Int128", "Int256", "UInt128", "UInt256":
		n := newWideInteger(to.Integer())
		return fixed(format.Decimal, n.width, n.put)
	case "UUID":
		return fixed(format.UUID, 16, putUUID)
	case "Date":
		return fixed(format.Date, 2, putDate(2, days16))
	case "Date32":
		return fixed(format.Date, 4, putDate(4, calendar(server.FarDates)))
	case "DateTime", "DateTime64":
		c, err := newClock(from, to, server)
		if err != nil {
			return 0, nil, err
		}
		return fixed(c.kind, c.width, c.put)
	case "Time":
		return fixed(format.Time, 4, putTime(4, 0))
	case "Time64":
		return fixed(format.Time, 8, putTime(8, to.Number(0)))
	case "Enum8":
		return format.Text, enum(to, 1), nil
	case "Enum16":
		return format.Text, enum(to, 2), nil
	case "IPv4":
		return fixed(format.Text, 4, putIPv4)
	case "IPv6":
		return fixed(format.Text, 16, putIPv6)
	}
	return 0, nil, cannotWrite(from, to)
}

func excerpt(kind format.Kind, value []byte) string {
	return format.Excerpt(format.Type{Kind: kind}, value)
}

func putString(dst, value []byte) ([]byte, error) {
	return append(binary.AppendUvarint(dst, uint64(len(value))), value...), nil
}

// putFixedString takes nothing shorter, since the server would pad it with zero bytes.
func putFixedString(size int) func(dst, value []byte) ([]byte, error) {
	return func(dst, value []byte) ([]byte, error) {
		if len(value) != size {
			return nil, fmt.Errorf("the value has %d bytes, not %d", len(value), size)
		}
		return append(dst, value...), nil
	}
}

// putUUID writes two little-endian halves.
func putUUID(dst, value []byte) ([]byte, error) {
	le := binary.LittleEndian
	return le.AppendUint64(le.AppendUint64(dst, bits.ReverseBytes64(le.Uint64(value))), bits.ReverseBytes64(le.Uint64(value[8:]))), nil
}

func enum(to chtype.Type, width int) *scalars {
	labels := to.Labels()
	lowest := slices.Min(slices.Collect(maps.Values(labels)))
	return &scalars{blank: format.AppendInt(nil, int64(lowest), width), put: func(dst, value []byte) ([]byte, error) {
		n, known := labels[string(value)]
		if !known {
			return nil, fmt.Errorf("%s is not one of its labels", excerpt(format.Text, value))
		}
		return format.AppendInt(dst, int64(n), width), nil
	}}
}

func notAnAddress(value []byte) error {
	return errors.New(excerpt(format.Text, value) + " is not a bare address of that family")
}

func putIPv4(dst, value []byte) ([]byte, error) {
	var address netip.Addr
	if address.UnmarshalText(value) != nil || !address.Is4() {
		return nil, notAnAddress(value)
	}
	b := address.As4()
	return append(dst, b[3], b[2], b[1], b[0]), nil
}

func putIPv6(dst, value []byte) ([]byte, error) {
	var address netip.Addr
	if address.UnmarshalText(value) != nil || !address.Is6() || address.Zone() != "" {
		return nil, notAnAddress(value)
	}
	b := address.As16()
	return append(dst, b[:]...), nil
}
