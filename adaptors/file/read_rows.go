package file

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/codec"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/feed"
	"github.com/trpipe/trpipe/internal/names"
)

// rowTable is one table made of JSONL inputs. Files are read twice, so that
// their schema is right from the start; a pipe widens it as its lines come.
type rowTable struct {
	config adaptors.ReadConfig
	out    *feed.Feed
	name   string
	inputs []*input
	rows   codec.JSONRows
	// pipes has the inputs that can be read only once.
	pipes map[*input]*pipe

	// whole is the table before --columns, and table after.
	whole, table *format.Table
	batch        *format.Batch
	// copying lasts until the first change.
	copying bool
}

// pipe is an input's lines, and the first block of them, which has been observed.
type pipe struct {
	lines *codec.Lines
	first codec.Block
}

func readRows(ctx context.Context, config adaptors.ReadConfig, inputs []*input, out *feed.Feed) error {
	tables, err := group(config, inputs, out)
	if err != nil {
		return err
	}
	var block codec.Block
	var whole, projected []*format.Table
	for _, t := range tables {
		if err := t.survey(ctx, &block); err != nil {
			return err
		}
		whole, projected = append(whole, t.whole), append(projected, t.table)
	}
	// Only an empty input has no columns, and no name can be checked against it.
	if slices.ContainsFunc(whole, func(t *format.Table) bool { return len(t.Fields) > 0 }) {
		columns := names.Selection{Columns: config.Selection.Columns}
		if err := errors.Join(columns.Check(whole, whole), config.Call.Option("key").Check(whole)); err != nil {
			return err
		}
	}
	if err := out.Start(format.Endpoint{System: system}, ""); err != nil {
		return err
	}
	if err := out.Schema(projected...); err != nil || config.DryRun {
		return err
	}
	for i, t := range tables {
		if err := t.send(ctx, &block); err != nil {
			return err
		}
		tables[i] = nil // its buffers can go
	}
	if slices.ContainsFunc(inputs, func(in *input) bool { return in.live }) {
		time.Sleep(signalLag)
	}
	return context.Cause(ctx)
}

// signalLag is time for a signal to be noticed. Ctrl-C also kills a pipe's producer, and that must not pass for the end of its rows.
const signalLag = 25 * time.Millisecond

// group gives each input a table: its own, or the one that -t names.
func group(config adaptors.ReadConfig, inputs []*input, out *feed.Feed) ([]*rowTable, error) {
	given := config.Selection.Tables
	if len(given) > 1 || len(given) == 1 && (given[0] == "" || strings.ContainsAny(given[0], "*?")) {
		return nil, fault.Usage("with JSONL, -t gives all the rows one table's name: say it once, without a glob")
	}
	var tables []*rowTable
	var outlines []*format.Table
	byName := map[string]*rowTable{}
	for _, in := range inputs {
		name := tableName(filepath.Base(in.name))
		if len(given) == 1 {
			name = given[0]
		}
		t := byName[name]
		if t == nil {
			t = &rowTable{config: config, out: out, name: name, pipes: map[*input]*pipe{}}
			byName[name], tables, outlines = t, append(tables, t), append(outlines, &format.Table{Name: name})
		} else if len(given) == 0 {
			return nil, fault.Usage("%s and %s would both be table %q: say -t %[3]q if they are one", t.inputs[0].name, in.name, name)
		}
		t.inputs = append(t.inputs, in)
	}
	exclude := names.Selection{Exclude: config.Selection.Exclude}
	if err := exclude.Check(outlines, nil); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(tables, func(t *rowTable) bool {
		return slices.ContainsFunc(exclude.Exclude, func(glob string) bool { return names.Match(glob, t.name) })
	}), nil
}

// survey observes all of each file and the start of each pipe.
func (t *rowTable) survey(ctx context.Context, block *codec.Block) (err error) {
	for _, in := range t.inputs {
		if in.once == nil {
			err = eachBlockOfFile(ctx, in, block, t.observe)
		} else {
			p := &pipe{lines: codec.NewLines(ctx, in.name, in.once)}
			t.pipes[in] = p
			for seen := t.rows.Count(); err == nil && t.rows.Count() == seen; {
				if p.first, err = p.lines.Next(ctx, p.first); err == nil {
					err = t.observe(p.first)
				}
			}
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		err = nil
	}
	return t.describe()
}

func (t *rowTable) observe(block codec.Block) error { return block.Each(t.rows.Observe) }

func eachBlockOfFile(ctx context.Context, in *input, block *codec.Block, visit func(codec.Block) error) error {
	content, done, err := in.open()
	if err != nil {
		return err
	}
	defer done()
	return eachBlock(ctx, codec.NewLines(ctx, in.name, content), block, visit)
}

func eachBlock(ctx context.Context, lines *codec.Lines, block *codec.Block, visit func(codec.Block) error) (err error) {
	for {
		if *block, err = lines.Next(ctx, *block); errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(*block)
		}
		if err != nil {
			return err
		}
	}
}

