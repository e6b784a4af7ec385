package block

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/trpipe/trpipe/adaptors/ch/chtype"
	"github.com/trpipe/trpipe/adaptors/ch/session"
	"github.com/trpipe/trpipe/format"
)

// part is the keys or the values of a Map, or one element of a Tuple.
type part struct {
	// name is empty unless a Tuple names it.
	name   string
	typ    format.Type
	values format.Column
}

// partsOf describes a Map or a Tuple. In the stream it is a JSON object, or a list for a Tuple without names.
func partsOf(t chtype.Type) []part {
	parts := make([]part, len(t.Elems))
	for i, elem := range t.Elems {
		if parts[i].typ, _ = elem.Stream(false); i < len(t.Names) {
			parts[i].name = chtype.Unquote(t.Names[i])
		}
	}
	return parts
}

// composites is the layout of a Map or a Tuple: for a Map where each ends, then each part as a column.
type composites struct {
	to       chtype.Type
	parts    []part
	encoders []*Encoder
	// counts has, for each row, the entries up to its end.
	counts  []int
	text    bytes.Buffer
	decoder jsontext.Decoder
	name    []byte
}

func newComposites(from format.Type, to chtype.Type, server *session.Server) (*composites, error) {
	if _, known := to.Stream(false); !known || from.Kind != format.JSON {
		return nil, cannotWrite(from, to)
	}
	c := &composites{to: to, parts: partsOf(to)}
	for i, p := range c.parts {
		encoder, err := NewEncoder(p.typ, to.Elems[i], server)
		if err != nil {
			return nil, err
		}
		c.encoders = append(c.encoders, encoder)
	}
	return c, nil
}

func (c *composites) append(dst []byte, column *format.Column, rows int) ([]byte, *Misfit) {
	c.counts = c.counts[:0]
	for i := range c.parts {
		c.parts[i].values.Reset(c.parts[i].typ.Kind)
	}
	isMap := c.to.Name == "Map"
	for row := range rows {
		if column.Mark(row) == format.Present {
			if err := c.add(column.Value(row), isMap); err != nil {
				return nil, &Misfit{Row: row, Err: err}
			}
		} else if !isMap {
			for i := range c.parts {
				c.parts[i].values.AppendMark(format.Unchanged)
			}
		}
		if c.counts = append(c.counts, c.parts[0].values.Len()); isMap {
			dst = binary.LittleEndian.AppendUint64(dst, uint64(c.counts[row]))
		}
	}
	for i, encoder := range c.encoders {
		var misfit *Misfit
		if dst, misfit = encoder.Append(dst, &c.parts[i].values, c.parts[i].values.Len(), format.Unchanged); misfit != nil {
			row, _ := slices.BinarySearch(c.counts, misfit.Row+1)
			return nil, &Misfit{Row: row, Err: fmt.Errorf("in an element: %w", misfit.Err)}
		}
	}
	return dst, nil
}

func (c *composites) add(value []byte, isMap bool) (err error) {
	c.text.Reset()
	c.text.Write(value)
	c.decoder.Reset(&c.text, jsontext.AllowDuplicateNames(isMap))
	misshapen := func() error { return fmt.Errorf("%s does not have its shape", excerpt(format.Text, value)) }
	opening, isObject := jsontext.Kind('['), isMap || len(c.to.Names) > 0
	if isObject {
		opening = '{'
	}
	if token, err := c.decoder.ReadToken(); err != nil || token.Kind() != opening {
		return misshapen()
	}
	count := 0
	for next := c.decoder.PeekKind(); next != '}' && next != ']'; next = c.decoder.PeekKind() {
		place := count
		if count++; isObject {
			if place, err = c.member(isMap); err != nil {
				return err
			}
		}
		raw, err := c.decoder.ReadValue()
		if err != nil || place < 0 || place >= len(c.parts) {
			return misshapen()
		}
		p := &c.parts[place]
		if raw.Kind() == 'n' {
			p.values.AppendMark(format.Null)
			continue
		}
		if p.values.Data, err = format.ParseJSON(p.values.Data, p.typ, raw, format.Plain); err != nil {
			return err
		}
		p.values.End()
	}
	if !isMap && count != len(c.parts) {
		return misshapen()
	}
	return nil
}

// member reads a name, and returns the part that its value goes to, or -1.
func (c *composites) member(isMap bool) (int, error) {
	raw, err := c.decoder.ReadValue()
	if err != nil {
		return 0, err
	}
	if c.name, err = jsontext.AppendUnquote(c.name[:0], raw); err != nil || !isMap {
		return slices.IndexFunc(c.parts, func(p part) bool { return p.name == string(c.name) }), err
	}
	keys := &c.parts[0]
	keys.values.Data, err = format.ParseText(keys.values.Data, keys.typ, c.name)
	keys.values.End()
	return 1, err
}
