package route

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/names"
	"github.com/trpipe/trpipe/internal/transform"
)

// router splits one shape of a table into branches.
type router struct {
	op     *operation
	source *format.Table
	column int

	branches []*branch
	byValue  map[string]*branch
	spelling []byte
}

// branch is the table of one value.
type branch struct {
	value string
	table *format.Table
	// steps is what the batch at hand does to it.
	steps []step
}

func (o *operation) newRouter(p *transform.Plan, column int, earlier *router) (*router, error) {
	r := &router{op: o, source: p.In, column: column, byValue: map[string]*branch{}}
	if err := r.check(); err != nil {
		return nil, err
	}
	values := o.values
	if earlier != nil {
		values = nil
		for _, b := range earlier.branches {
			values = append(values, b.value)
		}
	}
	for _, value := range values {
		if r.byValue[value] != nil {
			continue
		}
		// A late table's copy may still be in progress when the source's no longer is.
		wholeCopy := r.source.Copy
		if earlier != nil && o.copies.owed {
			wholeCopy = cmp.Or(wholeCopy, earlier.byValue[value].table.Copy)
		}
		if _, err := r.addBranch(value, wholeCopy); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *router) check() error {
	t, f, follows := r.source, &r.source.Fields[r.column], r.op.Config.Header.Follows
	switch {
	case f.Type.Kind >= format.JSON:
		return fault.Usage("route: %s.%s is %s, which cannot name a table: take a value out of it with flatten or set", t, f.Name, f.Type)
	case follows && len(r.op.values) == 0 && t.Copy == nil && r.op.copies.whole(t) == nil:
		return r.op.needsValues("a tail that has not copied " + t.String())
	case follows && t.Sparse && !t.FullOld && !isKey(t, r.column):
		return fault.Usage("route: %s: %w", t, errSparse)
	}
	return nil
}

// findColumn returns the column's place in the table's next shape, under any name, or -1.
func (r *router) findColumn(next *format.Table) int {
	was := &r.source.Fields[r.column]
	if i := slices.IndexFunc(next.Fields, func(f format.Field) bool { return f.ID == was.ID }); i >= 0 && was.ID != 0 && next.ID == r.source.ID {
		return i
	}
	return next.Index(was.Name)
}

func (r *router) addBranch(value string, wholeCopy *format.Copy) (*branch, error) {
	t := r.source.Clone()
	t.Name, t.Copy, t.Rows = r.op.template.name(r.source.Name, value), wholeCopy, 0
	if t.Name == "" {
		return nil, fault.Usage("route: a value of %s would give a table no name: put some text in the template", r.source)
	}
	if t.ID != "" {
		t.ID = names.Digest(t.ID, value)
	}
	if t.Origin != "" {
		t.Origin = names.Digest(t.Origin, r.op.template.column, value)
	}
	t.Fields[r.column].NamesTable = true
	if !isKey(t, r.column) {
		t.Unmergeable = "route may have sent some of them to another table this time, so they would show in both"
	}
	// The names of indexes would clash between the branches, and their counters would hand out the same numbers.
	t.Definitions = nil
	for i := range t.Fields {
		if f := &t.Fields[i]; f.Sequence != nil {
			f.Sequence, f.Default = nil, ""
		}
	}
	b := &branch{value: value, table: t}
	r.branches, r.byValue[value] = append(r.branches, b), b
	return b, r.op.claim(t, r.source)
}

// find returns the branch of a row's value, or nil if there is none. It leaves the value's text in spelling.
func (r *router) find(c *format.Column, row int) (_ *branch, err error) {
	if c.Mark(row) != format.Present {
		r.spelling = append(r.spelling[:0], "null"...)
	} else if r.spelling, err = format.AppendText(r.spelling[:0], r.source.Fields[r.column].Type, c.Value(row)); err != nil {
		return nil, err
	}
	b := r.byValue[string(r.spelling)]
	if b == nil && r.op.others != "" {
		b = r.byValue[r.op.others]
	}
	return b, nil
}

// rowError is a failure that concerns one row only.
type rowError struct{ error }

// findOrAdd is find for a value that needs a table, which it describes if it is new.
func (r *router) findOrAdd(c *format.Column, row int, emit transform.Emit) (*branch, error) {
	b, err := r.find(c, row)
	switch {
	case err != nil:
		return nil, rowError{err}
	case b != nil:
		return b, nil
	case len(r.op.values) > 0:
		return nil, rowError{fmt.Errorf("route: --values lacks %s: add it, or give --others", format.Excerpt(format.Type{Kind: format.Text}, r.spelling))}
	case len(r.branches) >= r.op.maxTables:
		return nil, rowError{fmt.Errorf("route: its values make more than %d tables: raise --max-tables, or give --values and --others", r.op.maxTables)}
	}
	copies := &r.op.copies
	if b, err = r.addBranch(string(r.spelling), cmp.Or(r.source.Copy, copies.whole(r.source))); err != nil {
		return nil, err
	}
	if err := emit(&format.Schema{Tables: []*format.Table{b.table}}); err != nil || !copies.latest[r.source.String()].sent || b.table.Copy == nil {
		return b, err
	}
	copies.owed = true
	return b, emit(&format.TableDone{Table: b.table.String()})
}

func (r *router) finishCopy(emit transform.Emit) error {
	for _, b := range r.branches {
		if err := emit(&format.TableDone{Table: b.table.String()}); err != nil {
			return err
		}
	}
	return nil
}

var (
	errSparse = errors.New("an update may leave out long values, without which its row cannot move to another table: " +
		"give tr-tail --whole-rows, or the table REPLICA IDENTITY FULL")
	errUnknownTables = errors.New("route: this change may concern tables that an earlier run made: list their values with --values")
	errNoValue       = errors.New("route: the change does not say which table its row is in")
)
