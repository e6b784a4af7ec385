package file

import (
	"context"

	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/codec"
)

// rowPrinter writes the rows of all tables to a device. Once there are several tables, each row names its own.
type rowPrinter struct {
	*target
	spool  spool
	tables map[string]*printedTable
}

type printedTable struct {
	shape   *format.Table
	encoder codec.RowEncoder
}

func (p *rowPrinter) Inspect(_ context.Context, tables []*adaptors.Table) (err error) {
	for _, t := range tables {
		p.tables[t.String()] = &printedTable{shape: t.Stream}
	}
	for name, t := range p.tables {
		if len(p.tables) == 1 {
			name = ""
		}
		if t.encoder, err = p.format.NewRowEncoder(t.shape, name); err != nil {
			return err
		}
	}
	return nil
}

func (p *rowPrinter) Copy(_ context.Context, t *adaptors.Table, rows *format.Batch) error {
	if !p.config.Careful {
		defer rows.Release()
	}
	return p.spool.encode(p.tables[t.String()].encoder, []*format.Batch{rows}, p.print)
}

func (p *rowPrinter) Apply(_ context.Context, changes []adaptors.Changes, _ bool) error {
	for _, c := range changes {
		if err := p.spool.encode(p.tables[c.Table.String()].encoder, c.Batches, p.print); err != nil {
			return err
		}
	}
	return nil
}

func (*rowPrinter) Prepare(context.Context, []*adaptors.Table) error { return nil }
func (*rowPrinter) Commit(context.Context, adaptors.Commit) error    { return nil }
