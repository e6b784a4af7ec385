package changeset

import (
	"errors"

	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/format"
)

// collapseKeyless treats the table as a bag of rows: a delete cancels one equal insert, or removes one stored row.
func collapseKeyless(net *Net, batches []*format.Batch) error {
	all := make([]int, len(net.Upserts.Columns))
	for i := range all {
		all[i] = i
	}
	var added []ref
	pending := map[string][]int{}
	var buffer []byte
	for _, b := range batches {
		for row := range b.Rows {
			op := b.Ops[row]
			if op == format.Truncate {
				clear(pending)
				added, net.Truncate = nil, new(b.Change(row))
				net.Deletes.Reset(net.Deletes.Table)
				continue
			}
			if op != format.Insert {
				for i := range all {
					if len(b.Old) == 0 || b.Old[i].Mark(row) > format.Null {
						return adaptors.Refusal(b.Fault(row, i, errors.New("the table has no key, and a change lacks this old value")))
					}
				}
				buffer = AppendKey(buffer[:0], all, row, b.Before)
				if twins := pending[string(buffer)]; len(twins) > 0 {
					added[twins[len(twins)-1]].batch = nil
					pending[string(buffer)] = twins[:len(twins)-1]
				} else {
					appendWhole(net.Deletes, format.Delete, b, row, b.Before)
				}
			}
			if op != format.Delete {
				buffer = AppendKey(buffer[:0], all, row, b.After)
				pending[string(buffer)] = append(pending[string(buffer)], len(added))
				added = append(added, ref{batch: b, row: int32(row)})
			}
		}
	}
	for _, r := range added {
		if r.batch != nil {
			appendWhole(net.Upserts, format.Insert, r.batch, int(r.row), r.batch.After)
		}
	}
	return nil
}

func appendWhole(out *format.Batch, op format.Op, b *format.Batch, row int, side func(column, row int) *format.Column) {
	for i := range out.Columns {
		out.Columns[i].AppendFrom(side(i, row), row)
	}
	change := b.Change(row)
	change.Op = op
	out.EndChange(change)
}
