package query

import (
	"errors"
	"slices"
	"strings"

	"github.com/trpipe/trpipe/format"
)

// sort is the set of things that a register of SQLite's may hold. It is empty for NULL.
type sort uint32

const (
	integer sort = 1 << iota
	float
	writtenFloat // a number with a point, in the statement
	text
	numeral // goes with text that spells a number, in the statement
	blob
	unknown      // from JSON, or from a function that is not listed
	shortDecimal // has at most floatDigits digits
	longDecimal
	firstKind // the other kinds that travel as text follow, by their numbers

	decimal = shortDecimal | longDecimal
	floats  = float | writtenFloat
)

func kindSort(k format.Kind) sort { return firstKind << (k - format.UUID) }

// ordered is text that compares rightly only under its collation.
var ordered = decimal | kindSort(format.UUID) | kindSort(format.Date) | kindSort(format.Time) |
	kindSort(format.Timestamp) | kindSort(format.TimestampTZ) | kindSort(format.Interval)

func sortOf(t format.Type) sort {
	switch k := t.Kind; {
	case k == format.Decimal && t.Size > 0 && t.Size <= floatDigits:
		return shortDecimal
	case k == format.Decimal || k == format.Uint64:
		return longDecimal
	case k == format.Bool || k.Signed() || k.Unsigned():
		return integer
	case k == format.Float32 || k == format.Float64:
		return float
	case k == format.Text:
		return text
	case k == format.Bytes:
		return blob
	case k == format.Array || k == format.Document:
		return kindSort(format.JSON)
	}
	return kindSort(t.Kind)
}

func (s sort) within(others sort) bool { return s&^others == 0 }

// resultType is a type for a computed column that holds whatever it may be.
func (s sort) resultType(t *format.Table) (format.Type, error) {
	switch {
	case s == 0:
		return format.Type{}, errors.New("it has no type: give it one, as in CAST(NULL AS TEXT)")
	case s == integer:
		return format.Type{Kind: format.Int64}, nil
	case s.within(integer | floats):
		return format.Type{Kind: format.Float64}, nil
	case s.within(decimal | integer | writtenFloat):
		return format.Type{Kind: format.Decimal}, nil
	case s == blob:
		return format.Type{Kind: format.Bytes}, nil
	case s&(blob|float) != 0:
		return format.Type{}, errors.New("it mixes types: choose one with CAST")
	}
	for kind := format.UUID; kind <= format.JSON; kind++ {
		if s != kindSort(kind) {
			continue
		}
		result := format.Type{Kind: kind}
		for _, f := range t.Fields {
			if f.Type.Kind == kind {
				result.Scale = max(result.Scale, f.Type.Scale)
			}
		}
		return result, nil
	}
	return format.Type{Kind: format.Text}, nil
}

func listed(name, list string) bool { return slices.Contains(strings.Fields(list), name) }

// resultOf says what a function gives, from its name and what its arguments may be.
func resultOf(function string, arguments sort) sort {
	switch {
	case listed(function, "upper lower trim ltrim rtrim replace concat concat_ws format printf hex quote char typeof soundex unistr "+
		"date time datetime strftime timediff current_date current_time current_timestamp json_type"):
		return text
	case listed(function, "length octet_length instr unicode like glob sign random unixepoch json_array_length json_valid"):
		return integer
	case listed(function, "round julianday pi sqrt pow power exp ln log log2 log10 mod degrees radians sin cos tan asin acos atan atan2"):
		return float
	case listed(function, "unhex zeroblob randomblob"):
		return blob
	case listed(function, "-> json json_array json_object json_insert json_patch json_quote json_remove json_replace json_set"):
		return kindSort(format.JSON)
	case listed(function, "substr substring") && arguments&blob != 0:
		return blob
	case listed(function, "substr substring"):
		return text
	case listed(function, "abs ceil ceiling floor trunc"):
		return arithmeticOf(arguments)
	case listed(function, "min max nullif"):
		return arguments
	}
	return unknown
}

// takesDecimals reports whether a function treats a decimal as the text that it is.
func takesDecimals(function string) bool {
	return resultOf(function, 0)&(text|kindSort(format.JSON)) != 0 || listed(function, "length instr like glob")
}

// takesNumbers reports whether a function would take text for 0.
func takesNumbers(function string) bool { return listed(function, "abs round") }

func arithmeticOf(operands sort) sort {
	if operands.within(integer) {
		return integer
	}
	return integer | float
}
