// Package rowwise makes a function of one row right on a stream of changes.
//
// An operation runs its function on each row of NewRows that HasNew, and on each row of
// Batch.Old that HasOld. It gives both outcomes to Changes.Add, which works out what a
// target must do so as to hold just what the function makes of the source's rows.
package rowwise

import (
	"errors"
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/names"
)

const wholeRowsAdvice = "use tr-tail --whole-rows, or give the table REPLICA IDENTITY FULL"

// ErrUnchanged is for an Unchanged value that an operation needs. It stops the run, and is not for --rejects.
var ErrUnchanged = errors.New("an update left this value out as unchanged, and it is needed: " + wholeRowsAdvice)

// NeedWholeRows refuses a table whose updates may lack values. An operation that can drop or
// move rows needs them, since a row that starts to come out is not yet in the target.
func NeedWholeRows(operation string, t *format.Table) error {
	if t.Sparse && !t.FullOld {
		return fault.Usage("%s needs whole rows, and updates of %s may leave long values out: %s", operation, t, wholeRowsAdvice)
	}
	return nil
}

// CheckWhole fails at a row of NewRows that still has an Unchanged value.
func CheckWhole(b *format.Batch, row int) error {
	for i := range b.Columns {
		if b.After(i, row).Mark(row) == format.Unchanged {
			return b.Fault(row, i, ErrUnchanged)
		}
	}
	return nil
}

// Changing reports whether a table's rows may be updated or deleted in this stream.
func Changing(header *format.Header, t *format.Table) bool { return header.Follows || t.Copy == nil }

// Origin is the Table.Origin of what an operation leaves of a table, given whatever decides which rows those are.
func Origin(t *format.Table, decidedBy ...string) string {
	return names.Digest(append([]string{t.Origin}, decidedBy...)...)
}

// HasNew reports whether a row has new values: it is copied, inserted or updated.
func HasNew(b *format.Batch, row int) bool {
	return b.IsCopy() || b.Ops[row] == format.Insert || b.Ops[row] == format.Update
}

// HasOld reports whether a row is an update or a delete that brings its whole old row.
func HasOld(b *format.Batch, row int) bool {
	if len(b.Old) == 0 || b.Ops[row] != format.Update && b.Ops[row] != format.Delete {
		return false
	}
	sent := 0
	for i := range b.Old {
		switch b.Old[i].Mark(row) {
		case format.Unchanged:
			return false
		case format.Present, format.Null:
			sent++
		}
	}
	// Under FullOld an absent value is a field that the row did not have.
	return sent == len(b.Old) || sent > 0 && b.Table.FullOld
}

// NewRows returns a batch's new rows, with Unchanged values filled in from the old rows where those have them.
func NewRows(b *format.Batch) []format.Column {
	if len(b.Old) == 0 {
		return b.Columns
	}
	columns := slices.Clone(b.Columns)
	for i := range columns {
		if !slices.Contains(columns[i].Marks, format.Unchanged) {
			continue
		}
		columns[i] = format.Column{Width: columns[i].Width}
		for row := range b.Rows {
			columns[i].AppendFrom(b.After(i, row), row)
		}
	}
	return columns
}

// Made is what the function made of one row: any number of rows, in the columns of the table that comes out.
// The zero value says that the function was not run, as there was no row to give it.
type Made struct {
	columns  []format.Column
	from, to int
	known    bool
}

// Rows is the outcome that has the rows from one place in columns up to, but without, another.
func Rows(columns []format.Column, from, to int) Made {
	return Made{columns: columns, from: from, to: to, known: true}
}

// Nothing is the outcome for a row that was dropped. It also suits an old row that the function fails on.
func Nothing() Made { return Made{known: true} }

func (m Made) count() int { return m.to - m.from }