// describe makes the table that fits all that has been observed.
func (t *rowTable) describe() (err error) {
	shape := t.rows.Shape()
	whole := &format.Table{Name: t.name, Fields: shape.Fields, Sparse: shape.Sparse}
	switch {
	case t.whole != nil:
		whole.Copy, whole.Key = t.whole.Copy, t.whole.Key
	case shape.Plain > 0 || shape.Rows == 0:
		whole.Copy, t.copying = &format.Copy{ID: names.NewID()}, true
	}
	if len(t.pipes) == 0 {
		whole.Rows = shape.Plain
	}
	if key := t.config.Call.Option("key").One(whole); key != "" && shape.Rows > 0 {
		whole.Key = names.List(key)
	} else if t.whole == nil && !slices.ContainsFunc(shape.Key, func(name string) bool { return whole.Index(name) < 0 }) {
		whole.Key = shape.Key
	}
	if t.whole != nil && len(whole.Key) == 0 && len(shape.Key) > 0 {
		return fault.Usage("the changes to %s name a key, too late for the rows that the pipe has brought: say --key %s", whole, strings.Join(shape.Key, ","))
	}
	for _, name := range whole.Key {
		if whole.Index(name) < 0 {
			return fault.Usage("--key: table %s has no column %q%s", whole, name, names.Nearest(name, whole.Names()))
		}
		whole.Fields[whole.Index(name)].Nullable = false
	}
	// The source of a keyless table's changes had to give whole old rows.
	whole.FullOld = len(whole.Key) == 0 && len(shape.Key) == 0
	if t.whole, t.table = whole, whole; len(whole.Fields) > 0 {
		t.table, err = project(&t.config.Selection, whole, shape.Plain < shape.Rows)
	}
	return err
}

func (t *rowTable) send(ctx context.Context, block *codec.Block) (err error) {
	t.batch = format.NewBatch(t.table)
	for _, in := range t.inputs {
		if p := t.pipes[in]; p == nil {
			err = eachBlockOfFile(ctx, in, block, t.emit)
		} else if err = t.emit(p.first); err == nil {
			err = eachBlock(ctx, p.lines, &p.first, t.widenAndEmit)
		}
		if err != nil {
			return err
		}
	}
	return t.endCopy()
}

func (t *rowTable) widenAndEmit(block codec.Block) error {
	if err := t.observe(block); err != nil {
		return err
	}
	if t.rows.Widened() {
		if err := t.describe(); err != nil {
			return err
		}
		if err := t.out.Schema(t.table); err != nil {
			return err
		}
		t.batch.Reset(t.table)
	}
	return t.emit(block)
}

func (t *rowTable) emit(block codec.Block) error {
	err := block.Each(func(line []byte) error {
		isChange, err := t.rows.Load(line)
		if err == nil && isChange {
			err = t.endCopy()
		}
		if err == nil {
			err = t.rows.Append(t.batch, t.copying)
		}
		if err == nil && t.batch.Full() {
			err = t.flush()
		}
		return err
	})
	if err != nil {
		return err
	}
	return t.flush()
}

func (t *rowTable) flush() error {
	defer t.batch.Reset(t.table)
	return t.out.Batch(t.batch)
}

func (t *rowTable) endCopy() error {
	if !t.copying {
		return nil
	}
	t.copying = false
	if err := t.flush(); err != nil {
		return err
	}
	return t.out.TableDone(t.table)
}

// project applies --columns, unless that would leave changes with no way to find their rows.
func project(selection *names.Selection, t *format.Table, changes bool) (*format.Table, error) {
	projected, err := selection.Project(t)
	if err == nil && changes && len(projected.Key) < len(t.Key) {
		err = fault.Usage("--columns must keep the key of %s (%s), as its changes need it", t, strings.Join(t.Key, ", "))
	}
	return projected, err
}
