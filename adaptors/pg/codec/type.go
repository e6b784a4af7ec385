// Package codec converts values between the stream and PostgreSQL's binary and text forms.
package codec

import "github.com/trpipe/trpipe/format"

// Type is a PostgreSQL type as far as its values go.
type Type struct {
	OID  uint32
	Kind format.Kind
	// Elem is set for an array.
	Elem *Type
	// delimiter separates the elements in an array's text.
	delimiter byte
}

// The types that need more than their Kind says.
const (
	moneyOID   = 790
	bpcharOID  = 1042
	varcharOID = 1043
	jsonbOID   = 3802
)

// Text serves enums in both forms, and any other type in the text form.
var Text = &Type{OID: 25, Kind: format.Text}

var builtins = func() map[uint32]*Type {
	types := map[uint32]*Type{}
	for _, t := range []struct {
		oid, arrayOID uint32
		kind          format.Kind
	}{
		{16, 1000, format.Bool}, {17, 1001, format.Bytes}, {19, 1003, format.Text}, {20, 1016, format.Int64},
		{21, 1005, format.Int16}, {23, 1007, format.Int32}, {25, 1009, format.Text}, {26, 1028, format.Uint32},
		{114, 199, format.JSON}, {700, 1021, format.Float32}, {701, 1022, format.Float64}, {moneyOID, 791, format.Decimal},
		{bpcharOID, 1014, format.Text}, {varcharOID, 1015, format.Text}, {1082, 1182, format.Date}, {1083, 1183, format.Time},
		{1114, 1115, format.Timestamp}, {1184, 1185, format.TimestampTZ}, {1186, 1187, format.Interval},
		{1700, 1231, format.Decimal}, {2950, 2951, format.UUID}, {jsonbOID, 3807, format.JSON},
	} {
		types[t.oid] = &Type{OID: t.oid, Kind: t.kind}
		types[t.arrayOID] = ArrayOf(types[t.oid], ',')
		types[t.arrayOID].OID = t.arrayOID
	}
	return types
}()

// Builtin returns a type that has a binary form here.
func Builtin(oid uint32) (*Type, bool) {
	t, ok := builtins[oid]
	return t, ok
}

// ArrayOf returns the type of arrays of elem. To write them in binary, elem needs the OID that the server has for it.
func ArrayOf(elem *Type, delimiter byte) *Type {
	return &Type{Kind: format.Array, Elem: elem, delimiter: delimiter}
}

// PlainWidth is the size of a number whose binary form is the stream's in the other byte order, or 0 for any other type.
func (t *Type) PlainWidth() int {
	if t.Kind >= format.Int16 && t.Kind <= format.Float64 {
		return t.Kind.Width()
	}
	return 0
}

// IsMoney reports whether t is money, or an array of it.
func (t *Type) IsMoney() bool { return t.OID == moneyOID || t.Elem != nil && t.Elem.IsMoney() }

// Stream returns the stream's type for a column of this type.
func (t *Type) Stream(typmod int32, moneyScale int) format.Type {
	const header = 4 // a length's typmod counts the value's own header
	s := format.Type{Kind: t.Kind}
	switch {
	case t.Elem != nil:
		return format.ArrayOf(t.Elem.Stream(typmod, moneyScale))
	case t.OID == moneyOID:
		s.Size, s.Scale = 19, moneyScale
	case t.Kind == format.Time || t.Kind == format.Timestamp || t.Kind == format.TimestampTZ:
		if s.Scale = int(typmod); typmod < 0 {
			s.Scale = 6
		}
	case typmod < header:
	case t.OID == bpcharOID || t.OID == varcharOID:
		s.Size = int(typmod - header)
	case t.Kind == format.Decimal:
		// The scale is 11 bits with a sign, and may lie outside the precision on either side.
		precision, scale := int(typmod-header)>>16, (int(typmod-header)&0x7ff^1024)-1024
		s.Size, s.Scale = max(precision-min(scale, 0), scale), max(scale, 0)
	}
	return s
}
