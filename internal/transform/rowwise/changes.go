package rowwise

import (
	"bytes"
	"errors"
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/transform"
)

const oldRowsAdvice = "that needs whole old rows, as REPLICA IDENTITY FULL gives"

var (
	errKeyNotKept = errors.New("the row became several, or got another key, so later changes could not find it: " + oldRowsAdvice)
	errNoOldRow   = errors.New("the change has neither its old row nor a key that comes out: " + oldRowsAdvice)
	errKeyMissing = errors.New("the row came out without a value for its key")
)

// ErrKeyTwice is for a row whose results cannot be told apart.
var ErrKeyTwice = errors.New("the row became several with the same key, which would overwrite each other")

// Shape is a table before and after an operation.
type Shape struct {
	In, Out *format.Table
	// Changing is what the function of that name says of In.
	Changing bool
	// KeyFrom has the place in In of each column of Out's key, or -1. Nil matches them by name.
	KeyFrom []int
	// KeepsRows says that each row comes out as exactly one, so that Unchanged values may pass.
	KeepsRows bool
}

// Changes gathers what comes out for one table. An operation with several tables out has one for each.
type Changes struct {
	shape Shape
	key   []int
	// keepsKey says that Out's key is In's, so that a change can be followed without its old row.
	keepsKey bool
	out      *format.Batch
}

// New refuses a shape in which updates and deletes could not be followed.
func New(operation string, shape Shape) (*Changes, error) {
	in, out := shape.In, shape.Out
	if shape.KeyFrom == nil {
		for _, name := range out.Key {
			shape.KeyFrom = append(shape.KeyFrom, in.Index(name))
		}
	}
	c := &Changes{shape: shape, key: out.KeyIndexes(), out: format.NewBatch(out)}
	c.keepsKey = len(in.Key) > 0 && slices.Equal(slices.Sorted(slices.Values(shape.KeyFrom)), slices.Sorted(slices.Values(in.KeyIndexes())))
	for i, from := range shape.KeyFrom {
		c.keepsKey = c.keepsKey && in.Fields[from].Type.Kind == out.Fields[c.key[i]].Type.Kind
	}
	if shape.Changing && len(in.Key) > 0 && !c.keepsKey && !in.FullOld {
		return nil, fault.Usage("%s does not keep the key of %s as it is, so updates and deletes could not find their rows: %s", operation, in, oldRowsAdvice)
	}
	return c, nil
}

// Add takes one row of b, with what the function made of its old and its new values.
// Its errors name the row, and stop the run. Call Flush before going on to another batch.
func (c *Changes) Add(b *format.Batch, row int, before, after Made) error {
	if err := c.check(b, row, after); err != nil {
		return err
	}
	change := b.Change(row)
	switch {
	case b.IsCopy():
		c.out.Snapshot, c.out.Part = b.Snapshot, b.Part
		for at := after.from; at < after.to; at++ {
			appendRow(c.out.Columns, after, at)
			c.out.Rows++
		}
	case change.Op == format.Truncate:
		c.out.EndChange(change)
	case change.Op == format.Insert || before.known:
		return c.addDifference(b, row, before, after)
	case c.keepsKey:
		return c.addByKey(b, row, after)
	default:
		return b.Fault(row, -1, errNoOldRow)
	}
	return nil
}

// Full reports whether it is time to Flush.
func (c *Changes) Full() bool { return c.out.Full() }

// Flush emits what has been gathered, if anything.
func (c *Changes) Flush(emit transform.Emit) error {
	if c.out.Rows == 0 {
		return nil
	}
	defer c.out.Reset(c.shape.Out)
	return emit(c.out)
}

