// Package meta is the operation that turns copies and changes into the rows of a history.
package meta

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/names"
	"github.com/trpipe/trpipe/internal/transform"
)

// Definition describes the operation.
func Definition() transform.Definition {
	return transform.Definition{
		Part: command.Part{
			Names: []string{"meta"}, Args: " ",
			Summary: "turn each change into a row of a history, with its kind, time and position",
			Guarantee: "It adds _op, _time, _position, _tx, _unchanged and the key _event.\n" +
				"A replay adds no row twice, and a later copy removes none.",
			Examples: []string{"tr-tail pg --state history.state | tr-map meta then rename-table '*=*_history' | tr-write ch"},
			Flags:    []cli.Flag{&cli.StringFlag{Name: "prefix", Value: "_", Usage: "start the names of the added columns with `TEXT`"}},
		},
		Open: open,
	}
}

// The added columns, in their order after the table's own.
const (
	opColumn = iota
	timeColumn
	positionColumn
	txColumn
	unchangedColumn
	eventColumn
	addedColumns
)

func addedFields(prefix string, key []string) [addedColumns]format.Field {
	text := format.Type{Kind: format.Text}
	return [...]format.Field{
		opColumn:        {Name: prefix + "op", Type: text, Formal: true},
		timeColumn:      {Name: prefix + "time", Type: format.Type{Kind: format.TimestampTZ, Scale: 6}, Nullable: true},
		positionColumn:  {Name: prefix + "position", Type: text, Formal: true, Nullable: true},
		txColumn:        {Name: prefix + "tx", Type: format.Type{Kind: format.Uint64}, Nullable: true},
		unchangedColumn: {Name: prefix + "unchanged", Type: format.ArrayOf(text), Formal: true},
		// A copied row's event has a digest of its key, so whatever masks the key must mask this too.
		eventColumn: {Name: prefix + "event", Type: text, Formal: true, DependsOn: key},
	}
}

type operation struct {
	config transform.Config
	prefix string
	// run tells this run's rows from any other's, where nothing else does.
	run string
	// namers last across a table's shapes.
	namers map[string]*namer
	// rows is reused for every table's batches.
	rows format.Batch
}

func open(config transform.Config) (transform.Operation, error) {
	if len(config.Call.Args) > 0 {
		return nil, fault.Usage("meta takes no arguments; -t chooses tables")
	}
	o := &operation{config: config, prefix: config.Call.Flags.String("prefix"), run: cmp.Or(config.Header.Run, names.NewID()), namers: map[string]*namer{}}
	return &transform.Planner{Config: config, Effect: format.Stage{Name: "meta", Identity: config.ArgsDigest(o.prefix)}, Plan: o.plan}, nil
}

func (o *operation) plan(in transform.Shape, p *transform.Plan) error {
	out := p.Out
	for i := range out.Fields {
		f := &out.Fields[i]
		f.Nullable, f.Default, f.Generated, f.Sequence = true, "", "", nil
	}
	added := addedFields(o.prefix, in.Key)
	for _, f := range added {
		if in.Index(f.Name) >= 0 {
			return fault.Usage("meta adds the column %s, which table %s already has: choose another --prefix", f.Name, in.Table)
		}
	}
	out.Fields, out.Key = append(out.Fields, added[:]...), []string{added[eventColumn].Name}
	out.FullOld, out.Sparse, out.Accumulates = false, false, true
	p.DropConstraints()
	p.Reorigin("history")
	if o.namers[in.String()] == nil {
		o.namers[in.String()] = &namer{run: o.run}
	}
	h := &history{in: in.Table, out: out, key: in.KeyIndexes(), namer: o.namers[in.String()], rows: &o.rows}
	p.Batch = h.batch
	o.config.Note("%s: turning it into a history", in.Table)
	return nil
}
