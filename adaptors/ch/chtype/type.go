// Package chtype reads and spells the names of ClickHouse's types.
package chtype

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Type is a type as the server spells it, with Nullable and LowCardinality taken off as flags.
type Type struct {
	Name string
	// Params has what is between the brackets, as spelt, unless that is Elems.
	Params []string
	// Elems has the types within an Array, a Variant, a Map or a Tuple.
	Elems []Type
	// Names has those of a Tuple's elements, as spelt, if it names them.
	Names                    []string
	Nullable, LowCardinality bool
}

// Parse takes apart a name that the server has spelt.
func Parse(spelling string) Type {
	name, inner, hasParams := strings.Cut(strings.TrimSpace(spelling), "(")
	t := Type{Name: name}
	if !hasParams {
		return t
	}
	inner = strings.TrimSuffix(inner, ")")
	switch name {
	case "Nullable":
		t = Parse(inner)
		t.Nullable = true
	case "LowCardinality":
		t = Parse(inner)
		t.LowCardinality = true
	case "SimpleAggregateFunction":
		// Its values are those of its last parameter.
		params := Split(inner)
		if len(params) > 1 {
			t = Parse(params[len(params)-1])
		}
	case "Nested":
		t = ArrayOf(Parse("Tuple(" + inner + ")"))
	case "Tuple":
		for _, elem := range Split(inner) {
			if m := namedElement.FindStringSubmatch(elem); m != nil {
				t.Names, elem = append(t.Names, m[1]), m[2]
			}
			t.Elems = append(t.Elems, Parse(elem))
		}
	case "Array", "Variant", "Map":
		for _, elem := range Split(inner) {
			t.Elems = append(t.Elems, Parse(elem))
		}
	default:
		t.Params = Split(inner)
	}
	return t
}

var namedElement = regexp.MustCompile(`(?s)^(\w+|\x60(?:\\.|[^\x60\\])*\x60)\s+(\w.*)$`)

// Split cuts a list at the commas that are outside brackets and quotes.
func Split(list string) (items []string) {
	var quote byte
	depth, start := 0, 0
	for i := 0; i < len(list); i++ {
		switch c := list[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '\'' || c == '`' || c == '"':
			quote = c
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			if depth--; depth < 0 {
				// The list was the inside of a bracket, and this is its end.
				list = list[:i]
			}
		case c == ',' && depth == 0:
			items, start = append(items, strings.TrimSpace(list[start:i])), i+1
		}
	}
	if last := strings.TrimSpace(list[start:]); last != "" {
		items = append(items, last)
	}
	return items
}

var unescaper = strings.NewReplacer(`\\`, `\`, `\'`, `'`, "\\`", "`", `\n`, "\n", `\t`, "\t", `\r`, "\r", `\0`, "\x00", `\b`, "\b", `\f`, "\f")

// Unquote returns the text of a string or name that the server has quoted, and anything else as it is.
func Unquote(spelling string) string {
	if n := len(spelling); n >= 2 && (spelling[0] == '\'' || spelling[0] == '`') && spelling[n-1] == spelling[0] {
		return unescaper.Replace(spelling[1 : n-1])
	}
	return spelling
}

// ArrayOf returns the type of arrays of elem.
func ArrayOf(elem Type) Type { return Type{Name: "Array", Elems: []Type{elem}} }

// VariantOf returns the type that holds any of these, or NULL.
func VariantOf(elems ...Type) Type {
	elems = slices.SortedFunc(slices.Values(elems), func(a, b Type) int { return strings.Compare(a.String(), b.String()) })
	return Type{Name: "Variant", Elems: slices.CompactFunc(elems, Type.Equal)}
}

func (t Type) String() string {
	spelling, params := t.Name, t.Params
	for i, elem := range t.Elems {
		if params = append(params, elem.String()); i < len(t.Names) {
			params[i] = t.Names[i] + " " + params[i]
		}
	}
	if len(params) > 0 {
		spelling += "(" + strings.Join(params, ", ") + ")"
	}
	if t.Nullable {
		spelling = "Nullable(" + spelling + ")"
	}
	if t.LowCardinality {
		spelling = "LowCardinality(" + spelling + ")"
	}
	return spelling
}

// Equal reports whether two types are the same.
func (t Type) Equal(other Type) bool { return t.String() == other.String() }

// Plain is the type without LowCardinality at any depth, which is how its values travel.
func (t Type) Plain() Type {
	t.LowCardinality, t.Elems = false, slices.Clone(t.Elems)
	for i, elem := range t.Elems {
		t.Elems[i] = elem.Plain()
	}
	return t
}

// TakesNull reports whether NULL is one of the type's values.
func (t Type) TakesNull() bool { return t.Nullable || t.Name == "Variant" }

// OrNull returns the nearest type that takes NULL. An Array cannot be Nullable, but it can be in a Variant.
func (t Type) OrNull() Type {
	switch t.Name {
	case "Array":
		return VariantOf(t.Plain())
	case "Variant":
		return t
	}
	t.Nullable = true
	return t
}

// Depth counts the levels of Array.
func (t Type) Depth() int {
	if t.Name != "Array" {
		return 0
	}
	return 1 + t.Elems[0].Depth()
}

// Number returns a parameter that is a number, or 0.
func (t Type) Number(i int) int {
	if i >= len(t.Params) {
		return 0
	}
	n, _ := strconv.Atoi(t.Params[i])
	return n
}

// Integer returns the size in bytes of an integer type, or 0 for any other.
func (t Type) Integer() (width int, signed bool) {
	name, unsigned := strings.CutPrefix(t.Name, "U")
	digits, isInt := strings.CutPrefix(name, "Int")
	bits, err := strconv.Atoi(digits)
	if !isInt || err != nil {
		return 0, false
	}
	return bits / 8, !unsigned
}

// Zone returns the time zone that a DateTime or DateTime64 names, or "".
func (t Type) Zone() string {
	if n := len(t.Params); n > 0 && strings.HasPrefix(t.Params[n-1], "'") {
		return Unquote(t.Params[n-1])
	}
	return ""
}

// Labels returns the values of an Enum8 or Enum16 by their labels.
func (t Type) Labels() map[string]int {
	labels := map[string]int{}
	for _, param := range t.Params {
		if at := strings.LastIndex(param, " = "); at >= 0 {
			labels[Unquote(param[:at])], _ = strconv.Atoi(param[at+3:])
		}
	}
	return labels
}
