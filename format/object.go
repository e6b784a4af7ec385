package format

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// ErrNotJSON starts the report of a syntax error, which goes on to quote from the input.
var ErrNotJSON = errors.New("not valid JSON")

// ObjectReader walks the members of JSON objects without allocating.
type ObjectReader struct {
	buffer  bytes.Buffer
	decoder jsontext.Decoder
}

// Each calls visit with each member's name and raw value, which are part of object unless the name has escapes.
func (r *ObjectReader) Each(object []byte, visit func(name, raw []byte) error) error {
	if jsontext.Value(object).Kind() != '{' {
		return errors.New("not a JSON object")
	}
	r.buffer = *bytes.NewBuffer(object)
	r.decoder.Reset(&r.buffer, anyJSON)
	_, _ = r.decoder.ReadToken() // the brace, as checked
	next := func() ([]byte, error) {
		raw, err := r.decoder.ReadValue()
		if err != nil {
			// Not wrapped: an EOF within a line is damage, not a cut stream.
			return nil, fmt.Errorf("%w: %s", ErrNotJSON, err.Error())
		}
		end := int(r.decoder.InputOffset())
		return object[end-len(raw) : end], nil
	}
	for r.decoder.PeekKind() != '}' {
		name, err := next()
		if err != nil {
			return err
		}
		if bytes.IndexByte(name, '\\') < 0 {
			name = name[1 : len(name)-1]
		} else if name, err = jsontext.AppendUnquote(nil, name); err != nil {
			return err
		}
		raw, err := next()
		if err == nil {
			err = visit(name, raw)
		}
		if err != nil {
			return err
		}
	}
	if _, err := r.decoder.ReadToken(); err != nil || len(bytes.TrimSpace(object[r.decoder.InputOffset():])) > 0 {
		return errors.New("not valid JSON: more follows the object")
	}
	return nil
}
