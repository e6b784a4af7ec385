package meta

import (
	"bytes"
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/transform"
)

// history turns one shape's batches into events.
type history struct {
	in, out *format.Table
	key     []int
	namer   *namer
	rows    *format.Batch
	// unchanged has the places of the values that the event being built lacks.
	unchanged []int
}

func (h *history) batch(b *format.Batch, emit transform.Emit) error {
	h.rows.Reset(h.out)
	if b.IsCopy() {
		return h.copied(b, emit)
	}
	for row := range b.Rows {
		change := b.Change(row)
		if change.Op == format.Delete || change.Op == format.Update && h.movesRow(b, row) {
			h.addOld(b, row, change)
		}
		if change.Op != format.Delete {
			h.addNew(b, row, change)
		}
		if h.rows.Full() || row == b.Rows-1 {
			if err := emit(h.rows); err != nil {
				return err
			}
			h.rows.Reset(h.out)
		}
	}
	return nil
}

func (h *history) copied(b *format.Batch, emit transform.Emit) error {
	added := h.rows.Columns[len(b.Columns):]
	for row := range b.Rows {
		event := h.describe(transform.Copied, b.Change(row))
		event.Data = h.namer.appendCopied(event.Data, b, h.key, row)
		event.End()
	}
	return emit(transform.Borrow(b, h.out, slices.Concat(b.Columns, added), nil))
}

// movesRow reports whether an update changes what identifies its row: the key, or without one any value.
func (h *history) movesRow(b *format.Batch, row int) bool {
	return len(b.Old) > 0 && (len(h.key) == 0 || slices.ContainsFunc(h.key, func(i int) bool {
		return !bytes.Equal(b.Before(i, row).Value(row), b.After(i, row).Value(row))
	}))
}

// addOld adds the delete of a change's old row.
func (h *history) addOld(b *format.Batch, row int, change format.Change) {
	for i := range b.Columns {
		from := b.Before(i, row)
		if change.Op == format.Update && !slices.Contains(h.key, i) {
			from = &b.Old[i]
		}
		if from.Mark(row) <= format.Null {
			h.rows.Columns[i].AppendFrom(from, row)
		}
	}
	h.finish(format.Delete, change)
}

func (h *history) addNew(b *format.Batch, row int, change format.Change) {
	for i := range b.Columns {
		if from := b.After(i, row); from.Mark(row) == format.Unchanged {
			h.unchanged = append(h.unchanged, i)
		} else {
			h.rows.Columns[i].AppendFrom(from, row)
		}
	}
	h.finish(change.Op, change)
}

// finish ends an event. The columns that got nothing are Absent.
func (h *history) finish(kind format.Op, change format.Change) {
	event := h.describe(kind, change)
	event.Data = h.namer.appendChange(event.Data, change.Position)
	event.End()
	change.Op = format.Insert
	h.rows.EndChange(change)
}

// describe fills in the added columns but the event's name, and returns the column for that.
func (h *history) describe(kind format.Op, change format.Change) *format.Column {
	added := h.rows.Columns[len(h.in.Fields):]
	add := func(column int, known bool, value func(dst []byte) []byte) {
		if c := &added[column]; known {
			c.Data = value(c.Data)
			c.End()
		} else {
			c.AppendMark(format.Null)
		}
	}
	add(opColumn, true, func(dst []byte) []byte { return append(dst, transform.KindName(kind)...) })
	add(timeColumn, change.Time != 0, format.MomentOfMicros(change.Time).Append)
	add(positionColumn, !change.Position.IsZero(), func(dst []byte) []byte { dst, _ = change.Position.AppendText(dst); return dst })
	add(txColumn, change.Tx != 0, func(dst []byte) []byte { return format.AppendInt(dst, int64(change.Tx), 8) })
	add(unchangedColumn, true, h.appendUnchanged)
	h.unchanged = h.unchanged[:0]
	return &added[eventColumn]
}

func (h *history) appendUnchanged(dst []byte) []byte {
	if len(h.unchanged) == 0 {
		return format.AppendArrayHeader(dst)
	}
	dst = format.AppendArrayHeader(dst, format.Dimension{Length: int32(len(h.unchanged)), Lower: 1})
	for _, i := range h.unchanged {
		dst, _ = format.AppendElement(dst, func(dst []byte) ([]byte, error) { return append(dst, h.in.Fields[i].Name...), nil })
	}
	return dst
}
