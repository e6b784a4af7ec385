package block

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/trpipe/trpipe/adaptors/ch/chtype"
	"github.com/trpipe/trpipe/adaptors/ch/session"
	"github.com/trpipe/trpipe/format"
)

// Misfit is a value that a column cannot hold.
type Misfit struct {
	Row int
	Err error
	// Wider is the nearest type that could, if the fault is a NULL or an array's dimensions.
	Wider *chtype.Type
}

// Encoder lays out columns of one stream type as one ClickHouse type. It is for one goroutine.
type Encoder struct {
	// TypeName is the type that the bytes are in.
	TypeName string
	to       chtype.Type
	values   layout
}

// layout appends all the rows of a column, with something harmless for each marked one.
type layout interface {
	append(dst []byte, c *format.Column, rows int) ([]byte, *Misfit)
}

// NewEncoder fails if no value of the one type could become one of the other.
func NewEncoder(from format.Type, to chtype.Type, server *session.Server) (e *Encoder, err error) {
	e = &Encoder{TypeName: to.Plain().String(), to: to}
	switch to.Name {
	case "Array":
		e.values, err = newArrays(from, to, server)
	case "Variant":
		e.values, err = newVariants(from, to, server)
	case "Map", "Tuple":
		e.values, err = newComposites(from, to, server)
	case "JSON":
		// The server parses it.
		e.TypeName = chtype.Type{Name: "String", Nullable: to.Nullable}.String()
		if e.values = (&scalars{put: putString, blank: []byte("\x02{}")}); from.Kind != format.JSON || !server.SameKind {
			err = cannotWrite(from, to)
		}
	default:
		e.values, err = newScalars(from, to, server)
	}
	return e, err
}

func cannotWrite(from format.Type, to chtype.Type) error {
	return fmt.Errorf("%s cannot be written to %s exactly", from, to)
}

var errUnchanged = errors.New("the change does not carry this value, and there is no row to take it from")

// Append appends a column. Rows with the mark blank, if that is not Present, get a value that nobody will read.
// Absent otherwise counts as NULL.
func (e *Encoder) Append(dst []byte, c *format.Column, rows int, blank format.Mark) ([]byte, *Misfit) {
	start, takesNull := len(dst), e.to.TakesNull()
	if e.to.Nullable {
		dst = append(dst, make([]byte, rows)...)
	}
	for row, mark := range c.Marks {
		switch {
		case mark == format.Present:
		case mark == format.Unchanged && mark != blank:
			return nil, &Misfit{Row: row, Err: errUnchanged}
		case e.to.Nullable:
			dst[start+row] = 1
		case mark != blank && !takesNull:
			return nil, &Misfit{Row: row, Err: errors.New("it does not take NULL"), Wider: new(e.to.OrNull())}
		}
	}
	return e.values.append(dst, c, rows)
}

// scalars is the layout of every type that holds one value.
type scalars struct {
	// put appends one value. It is nil where the stream's bytes are already right.
	put func(dst, value []byte) ([]byte, error)
	// blank stands in for a marked row.
	blank []byte
}

func (s *scalars) append(dst []byte, c *format.Column, rows int) (_ []byte, _ *Misfit) {
	switch {
	case s.put == nil && c.Width > 0:
		return append(dst, c.Data...), nil
	case s.put == nil:
		return appendStrings(dst, c), nil
	}
	dst = slices.Grow(dst, rows*len(s.blank))
	for row := range rows {
		if c.Mark(row) != format.Present {
			dst = append(dst, s.blank...)
			continue
		}
		var err error
		if dst, err = s.put(dst, c.Value(row)); err != nil {
			return nil, &Misfit{Row: row, Err: err}
		}
	}
	return dst, nil
}

// appendStrings puts each value after its length.
func appendStrings(dst []byte, c *format.Column) []byte {
	const short = 32
	data, at := c.Data, len(dst)
	// A length takes one byte, and at most one more for each 128 of its value.
	dst = slices.Grow(dst, len(data)+len(c.Ends)/4+len(data)/128+short)
	dst = dst[:cap(dst)]
	start := 0
	for ends := c.Ends; len(ends) >= 4; ends = ends[4:] {
		end := int(binary.LittleEndian.Uint32(ends))
		if size := end - start; size <= short && start+short <= len(data) {
			// Moving a fixed size needs no call; the next value overwrites the excess.
			dst[at] = byte(size)
			*(*[short]byte)(dst[at+1:]) = [short]byte(data[start:])
			at += 1 + size
		} else {
			at += binary.PutUvarint(dst[at:], uint64(size))
			at += copy(dst[at:], data[start:end])
		}
		start = end
	}
	return dst[:at]
}
