package rowwise

import (
	"errors"
	"slices"
	"sync"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/transform"
)

// Aligned is a function that makes one row or none of each row, and leaves it in its place.
type Aligned struct {
	// Run works on the rows at some places in columns. Each call for a batch has its own Outcome.
	Run func(columns []format.Column, rows int, places []int, out *Outcome) error
	// Drops says that a row may not come out.
	Drops bool
	// Volatile says that a row may come out differently the next time, so that an old row proves nothing.
	Volatile bool
	// KeyFrom is as in Shape.
	KeyFrom []int
}

// Outcome is what an Aligned function made of some rows. Its buffers serve the next batch.
type Outcome struct {
	// Columns has a row for each row that went in, whether or not it came out.
	Columns []format.Column
	// Computed is for the function's own use.
	Computed []format.Column
	// Kept has the places of the rows that came out, in order.
	Kept     []int
	Failures []Failure
}

// Failure is a row that the function failed on. Column is a place in the table that came in, or -1.
type Failure struct {
	Row, Column int
	Err         error
}

// Install makes the function the plan's way with batches. p.Out must have its columns and key.
func (f Aligned) Install(operation string, config transform.Config, p *transform.Plan) error {
	changing := Changing(config.Header, p.In)
	if f.Volatile && changing && len(p.Out.Key) == 0 {
		return fault.Usage("%s: %s has no key, so a result that depends on the time or on chance would leave changes unable to find their rows", operation, p.In)
	}
	if f.Drops {
		if err := NeedWholeRows(operation, p.In); err != nil && changing {
			return err
		}
		p.Out.Sparse, p.ChangesRows = false, true
	}
	p.Out.FullOld = p.Out.FullOld && !f.Volatile
	changes, err := New(operation, Shape{In: p.In, Out: p.Out, Changing: changing, KeyFrom: f.KeyFrom, KeepsRows: !f.Drops})
	p.Batch = (&alignedRun{Aligned: f, config: config, out: p.Out, changes: changes}).batch
	return err
}

type alignedRun struct {
	Aligned
	config  transform.Config
	out     *format.Table
	changes *Changes
}

// alignedBuffers are lent to one batch at a time, so that memory does not grow with the number of tables.
type alignedBuffers struct {
	before, after Outcome
	places        []int
	selected      format.Batch
}

var spareBuffers = sync.Pool{New: func() any { return &alignedBuffers{} }}

func (r *alignedRun) batch(b *format.Batch, emit transform.Emit) error {
	buffers := spareBuffers.Get().(*alignedBuffers)
	defer spareBuffers.Put(buffers)
	if err := r.run(b, NewRows(b), HasNew, buffers, &buffers.after); err != nil {
		return err
	}
	for _, failure := range buffers.after.Failures {
		if errors.Is(failure.Err, ErrUnchanged) {
			return b.Fault(failure.Row, failure.Column, failure.Err)
		}
		if err := r.config.Reject(b, failure.Row, failure.Column, failure.Err); err != nil {
			return err
		}
	}
	if b.IsCopy() {
		return r.emitCopy(b, buffers, emit)
	}
	return r.emitChanges(b, buffers, emit)
}

func (r *alignedRun) run(b *format.Batch, columns []format.Column, wanted func(*format.Batch, int) bool, buffers *alignedBuffers, out *Outcome) error {
	places := buffers.places[:0]
	for row := range b.Rows {
		if b.IsCopy() || wanted(b, row) {
			places = append(places, row)
		}
	}
	buffers.places, out.Kept, out.Failures = places, out.Kept[:0], out.Failures[:0]
	if len(places) == 0 {
		return nil
	}
	return r.Run(columns, b.Rows, places, out)
}

func (r *alignedRun) emitCopy(b *format.Batch, buffers *alignedBuffers, emit transform.Emit) error {
	after, selected := &buffers.after, &buffers.selected
	switch len(after.Kept) {
	case 0:
		return nil
	case b.Rows:
		return emit(transform.Borrow(b, r.out, after.Columns, nil))
	}
	selected.Reset(r.out)
	selected.Rows, selected.Snapshot, selected.Part = len(after.Kept), b.Snapshot, b.Part
	for i := range selected.Columns {
		gather(&selected.Columns[i], &after.Columns[i], after.Kept)
	}
	return emit(selected)
}

func (r *alignedRun) emitChanges(b *format.Batch, buffers *alignedBuffers, emit transform.Emit) error {
	usesOld := func(b *format.Batch, row int) bool { return !r.Volatile && HasOld(b, row) }
	if err := r.run(b, b.Old, usesOld, buffers, &buffers.before); err != nil {
		return err
	}
	failures := buffers.after.Failures
	for row := range b.Rows {
		if len(failures) > 0 && failures[0].Row == row {
			failures = failures[1:]
			continue
		}
		var before, after Made
		if usesOld(b, row) {
			before = buffers.before.made(row)
		}
		if HasNew(b, row) {
			after = buffers.after.made(row)
		}
		if err := r.changes.Add(b, row, before, after); err != nil {
			return err
		}
	}
	return r.changes.Flush(emit)
}

func (o *Outcome) made(row int) Made {
	if _, kept := slices.BinarySearch(o.Kept, row); kept {
		return Rows(o.Columns, row, row+1)
	}
	return Nothing()
}

// Blank returns Computed as empty columns of these fields.
func (o *Outcome) Blank(fields ...format.Field) []format.Column {
	o.Computed = slices.Grow(o.Computed[:0], len(fields))[:len(fields)]
	for i := range fields {
		o.Computed[i].Reset(fields[i].Type.Kind)
	}
	return o.Computed
}

// Pad gives a column Absent values until it has so many rows.
func Pad(c *format.Column, rows int) {
	for n := c.Len(); n < rows; n++ {
		c.AppendMark(format.Absent)
	}
}

// ReadsLongValues reports whether any of these columns is of a type whose values an update may leave out.
func ReadsLongValues(t *format.Table, columns []int) bool {
	return slices.ContainsFunc(columns, func(i int) bool {
		f := &t.Fields[i]
		return f.Type.Kind.Width() == 0 && f.Type.Kind != format.Decimal && f.Enum == nil && !slices.Contains(t.Key, f.Name)
	})
}
