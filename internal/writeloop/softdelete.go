package writeloop

import (
	"cmp"
	"slices"
	"time"

	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/fault"
)

const softDeleteColumn = "_deleted_at"

// planSoftDelete adds the column that says when a row was deleted.
func planSoftDelete(t *adaptors.Table) error {
	if len(t.Key) == 0 {
		return fault.Usage("--soft-delete needs a key to find a row by, and table %s has none", t.Stream)
	}
	switch has := t.Stream.Index(softDeleteColumn) >= 0; {
	case has && t.Stream.SoftDelete == softDeleteColumn:
		t.SoftDelete = softDeleteColumn
		return nil
	case has:
		return fault.Usage("--soft-delete adds the column %s, which table %s already has", softDeleteColumn, t.Stream)
	}
	t.SoftDelete, t.Stream = softDeleteColumn, t.Stream.Clone()
	t.Stream.SoftDelete, t.Stream.Sparse = softDeleteColumn, true
	t.Stream.Fields = append(t.Stream.Fields, format.Field{Name: softDeleteColumn, Type: format.Type{Kind: format.TimestampTZ, Scale: 6}, Nullable: true})
	// A deleted row keeps its values, which a living row may then take.
	t.Stream.Definitions = slices.DeleteFunc(t.Stream.Definitions, func(d format.Definition) bool { return d.Kind != format.DefinesIndex })
	return nil
}

// checkSoftDelete refuses to go on without the flag, since a row that came back would stay marked as deleted.
func checkSoftDelete(t *table) error {
	if t.progress.SoftDelete && t.SoftDelete == "" && t.Found.HasRows {
		return fault.Usage("table %s has been written with --soft-delete: give it again, or drop the table in the target and copy it again after tr-state resync", t)
	}
	return nil
}

// softDelete turns deletes into updates of that column, for a table that has it.
func softDelete(t *table, b *format.Batch) *format.Batch {
	at := t.Stream.Index(t.SoftDelete)
	// Replayed rejects bring the column with them.
	brought := at < len(b.Columns)
	if t.SoftDelete == "" || brought && b.IsCopy() {
		return b
	}
	out := format.NewBatch(t.Stream)
	deletedAt := &out.Columns[at]
	if b.IsCopy() {
		for range b.Rows {
			deletedAt.AppendMark(format.Null)
		}
		return b.With(t.Stream, append(slices.Clone(b.Columns), *deletedAt), nil)
	}
	key := t.source.KeyIndexes()
	for row := range b.Rows {
		change := b.Change(row)
		if change.Op == format.Delete {
			for i := range b.Columns {
				if slices.Contains(key, i) {
					out.Columns[i].AppendFrom(b.Before(i, row), row)
				} else if i != at {
					out.Columns[i].AppendMark(format.Unchanged)
				}
			}
			deletedAt.Append(format.MomentOfMicros(cmp.Or(change.Time, time.Now().UnixMicro())).Append(nil))
			change.Op = format.Update
		} else {
			for i := range b.Columns {
				out.Columns[i].AppendFrom(&b.Columns[i], row)
			}
			for i := range b.Old {
				out.OldColumns()[i].AppendFrom(&b.Old[i], row)
			}
			if !brought {
				deletedAt.AppendMark(format.Null)
			}
		}
		out.EndChange(change)
	}
	b.Release()
	return out
}
