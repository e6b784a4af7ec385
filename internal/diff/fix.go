package diff

import (
	"fmt"
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/convert"
	"github.com/trpipe/trpipe/internal/names"
)

// mend is the changes to one table.
type mend struct {
	*pair
	// shape is that of B where B has the table, so that no writer alters it.
	shape *format.Table
	// inPlace says that B goes by the pair's key, so a row that differs is updated and not first deleted.
	inPlace bool
}

// fix sends the changes that make B equal A: all the deletes, then all the rows.
func (c *comparison) fix(send func(format.Frame) error, warn func(string, ...any)) error {
	// Without its server, B is not taken for the source of a table that is written onto itself.
	source := c.sides[sideB].header.Source
	source.Server = ""
	mends, schema := map[*pair]*mend{}, &format.Schema{}
	for _, p := range c.plan.pairs {
		m, err := c.planMend(p, warn)
		if err != nil {
			return err
		}
		if m != nil {
			mends[p], schema.Tables = m, append(schema.Tables, m.shape)
		}
	}
	header := &format.Header{
		Version: format.Version, Source: source, Run: names.NewID(), Mends: true, DryRun: c.options.dryRun,
		Files: slices.Concat(c.sides[sideA].header.Files, c.sides[sideB].header.Files),
	}
	if err := send(header); err != nil {
		return err
	}
	if len(mends) > 0 {
		if err := send(schema); err != nil {
			return err
		}
	}
	for _, i := range []int{sideB, sideA} {
		if len(mends) == 0 || c.options.dryRun {
			break
		}
		if err := c.sendRows(i, mends, send); err != nil {
			return err
		}
	}
	for _, t := range schema.Tables {
		if t.Copy == nil {
			continue
		}
		if err := send(&format.TableDone{Table: t.String()}); err != nil {
			return err
		}
	}
	return send(&format.End{Complete: true, Number: 1})
}

// planMend returns nil for a table that needs no changes, or that changes cannot mend.
func (c *comparison) planMend(p *pair, warn func(string, ...any)) (*mend, error) {
	a, b := p.tables[sideA], p.tables[sideB]
	switch {
	case a == nil:
		warn("--fix drops no table, so %s stays in B", b)
		return nil, nil
	case b == nil:
		shape, err := c.newTable(a)
		return &mend{pair: p, shape: shape}, err
	case len(p.lone[sideA])+len(p.lone[sideB]) > 0:
		warn("--fix adds and drops no column, so those of %s still differ", p)
	}
	if !p.rowsDiffer() {
		return nil, nil
	}
	m := &mend{pair: p, shape: &format.Table{Schema: b.Schema, Name: b.Name, Key: b.Key, FullOld: len(b.Key) == 0}}
	m.inPlace = p.keyLength > 0 && slices.Equal(slices.Sorted(slices.Values(p.key())), slices.Sorted(slices.Values(b.Key)))
	switch {
	case m.inPlace && p.found[repeatedInA].count > 0:
		return nil, fmt.Errorf("--fix: a key of %s is repeated in A, and B holds each key once", p)
	case !m.inPlace && (len(p.columns) < len(b.Fields) || b.Narrowed):
		return nil, fmt.Errorf("--fix: the rows of %s have no key in B to be updated by, and new ones would lack the columns that were not compared", p)
	case !m.inPlace && len(c.sides[sideB].header.Stages) > 0:
		return nil, fmt.Errorf("--fix: the rows of %s have no key in B to be updated by, and after tr-map they may not be the rows that B holds: transform A instead", p)
	}
	for _, f := range b.Fields {
		if slices.Contains(p.columns, f.Name) {
			f.Nullable = f.Nullable || a.Fields[a.Index(f.Name)].Nullable && !slices.Contains(b.Key, f.Name)
		} else {
			m.shape.Sparse = true
		}
		f.Sequence = nil
		m.shape.Fields = append(m.shape.Fields, f)
	}
	return m, nil
}

