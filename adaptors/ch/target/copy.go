package target

import (
	"context"

	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/names"
)

func (w *writer) Copy(ctx context.Context, plan *adaptors.Table, rows *format.Batch) error {
	t := w.tables[plan.Name]
	if rows.Rows == 0 {
		return nil
	}
	b, err := w.encodeWidening(ctx, t, rows, format.Present)
	if err != nil {
		return err
	}
	into := t.dest
	if t.collides && len(t.Key) > 0 && (t.matching == byDeleting || t.matching == unmatched && t.Resumed && t.aside()) {
		if t.inbox == nil {
			if t.inbox, err = w.createScratch(ctx, t, t.writes.columns(), redo{Overwrites: true}); err != nil {
				return t.fail(err)
			}
		}
		into = t.inbox
	}
	if !w.config.Careful {
		part := rows.Part
		rows.Release()
		return w.lanes.send(t, into, part, b)
	}
	defer b.Release()
	if err := w.insert(ctx, into, names.NewID(), b); err != nil {
		return t.fail(err)
	}
	return w.settle(ctx, t)
}

func (w *writer) Copied(_ context.Context, plan *adaptors.Table) error {
	w.lanes.end(w.tables[plan.Name])
	return nil
}

// settle waits until every copied row so far is in dest.
func (w *writer) settle(ctx context.Context, t *table) error {
	if err := w.lanes.flush(t); err != nil || t.inbox == nil {
		return err
	}
	inbox := t.inbox
	t.inbox = nil
	return t.fail(w.carryOut(ctx, t, inbox))
}

func (w *writer) HasRows(ctx context.Context, plan *adaptors.Table) (bool, error) {
	t := w.tables[plan.Name]
	// A DELETE leaves no tombstone, so such a table may empty at any time.
	if !t.dest.isMergeTree() || t.matching != unmatched && (t.matching == byDeleting || !t.writes.buries()) {
		return false, nil
	}
	if err := w.settle(ctx, t); err != nil {
		return false, err
	}
	filled, err := w.holdsRows(ctx, t.dest)
	if err == nil && !filled && t.aside() && t.live != nil && !t.Replacing && t.Resumed {
		// A crash may have come just after its parts were moved.
		return w.holdsRows(ctx, t.live)
	}
	return filled, err
}
