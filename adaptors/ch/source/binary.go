package source

import (
	"context"
	"fmt"
	"strings"

	"github.com/trpipe/trpipe/adaptors/ch/chtype"
	"github.com/trpipe/trpipe/format"
)

// findBinary turns to bytes each String column that holds a value which is not UTF-8. The type
// does not say which do, and the stream must know before the first row, so the server looks.
func (r *reader) findBinary(ctx context.Context, s *scan) error {
	var fields []*format.Field
	var counts []string
	for i := range s.stream.Fields {
		f := &s.stream.Fields[i]
		if out := s.outputs[f.Name]; out.guessed && f.Type.Base().Kind == format.Text {
			if test := notText(out.expression, out.typ); test != "" {
				fields, counts = append(fields, f), append(counts, "toString(countIf("+test+"))")
			}
		}
	}
	if len(fields) == 0 {
		return nil
	}
	rows, err := r.pool.Rows(ctx, s.selecting(strings.Join(counts, ", ")))
	if err != nil {
		return fmt.Errorf("table %s: %w", s.stream, err)
	}
	for i, f := range fields {
		if len(rows) > 0 && rows[0][i] != "0" {
			f.Type, _ = s.outputs[f.Name].typ.Stream(true)
			r.config.Warn("%s.%s is read as bytes, since not all its values are UTF-8; --bytes asks for that", s.stream, f.Name)
		}
	}
	return nil
}

// notText returns the condition that a value has a String which is not UTF-8, or "" for a type that needs none.
func notText(value string, t chtype.Type) string {
	switch t.Name {
	case "String":
		return "ifNull(isValidUTF8(" + value + "), 1) = 0"
	case "Array":
		element := fmt.Sprintf("_trpipe_element%d", t.Depth())
		if test := notText(element, t.Elems[0]); test != "" {
			return "arrayExists(" + element + " -> " + test + ", " + value + ")"
		}
	}
	return ""
}