// newTable describes a copy of a table that B lacks.
func (c *comparison) newTable(a *format.Table) (*format.Table, error) {
	from, to := c.sides[sideA].header.Source, c.sides[sideB].header.Source
	t, err := c.options.selection.Project(a)
	if err != nil {
		return nil, err
	}
	t = t.Clone()
	t.Schema, t.Name = names.InTarget(a, from, to, false)
	t.Copy = &format.Copy{ID: names.NewID()}
	if from.System != to.System {
		// The stream speaks the language of B.
		t.Definitions = nil
		for i := range t.Fields {
			f := &t.Fields[i]
			f.Native, f.Default, f.Generated, f.DependsOn = "", "", "", nil
		}
	}
	return t, names.SetKey(t, names.List(c.options.keys.One(a)))
}

// change says what becomes of a side's row, or reports false if nothing does.
func (c *comparison) change(m *mend, side int, number uint64) (format.Op, bool) {
	switch updated := m.inPlace && c.changed[side].has(number); {
	case side == sideB:
		return format.Delete, c.unwanted.has(number) && !updated
	case updated:
		return format.Update, true
	}
	return format.Insert, !m.matched() || c.wanted.has(number)
}

func (c *comparison) sendRows(side int, mends map[*pair]*mend, send func(format.Frame) error) error {
	out := &format.Batch{}
	return c.sides[side].each(func(b *format.Batch, first uint64) error {
		m := mends[c.plan.byName[side][b.Table.String()]]
		if m == nil {
			return nil
		}
		out.Reset(m.shape)
		carriers := m.carriers(side, b.Table)
		for row := range b.Rows {
			op, needed := c.change(m, side, first+uint64(row))
			if !needed {
				continue
			}
			columns := out.Columns
			if op == format.Delete {
				columns = out.OldColumns()
			}
			for i, carrier := range carriers {
				if op == format.Update && !slices.Contains(m.columns, m.shape.Fields[i].Name) {
					columns[i].AppendMark(format.Unchanged)
				} else if err := carrier.carry(&columns[i], b, row); err != nil {
					return b.Fault(row, carrier.field, fmt.Errorf("--fix: B cannot hold the value: %w", err))
				}
			}
			if m.shape.Copy != nil {
				out.EndRow()
			} else {
				out.EndChange(format.Change{Op: op})
			}
		}
		if out.Rows == 0 {
			return nil
		}
		return send(out)
	})
}

// carrier brings one column's values into the shape of a mend.
type carrier struct {
	field   int
	convert convert.Func
}

func (m *mend) carriers(side int, from *format.Table) []carrier {
	carriers := make([]carrier, len(m.shape.Fields))
	for i, f := range m.shape.Fields {
		c := &carriers[i]
		if c.field = from.Index(f.Name); c.field < 0 {
			continue
		}
		switch own := from.Fields[c.field].Type; {
		case m.inBase64(side, own, f.Type):
			c.convert = fromBase64
		case m.inBase64(sideB, f.Type, own):
			c.convert, _ = convert.Between(own, f.Type)
		default:
			c.convert = conversion(own, f.Type)
		}
	}
	return carriers
}

func conversion(from, to format.Type) convert.Func {
	if from.Equal(to) {
		return verbatim
	}
	if from.Kind == format.Bytes && to.Kind == format.Text {
		return func(dst, value []byte) ([]byte, error) { return format.ParseText(dst, to, value) }
	}
	if direct, possible := convert.Between(from, to); possible {
		return direct
	}
	return convert.Chain(
		func(dst, value []byte) ([]byte, error) { return format.AppendText(dst, from, value) },
		func(dst, value []byte) ([]byte, error) { return format.ParseText(dst, to, value) })
}

func (c carrier) carry(to *format.Column, b *format.Batch, row int) (err error) {
	if c.field < 0 || b.Columns[c.field].Mark(row) != format.Present {
		to.AppendMark(format.Null)
		return nil
	}
	to.Data, err = c.convert(to.Data, b.Columns[c.field].Value(row))
	to.End()
	return err
}
