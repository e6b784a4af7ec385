package function

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/transform"
	"github.com/trpipe/trpipe/internal/transform/rowwise"
)

// assembler turns the answers for some rows of a batch into batches of the outputs.
type assembler struct {
	*catalog
	emit   transform.Emit
	source *source
	batch  *format.Batch
	// touched has the routes that hold rows of the present change.
	touched []*route
	// warned has the tables for which a dropped delete has been reported.
	warned map[*source]bool
}

// assemble goes through the results twice, so that a table changes its shape once and before any of these rows.
func (a *assembler) assemble(s span, messages []Message, emit transform.Emit) error {
	a.emit, a.source, a.batch = emit, s.source, s.batch
	for i := range messages {
		if err := a.fit(&messages[i]); err != nil {
			return err
		}
	}
	if err := a.announce(a.source, emit); err != nil {
		return err
	}
	for row := s.from; row < s.to; row++ {
		var present, before *Message
		if len(messages) > 0 && messages[0].row == row {
			present, messages = &messages[0], messages[1:]
		}
		if len(messages) > 0 && messages[0].row == row {
			before, messages = &messages[0], messages[1:]
		}
		if err := a.addRow(row, present, before); err != nil {
			return err
		}
	}
	for _, r := range a.source.routes {
		if err := r.output.keys.CheckEarly(r.table, keyRemedy(r.table)); err != nil {
			return err
		}
		if err := r.changes.Flush(emit); err != nil {
			return err
		}
	}
	return nil
}

func (a *assembler) fit(m *Message) error {
	// A delete's results say only whether it goes on. Where to is known from its key or its old row.
	if m.Op == format.Delete {
		return nil
	}
	a.source.drops = a.source.drops || len(m.Results) != 1 && !m.Ignored
	for _, result := range m.Results {
		if m.Err != nil {
			break
		}
		r, err := a.route(a.source, result.NS, false)
		if err != nil {
			return m.Fault(-1, err)
		}
		m.Err = r.fit(result)
	}
	return nil
}

// addRow takes the answers for one row. A truncate has none, and only a change with its whole old row has before.
func (a *assembler) addRow(row int, m, before *Message) error {
	b := a.batch
	for _, r := range a.touched {
		empty(r.after)
		empty(r.before)
	}
	a.touched = a.touched[:0]
	if m != nil {
		if goesOn, err := a.takePresent(m); !goesOn {
			return err
		}
	}
	if before != nil {
		// With --rejects, an old row that fails was set aside in its time, and so is not in the target.
		if column, err := a.build(before); err != nil && !a.config.Call.Flags.IsSet("rejects") {
			return b.Fault(row, column, fmt.Errorf("its old row: %w", err))
		}
	}
	routes := a.source.routes
	if b.IsCopy() || b.Ops[row] == format.Insert || before != nil {
		routes = a.touched
	}
	for _, r := range routes {
		var was rowwise.Made
		if before != nil {
			was = made(r.before)
		}
		if err := r.changes.Add(b, row, was, made(r.after)); errors.Is(err, rowwise.ErrKeyTwice) {
			return fmt.Errorf("%w: choose another with --key", err)
		} else if err != nil {
			return err
		}
		if err := a.noteAdded(r); err != nil {
			return err
		}
	}
	return nil
}

// takePresent builds the rows that a change leaves, and reports whether the change goes on to the target.
func (a *assembler) takePresent(m *Message) (goesOn bool, err error) {
	if m.Op == format.Delete {
		return a.takeDelete(m)
	}
	if column, err := a.build(m); err != nil {
		return false, a.config.Reject(a.batch, m.row, column, err)
	}
	if m.Ignored && len(m.Results) == 0 {
		return false, nil
	}
	if m.Deletes && m.Op == format.Insert && !a.batch.IsCopy() && len(m.Table.Key) > 0 {
		// As an update that leaves no row, it deletes by key.
		a.batch.Ops[m.row] = format.Update
	}
	if m.Op == format.Update && len(m.Results) > 0 && (a.source.drops || len(a.source.routes) > 1) {
		// The target may not have the row, to fill in what is Unchanged.
		err = rowwise.CheckWhole(a.batch, m.row)
	}
	return err == nil, err
}

func (a *assembler) takeDelete(m *Message) (goesOn bool, err error) {
	switch {
	case m.Ignored && m.Err == nil:
		return false, nil
	case m.Blind && len(m.Results) == 0:
		// A test of a missing field must not leave the row in the target for ever.
		if !a.warned[a.source] && !m.Watched && m.Err == nil {
			a.warned[a.source] = true
			a.config.Warn(`%s dropped a delete of %s that had only its key, so it is applied all the same; to ignore one, set op to "noop"`, a.name, m.NS)
		}
		return true, nil
	case m.Err != nil && !m.Blind:
		return false, a.config.Reject(a.batch, m.row, -1, m.Err)
	}
	return len(m.Results) > 0, nil
}

// build puts a message's results in their routes, or none of them.
func (a *assembler) build(m *Message) (column int, err error) {
	if m.Err != nil {
		return -1, m.Err
	}
	side := func(r *route) *format.Batch {
		if m.Before {
			return r.before
		}
		return r.after
	}
	for _, result := range m.Results {
		r := a.source.byNS[result.NS]
		if !slices.Contains(a.touched, r) {
			a.touched = append(a.touched, r)
		}
		if column, err = r.append(side(r), m, result); err != nil {
			for _, r := range a.touched {
				empty(side(r))
			}
			return column, err
		}
		if keys := &r.output.keys; !keys.Moved && len(r.key) > 0 && a.batch.IsCopy() {
			keys.Moved = r.moves(result)
		}
	}
	return -1, nil
}

func (a *assembler) noteAdded(r *route) error {
	if a.batch.IsCopy() && len(r.key) > 0 {
		if err := r.output.keys.Add(r.after, r.key); err != nil {
			return err
		}
	}
	// Measuring a batch costs as much as adding a row to it.
	if r.added += r.after.Rows; r.added >= 64 {
		if r.added = 0; r.changes.Full() {
			return r.changes.Flush(a.emit)
		}
	}
	return nil
}
