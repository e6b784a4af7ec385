// Package rewrite replaces each value of some columns with a function of it, wherever the stream has one.
package rewrite

import (
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/convert"
	"github.com/trpipe/trpipe/internal/transform"
)

// Column is how one column is rewritten.
type Column struct {
	Place int
	// To is its type afterwards.
	To format.Type
	// New rewrites the values of new rows, and Old those that repeat earlier ones.
	New, Old convert.Func
}

// Plan has p rewrite the columns.
func Plan(config transform.Config, p *transform.Plan, columns []Column) error {
	for _, c := range columns {
		f := &p.Out.Fields[c.Place]
		if f.Backfill != nil {
			text, err := c.respell(f.Type, *f.Backfill)
			if err != nil {
				return &format.ValueError{Table: p.In.String(), Column: f.Name, Err: err}
			}
			f.Backfill = &text
		}
		if !c.To.Kind.Signed() {
			f.Sequence = nil
		}
		f.Type, f.Native, f.Default, f.Enum, f.Formal = c.To, "", "", nil, false
		p.Changed = append(p.Changed, f.Name)
	}
	if len(columns) > 0 {
		p.Batch = func(b *format.Batch, emit transform.Emit) error { return rewrite(config, b, p.Out, columns, emit) }
	}
	return nil
}

func (c Column) respell(from format.Type, text string) (string, error) {
	value, err := format.ParseText(nil, from, []byte(text))
	if err != nil {
		return "", err
	}
	if value, err = c.New(nil, value); err != nil {
		return "", err
	}
	spelt, err := format.AppendText(nil, c.To, value)
	return string(spelt), err
}

func rewrite(config transform.Config, b *format.Batch, out *format.Table, columns []Column, emit transform.Emit) error {
	var failed transform.Failures
	result := transform.Borrow(b, out, slices.Clone(b.Columns), slices.Clone(b.Old))
	for _, c := range columns {
		reject := func(row int, cause error) error { return failed.Reject(config, b, row, c.Place, cause) }
		if err := replace(&result.Columns[c.Place], c.To, c.New, reject); err != nil {
			return err
		}
		if len(b.Old) == 0 {
			continue
		}
		if err := replace(&result.Old[c.Place], c.To, c.Old, reject); err != nil {
			return err
		}
	}
	return failed.EmitRest(result, emit)
}

// replace gives a column new buffers, and leaves those that it was lent alone.
func replace(column *format.Column, to format.Type, apply convert.Func, reject func(row int, cause error) error) error {
	in, width := *column, to.Kind.Width()
	*column = format.Column{Width: width, Data: make([]byte, 0, max(len(in.Data), width*in.Len()))}
	if width == 0 {
		column.Ends = make([]byte, 0, 4*in.Len())
	}
	for row := range in.Len() {
		if mark := in.Mark(row); mark != format.Present {
			column.AppendMark(mark)
			continue
		}
		data, err := apply(column.Data, in.Value(row))
		if size := len(data) - len(column.Data); err == nil && size > format.MaxValue {
			err = format.ValueTooLarge(size)
		}
		if err == nil {
			column.Data = data
			column.End()
			continue
		}
		if err := reject(row, err); err != nil {
			return err
		}
		column.AppendMark(format.Null)
	}
	return nil
}

// EachElement returns a function on arrays of elem that applies another to their elements.
func EachElement(elem format.Type, apply convert.Func) convert.Func {
	each := func(dst []byte, _ format.Type, value []byte) ([]byte, error) { return apply(dst, value) }
	return func(dst, value []byte) ([]byte, error) { return format.MapArray(dst, elem, value, each) }
}
