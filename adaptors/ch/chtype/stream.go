package chtype

import (
	"regexp"
	"slices"

	"github.com/trpipe/trpipe/format"
)

// SameBytes has the types whose values are laid out as the stream's are.
var SameBytes = map[string]format.Kind{
	"Bool": format.Bool, "Float32": format.Float32, "Float64": format.Float64,
	"Int8": format.Int8, "Int16": format.Int16, "Int32": format.Int32, "Int64": format.Int64,
	"UInt8": format.Uint8, "UInt16": format.Uint16, "UInt32": format.Uint32, "UInt64": format.Uint64,
}

// plainParam matches a number, a zone or an enum's label, and so nothing that could be more SQL.
var plainParam = regexp.MustCompile(`(?s)^(\d+|'(\\.|[^'\\])*'( = -?\d+)?)$`)

// Stream returns the stream's type for these values, or false if only their text can be carried.
// binary makes a String bytes, except within a Map or a Tuple, which become JSON.
func (t Type) Stream(binary bool) (format.Type, bool) {
	if slices.ContainsFunc(t.Params, func(param string) bool { return !plainParam.MatchString(param) }) {
		return format.Type{}, false
	}
	if len(t.Elems) > 0 {
		return t.container(binary)
	}
	to := format.Type{Kind: SameBytes[t.Name]}
	switch t.Name {
	case "String":
		if to.Kind = format.Text; binary {
			to.Kind = format.Bytes
		}
	case "FixedString":
		to = format.Type{Kind: format.Bytes, Size: t.Number(0)}
	case "Enum8", "Enum16", "IPv4", "IPv6":
		to.Kind = format.Text
	case "Decimal":
		to = format.Type{Kind: format.Decimal, Size: t.Number(0), Scale: t.Number(1)}
	case "Int128", "UInt128":
		to = format.Type{Kind: format.Decimal, Size: 39}
	case "Int256", "UInt256":
		to = format.Type{Kind: format.Decimal, Size: 78}
	case "UUID":
		to.Kind = format.UUID
	case "Date", "Date32":
		to.Kind = format.Date
	case "DateTime", "DateTime64":
		to = format.Type{Kind: format.TimestampTZ, Scale: t.Number(0)}
	case "Time", "Time64":
		to = format.Type{Kind: format.Time, Scale: t.Number(0)}
	}
	return to, to.Kind != 0
}

func (t Type) container(binary bool) (format.Type, bool) {
	var elems []format.Type
	for _, elem := range t.Elems {
		to, known := elem.Stream(binary)
		if !known || elem.Name == "Variant" {
			return to, false
		}
		elems = append(elems, to)
	}
	switch t.Name {
	case "Array":
		return format.ArrayOf(elems[0]), true
	case "Variant":
		// The writer makes these of arrays that differ only in their dimensions.
		base := elems[0].Base()
		return format.ArrayOf(base), !slices.ContainsFunc(elems, func(to format.Type) bool { return to.Kind != format.Array || !to.Base().Equal(base) })
	}
	return format.Type{Kind: format.JSON}, t.Name == "Tuple" || len(elems) == 2
}
