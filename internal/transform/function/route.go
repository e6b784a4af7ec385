package function

import (
	"fmt"
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/transform/rowwise"
)

// source is a table whose rows go through the function.
type source struct {
	*Layout
	// planned is its shape without what a function could make untrue, such as constraints.
	planned  *format.Table
	changing bool
	// copying says that this run brings its copy, which is not yet whole, and seenWhole that it ever has.
	copying, seenWhole bool
	// drops says that some row has not come out as exactly one.
	drops bool
	// routes starts with the one to its own table. byNS finds them by any spelling.
	routes []*route
	byNS   map[string]*route
}

// route carries the rows of one source to one output.
type route struct {
	source *source
	output *output
	// complete says that the output has all of the source's columns.
	complete bool

	// The rest is for one shape of the output.
	table *format.Table
	// from has the source's place for each column, or -1. respelt marks those whose type is another there.
	from    []int
	respelt []bool
	key     []int
	changes *rowwise.Changes
	// added counts rows since changes was last measured.
	added int
	// after and before hold what was made of one change's new and old rows.
	after, before *format.Batch
	edits         []*Edit
	spelt         []byte
}

// fit widens the output for a result.
func (r *route) fit(result Result) error {
	if !r.complete {
		r.inherit(result)
	}
	for _, edit := range result.Edits {
		if err := r.output.fit(edit); err != nil {
			return err
		}
	}
	return nil
}

// inherit gives the output those of the source's columns that a result keeps.
func (r *route) inherit(result Result) {
	o := r.output
	r.complete = true
	for _, f := range r.source.planned.Fields {
		switch place, known := o.places[f.Name]; {
		case known && f.Nullable && !o.declared[f.Name]:
			o.allowNull(place)
		case known:
		case slices.ContainsFunc(result.Edits, func(e Edit) bool { return e.Raw == nil && e.Name == f.Name }):
			r.complete = false
		default:
			o.inherit(f)
		}
	}
	if o.owner == r.source {
		return
	}
	for place, f := range o.draft.Fields {
		if r.source.Place(f.Name) < 0 {
			o.allowNull(place)
		}
	}
}

// bind readies the route for the output's present shape.
func (r *route) bind(operation string) (err error) {
	t, in := r.output.table, r.source.Table
	if r.table == t {
		return nil
	}
	r.table, r.from, r.respelt, r.edits = t, nil, nil, make([]*Edit, len(t.Fields))
	r.key, r.after, r.before = t.KeyIndexes(), format.NewBatch(t), format.NewBatch(t)
	for _, f := range t.Fields {
		place := r.source.Place(f.Name)
		r.from, r.respelt = append(r.from, place), append(r.respelt, place >= 0 && !in.Fields[place].Type.Equal(f.Type))
	}
	// Whether Unchanged values may pass is known only row by row, so the assembler sees to it.
	r.changes, err = rowwise.New(operation, rowwise.Shape{In: in, Out: t, Changing: r.source.changing, KeepsRows: true})
	return err
}

// append adds a result of m to rows. Its error is for the column of the source that it names, or -1.
func (r *route) append(rows *format.Batch, m *Message, result Result) (column int, err error) {
	clear(r.edits)
	for i := range result.Edits {
		if place, known := r.output.places[result.Edits[i].Name]; known {
			r.edits[place] = &result.Edits[i]
		}
	}
	for i, from := range r.from {
		c := &rows.Columns[i]
		switch edit := r.edits[i]; {
		case edit != nil:
			err = r.appendEdit(c, i, m, *edit)
		case from < 0:
			c.AppendMark(format.Absent)
		case r.respelt[i] && m.column(from).Mark(m.row) == format.Present:
			value, _ := m.Value(from)
			if r.spelt, err = format.AppendJSON(r.spelt[:0], m.Table.Fields[from].Type, value, format.Plain); err == nil {
				err = r.appendEdit(c, i, m, Edit{Raw: r.spelt, exact: true})
			}
		default:
			c.AppendFrom(m.column(from), m.row)
		}
		if err != nil && from < 0 {
			return from, fmt.Errorf("the new field %q: %w", r.table.Fields[i].Name, err)
		} else if err != nil {
			return from, err
		}
	}
	rows.Rows++
	return -1, nil
}

func (r *route) appendEdit(c *format.Column, place int, m *Message, edit Edit) error {
	switch {
	case edit.Raw == nil:
		c.AppendMark(format.Absent)
		return nil
	case edit.Raw[0] == 'n':
		c.AppendMark(format.Null)
		return nil
	}
	var was []byte
	if from := r.from[place]; from >= 0 && m.Table.Fields[from].Type.Kind == format.Decimal {
		if value, mark := m.Value(from); mark == format.Present {
			was = value
		}
	}
	data, err := appendValue(c.Data, r.table.Fields[place].Type, edit, was)
	if err == nil {
		c.Data = data
		c.End()
	}
	return err
}

// moves reports whether a result may have a key that another row of the stream has too.
func (r *route) moves(result Result) bool {
	key := r.table.Key
	return r.output.owner != r.source || !slices.Equal(key, r.source.Table.Key) ||
		slices.ContainsFunc(result.Edits, func(e Edit) bool { return slices.Contains(key, e.Name) })
}

func empty(rows *format.Batch) {
	rows.Rows = 0
	for i := range rows.Columns {
		rows.Columns[i].Truncate(0)
	}
}

func made(rows *format.Batch) rowwise.Made { return rowwise.Rows(rows.Columns, 0, rows.Rows) }