// check makes sure that each new row can be told from the others, now and at its next change.
func (c *Changes) check(b *format.Batch, row int, after Made) error {
	if len(c.key) == 0 {
		return nil
	}
	mustKeepKey := (c.shape.Changing || !b.IsCopy()) && c.keepsKey && !c.shape.In.FullOld
	for at := after.from; at < after.to; at++ {
		for i, column := range c.key {
			if after.columns[column].Mark(at) != format.Present {
				return b.Fault(row, -1, errKeyMissing)
			}
			if mustKeepKey && !bytes.Equal(after.columns[column].Value(at), b.After(c.shape.KeyFrom[i], row).Value(row)) {
				return b.Fault(row, -1, errKeyNotKept)
			}
		}
	}
	if after.count() > 1 && len(c.byKey(after)) < after.count() {
		return b.Fault(row, -1, ErrKeyTwice)
	}
	return nil
}

// addByKey is for a change whose old row is not known. The target may or may not hold the row.
func (c *Changes) addByKey(b *format.Batch, row int, after Made) error {
	change := b.Change(row)
	if after.count() == 0 {
		change.Op = format.Delete
	} else if err := c.appendNew(b, row, after, after.from, !c.shape.KeepsRows); err != nil {
		return err
	}
	keySent := len(b.Old) > 0 && slices.ContainsFunc(c.shape.KeyFrom, func(i int) bool { return b.Old[i].Mark(row) == format.Present })
	if keySent || change.Op == format.Delete {
		for i, column := range c.key {
			c.out.OldColumns()[column].AppendFrom(b.Before(c.shape.KeyFrom[i], row), row)
		}
	}
	c.out.EndChange(change)
	return nil
}

// addDifference turns the rows that came out before into those that come out now.
// No key gets two changes, since they would share a position and so have no order.
func (c *Changes) addDifference(b *format.Batch, row int, before, after Made) error {
	if before.count() == 1 && after.count() == 1 {
		c.addUpdate(b.Change(row), before, before.from, after, after.from)
		return nil
	}
	var was, is map[string]int
	if len(c.key) > 0 && before.count() > 0 && after.count() > 0 {
		was, is = c.byKey(before), c.byKey(after)
	}
	change := b.Change(row)
	for at := before.from; at < before.to; at++ {
		if _, stays := c.find(is, before, at); !stays {
			appendRow(c.out.OldColumns(), before, at)
			change.Op = format.Delete
			c.out.EndChange(change)
		}
	}
	for at := after.from; at < after.to; at++ {
		if old, stays := c.find(was, after, at); stays {
			c.addUpdate(b.Change(row), before, old, after, at)
			continue
		}
		if err := c.appendNew(b, row, after, at, true); err != nil {
			return err
		}
		change.Op = format.Insert
		c.out.EndChange(change)
	}
	return nil
}

func (c *Changes) addUpdate(change format.Change, before Made, old int, after Made, at int) {
	appendRow(c.out.Columns, after, at)
	appendRow(c.out.OldColumns(), before, old)
	c.out.EndChange(change)
}

// appendNew starts a change with its new row, which must be whole if it may be new to the target.
func (c *Changes) appendNew(b *format.Batch, row int, after Made, at int, whole bool) error {
	for i := range after.columns {
		if whole && after.columns[i].Mark(at) == format.Unchanged {
			return b.Fault(row, b.Table.Index(c.shape.Out.Fields[i].Name), ErrUnchanged)
		}
	}
	appendRow(c.out.Columns, after, at)
	return nil
}

func appendRow(to []format.Column, from Made, at int) {
	for i := range to {
		to[i].AppendFrom(&from.columns[i], at)
	}
}

func (c *Changes) byKey(m Made) map[string]int {
	places := make(map[string]int, m.count())
	for at := m.from; at < m.to; at++ {
		places[c.keyOf(m, at)] = at
	}
	return places
}

func (c *Changes) find(places map[string]int, m Made, at int) (int, bool) {
	if places == nil {
		return 0, false
	}
	place, found := places[c.keyOf(m, at)]
	return place, found
}

func (c *Changes) keyOf(m Made, at int) string {
	var key []byte
	for _, i := range c.key {
		value := m.columns[i].Value(at)
		key = append(format.AppendInt(key, int64(len(value)), 4), value...)
	}
	return string(key)
}
