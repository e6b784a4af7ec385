package format

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
)

// Kind is a type without its parameters.
type Kind uint8

// The kinds. Fixed-width values are little-endian.
const (
	Bool Kind = iota + 1 // one byte, 0 or 1
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float32
	Float64
	Decimal     // ASCII: -?digits[.digits], NaN, Infinity or -Infinity
	Text        // valid UTF-8
	Bytes       // anything
	UUID        // 16 bytes in the order that they are printed
	Date        // int32 days since 1970-01-01; the extremes are the infinities
	Time        // int64 nanoseconds since midnight, up to 24:00:00
	Timestamp   // a Moment on a clock without a zone
	TimestampTZ // a Moment in UTC
	Interval    // a Span
	JSON        // JSON text
	Array       // see AppendArrayHeader
	Document    // BSON
)

var kindNames = []string{
	"", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64",
	"decimal", "text", "bytes", "uuid", "date", "time", "timestamp", "timestamptz", "interval", "json", "array", "document",
}

var kindWidths = [Document + 1]int{
	Bool: 1, Int8: 1, Int16: 2, Int32: 4, Int64: 8, Uint8: 1, Uint16: 2, Uint32: 4, Uint64: 8, Float32: 4, Float64: 8,
	UUID: 16, Date: 4, Time: 8, Timestamp: 12, TimestampTZ: 12, Interval: 16,
}

func (k Kind) String() string { return kindNames[k] }

// Width is the size of one value in bytes, or 0 where it varies.
func (k Kind) Width() int { return kindWidths[k] }

// Signed reports whether k is a signed integer.
func (k Kind) Signed() bool { return k >= Int8 && k <= Int64 }

// Unsigned reports whether k is an unsigned integer.
func (k Kind) Unsigned() bool { return k >= Uint8 && k <= Uint64 }

// Integer reports whether k is an integer, signed or not.
func (k Kind) Integer() bool { return k.Signed() || k.Unsigned() }

// Float reports whether k is a float.
func (k Kind) Float() bool { return k == Float32 || k == Float64 }

// Numeric reports whether k's values count as numbers, as those of Bool do.
func (k Kind) Numeric() bool { return k >= Bool && k <= Decimal }

// Moment reports whether k is a timestamp, with a zone or without.
func (k Kind) Moment() bool { return k == Timestamp || k == TimestampTZ }

// Type is the type of a column or of an array's elements.
type Type struct {
	Kind Kind
	// Size bounds a Decimal's digits, a Text's characters or the length of Bytes; 0 is unbounded.
	Size int
	// Scale is the digits after the point: of a Decimal with a Size, or of the seconds in a Time or timestamp.
	Scale int
	Elem  *Type // of an Array
}

// ArrayOf returns the type of arrays of elem.
func ArrayOf(elem Type) Type { return Type{Kind: Array, Elem: &elem} }

// Equal reports whether two types are the same, parameters included.
func (t Type) Equal(other Type) bool { return t.String() == other.String() }

// Base is the type with every level of array removed.
func (t Type) Base() Type {
	for t.Kind == Array {
		t = *t.Elem
	}
	return t
}

// String spells the type as ParseType reads it: text(40), decimal(12,2), array(timestamptz(6)).
func (t Type) String() string {
	switch {
	case t.Kind == Array:
		return "array(" + t.Elem.String() + ")"
	case t.Kind == Time || t.Kind == Timestamp || t.Kind == TimestampTZ:
		return fmt.Sprintf("%s(%d)", t.Kind, t.Scale)
	case t.Size == 0:
		return t.Kind.String()
	case t.Kind == Decimal:
		return fmt.Sprintf("decimal(%d,%d)", t.Size, t.Scale)
	}
	return fmt.Sprintf("%s(%d)", t.Kind, t.Size)
}

// ParseType reads a type's name. A time or timestamp without digits has six.
func ParseType(spelling string) (Type, error) {
	if strings.Count(strings.ToLower(spelling), "array") > MaxNesting {
		return Type{}, fmt.Errorf("a type nests more than the limit of %d arrays", MaxNesting)
	}
	unknown := fmt.Errorf("unknown type %.60q: the types are %s", spelling, strings.Join(kindNames[1:], ", "))
	name, inner, hasParameters := strings.Cut(strings.ToLower(spelling), "(")
	inner, closed := strings.CutSuffix(strings.TrimSpace(inner), ")")
	kind := slices.Index(kindNames, strings.TrimSpace(name))
	if kind < 1 || hasParameters != closed {
		return Type{}, unknown
	}
	t := Type{Kind: Kind(kind)}
	var parameters []*int
	switch t.Kind {
	case Array:
		elem, err := ParseType(inner)
		return ArrayOf(elem), err
	case Decimal:
		parameters = []*int{&t.Size, &t.Scale}
	case Text, Bytes:
		parameters = []*int{&t.Size}
	case Time, Timestamp, TimestampTZ:
		t.Scale, parameters = 6, []*int{&t.Scale}
	}
	if !hasParameters {
		return t, nil
	}
	for i, digits := range strings.Split(inner, ",") {
		n, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 31)
		if err != nil || i >= len(parameters) {
			return Type{}, unknown
		}
		*parameters[i] = int(n)
	}
	if t.Kind == Decimal && t.Scale > t.Size || t.Kind != Decimal && t.Scale > 9 {
		return Type{}, fmt.Errorf("type %q has too many digits after the point", spelling)
	}
	return t, nil
}

// MarshalText implements encoding.TextMarshaler.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Type) UnmarshalText(text []byte) (err error) {
	*t, err = ParseType(string(text))
	return err
}

// EncodeMsgpack writes the type as a str, where the library would write a bin.
func (t Type) EncodeMsgpack(e *msgpack.Encoder) error { return e.EncodeString(t.String()) }
