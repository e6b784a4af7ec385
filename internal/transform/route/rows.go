package route

import (
	"errors"
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/transform"
)

// step is what one row of the input does to one branch.
type step struct {
	row    int32
	action action
}

type action uint8

const (
	pass   action = iota // the change as it is
	arrive               // an insert of the row as it is after the change
	leave                // a delete of the row as it was before
)

func (b *branch) add(row int, a action) { b.steps = append(b.steps, step{int32(row), a}) }

// mostSteps bounds the memory for changes that go to every branch.
const mostSteps = 1 << 20

func (r *router) route(in *format.Batch, emit transform.Emit) error {
	from := 0
	for row := range in.Rows {
		if err := r.place(in, row, emit); err != nil {
			if cause, ofRow := errors.AsType[rowError](err); ofRow {
				err = r.op.Config.Reject(in, row, r.column, cause.error)
			}
			if err != nil {
				return err
			}
		}
		if !in.IsCopy() && (row-from)*len(r.branches) > mostSteps {
			if err := r.flush(in, emit); err != nil {
				return err
			}
			from = row
		}
	}
	return r.flush(in, emit)
}

func (r *router) place(in *format.Batch, row int, emit transform.Emit) error {
	switch in.Change(row).Op {
	case format.Insert:
		to, err := r.findOrAdd(&in.Columns[r.column], row, emit)
		if err == nil {
			to.add(row, pass)
		}
		return err
	case format.Update:
		return r.placeUpdate(in, row, emit)
	case format.Delete:
		from, err := r.origin(in, row, emit)
		switch {
		case err != nil:
			return err
		case from != nil:
			from.add(row, pass)
			return nil
		}
	}
	return r.toAllBut(nil, row, pass)
}

func (r *router) placeUpdate(in *format.Batch, row int, emit transform.Emit) error {
	after := in.After(r.column, row)
	if after.Mark(row) == format.Unchanged {
		return rowError{errNoValue}
	}
	to, err := r.findOrAdd(after, row, emit)
	if err != nil {
		return err
	}
	from, err := r.origin(in, row, emit)
	switch {
	case err != nil:
		return err
	case from == to:
		to.add(row, pass)
		return nil
	}
	for i := range in.Columns {
		if in.After(i, row).Mark(row) == format.Unchanged {
			return rowError{errSparse}
		}
	}
	if from != nil {
		from.add(row, leave)
		to.add(row, arrive)
		return nil
	}
	// A whole row updates its table whether it is there or not.
	if err := r.toAllBut(to, row, leave); err != nil {
		return err
	}
	to.add(row, pass)
	return nil
}

// origin returns the branch that a row was in before a change, or nil if it must be looked for by key in all.
func (r *router) origin(in *format.Batch, row int, emit transform.Emit) (*branch, error) {
	before, keyed := in.Before(r.column, row), len(r.source.Key) > 0
	if len(in.Old) == 0 || before != &in.Old[r.column] {
		switch {
		case isKey(r.source, r.column):
		case keyed:
			return nil, nil
		case !r.source.FullOld:
			return nil, rowError{errNoValue}
		}
	}
	from, err := r.findOrAdd(before, row, emit)
	if _, setAside := errors.AsType[rowError](err); setAside && keyed {
		// That value never had a table, so the row is wherever an earlier one left it.
		return nil, nil
	}
	return from, err
}

func (r *router) toAllBut(except *branch, row int, a action) error {
	if len(r.op.values) == 0 && r.op.copies.whole(r.source) == nil {
		return rowError{errUnknownTables}
	}
	for _, b := range r.branches {
		if b != except {
			b.add(row, a)
		}
	}
	return nil
}

func (r *router) flush(in *format.Batch, emit transform.Emit) error {
	out := &r.op.scratch
	for _, b := range r.branches {
		if len(b.steps) == 0 {
			continue
		}
		out.Reset(b.table)
		for _, s := range b.steps {
			appendStep(out, in, s)
		}
		b.steps = b.steps[:0]
		if err := emit(out); err != nil {
			return err
		}
	}
	return nil
}

func appendStep(out, in *format.Batch, s step) {
	row := int(s.row)
	if s.action == pass {
		out.AppendRow(in, row)
		return
	}
	change := in.Change(row)
	if s.action == arrive {
		change.Op = format.Insert
		for i := range out.Columns {
			out.Columns[i].AppendFrom(in.After(i, row), row)
		}
	} else {
		change.Op = format.Delete
		old := out.OldColumns()
		for i := range old {
			if before := in.Before(i, row); before != &in.Columns[i] || isKey(in.Table, i) {
				old[i].AppendFrom(before, row)
			}
		}
	}
	out.EndChange(change)
}

func isKey(t *format.Table, column int) bool { return slices.Contains(t.Key, t.Fields[column].Name) }
