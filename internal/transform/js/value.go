package js

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dop251/goja"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/transform/function"
)

// fromColumn makes the value that JSON.parse would make of a message, with short cuts for the commonest.
// It runs within the script, and so throws.
func (s *script) fromColumn(t format.Type, value []byte) goja.Value {
	switch t.Kind {
	case format.Text:
		return s.vm.ToValue(string(value))
	case format.Bool:
		return s.vm.ToValue(value[0] != 0)
	case format.Float64:
		return s.vm.ToValue(format.Float(value))
	}
	text, err := function.Spell(s.text[:0], t, value)
	if err != nil {
		panic(s.vm.NewGoError(err))
	}
	s.text = text
	if t.Kind >= format.Int8 && t.Kind <= format.Decimal && text[0] != '{' {
		// NaN and the infinities are strings in JSON, and numbers here.
		number, _ := strconv.ParseFloat(string(bytes.Trim(text, `"`)), 64)
		return s.vm.ToValue(number)
	}
	if text[0] == '"' && bytes.IndexByte(text, '\\') < 0 {
		return s.vm.ToValue(string(text[1 : len(text)-1]))
	}
	parse := s.parse
	if bytes.Contains(text, []byte(function.ExactMember)) {
		parse = s.parseExact
	}
	parsed, err := parse(goja.Undefined(), s.vm.ToValue(string(text)))
	if err != nil {
		panic(err)
	}
	return parsed
}

// toJSON spells a value for a column of a kind, or 0 for a new one. It returns nil for what JSON leaves out.
// The result lasts until the script runs again.
func (s *script) toJSON(value goja.Value, kind format.Kind) (_ []byte, err error) {
	switch {
	case value == nil || goja.IsUndefined(value):
		return nil, nil
	case goja.IsNull(value):
		return []byte("null"), nil
	case goja.IsNumber(value):
		return s.numberToJSON(value, kind)
	case goja.IsString(value):
		// Half of a surrogate pair reads as RuneError, and only stringify keeps it.
		if text := value.String(); !strings.ContainsRune(text, utf8.RuneError) {
			s.text, err = format.AppendJSONString(s.text[:0], []byte(text))
			return s.text, err
		}
	}
	if _, isObject := value.(*goja.Object); !isObject && value.ExportType() == reflect.TypeFor[bool]() {
		return strconv.AppendBool(s.text[:0], value.ToBoolean()), nil
	}
	text, err := s.stringify(goja.Undefined(), value)
	if exception, thrown := errors.AsType[*goja.Exception](err); thrown {
		return nil, errors.New(exception.Value().String())
	}
	if err != nil || goja.IsUndefined(text) {
		return nil, err
	}
	return []byte(text.String()), nil
}

func (s *script) numberToJSON(value goja.Value, kind format.Kind) ([]byte, error) {
	switch f := value.ToFloat(); {
	case math.Abs(f) < 1e21 && (f == 0 || math.Abs(f) >= 1e-6):
		if f == 0 && kind != format.Float32 && kind != format.Float64 {
			f = 0 // rather than -0
		}
		s.text = strconv.AppendFloat(s.text[:0], f, 'f', -1, 64)
	case math.Abs(f) <= math.MaxFloat64:
		s.text = strconv.AppendFloat(s.text[:0], f, 'e', -1, 64)
	case kind == format.Float32 || kind == format.Float64:
		s.text = strconv.AppendQuote(s.text[:0], value.String())
	default:
		return nil, errors.New("it is " + value.String())
	}
	return s.text, nil
}
