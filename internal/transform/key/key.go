// Package key is the operation that chooses the columns that identify a row.
package key

import (
	"errors"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/transform"
	"github.com/trpipe/trpipe/internal/transform/unique"
)

// Definition describes the operation.
func Definition() transform.Definition {
	return transform.Definition{
		Part: command.Part{
			Names: []string{"key"}, Args: "[TABLE.]COLUMN ...",
			Summary: "choose the columns that identify a row",
			Guarantee: "A NULL in the key fails at its row. Changes must carry the key's old values.\n" +
				"Two rows of a copy with one key stop the run.",
			Flags:    []cli.Flag{&cli.BoolFlag{Name: "merge", Usage: "let rows with one key pass, of which a target keeps the last"}},
			Examples: []string{"tr-read file logs/day.jsonl | tr-map key id | tr-write pg"},
		},
		Rejects: true, QuotesOneColumn: true,
		Open: open,
	}
}

func open(config transform.Config) (transform.Operation, error) {
	patterns, err := config.Patterns("key")
	// logs last through changes of shape, by the table's name.
	logs := map[string]*unique.Log{}
	plan := func(in transform.Shape, p *transform.Plan) error {
		columns, err := choose(in, patterns)
		if err != nil || len(columns) == 0 {
			return err
		}
		if logs[in.String()] == nil || in.Previous != nil && !sameCopy(in.Previous.In.Copy, in.Copy) {
			logs[in.String()] = &unique.Log{Moved: true}
		}
		return rekey(config, p, columns, logs[in.String()])
	}
	return &transform.Planner{Config: config, Effect: format.Stage{Name: "key", Identity: config.ArgsDigest()}, Columns: patterns, Plan: plan}, err
}

func sameCopy(a, b *format.Copy) bool {
	return a == nil && b == nil || a != nil && b != nil && a.ID == b.ID
}

// choose returns the places of the key's columns, in the order of the arguments.
func choose(in transform.Shape, patterns transform.Patterns) (columns []int, err error) {
	var lacking transform.Pattern
	for _, pattern := range patterns {
		found := in.Selected(transform.Patterns{pattern})
		if len(found) == 0 && pattern.Addresses(in.Table) {
			lacking = pattern
		}
		columns = append(columns, slices.DeleteFunc(found, func(i int) bool { return slices.Contains(columns, i) })...)
	}
	if len(columns) > 0 && lacking != "" {
		return nil, fault.Usage("key: table %s has no column %q, and a part of a key would merge rows: limit the operation with -t", in.Table, lacking)
	}
	return columns, nil
}

func rekey(config transform.Config, p *transform.Plan, columns []int, log *unique.Log) error {
	p.Out.Key = nil
	r := &rekeyer{config: config, out: p.Out, columns: columns, knowsOld: true}
	for _, i := range columns {
		f := &p.Out.Fields[i]
		f.Nullable, p.Out.Key = false, append(p.Out.Key, f.Name)
		r.knowsOld = r.knowsOld && (p.In.FullOld || slices.Contains(p.In.Key, f.Name))
	}
	list := strings.Join(p.Out.Key, ", ")
	if !r.knowsOld && config.Header.Follows {
		return fault.Usage("key: the updates and deletes of %s do not carry the old values of (%s), so they could not find their rows: "+
			"have the source send whole old rows, as REPLICA IDENTITY FULL does in PostgreSQL", p.In, list)
	}
	if !transform.SameColumns(p.In.Key, p.Out.Key) {
		p.Reorigin(p.Out.Key...)
		p.Batch = r.batch
	}
	lost := func(column string) bool { return !slices.Contains(p.Out.Key, column) }
	if (len(p.In.Key) == 0 || slices.ContainsFunc(p.In.Key, lost)) && !config.Call.Flags.Bool("merge") {
		r.log, p.Done = log, func() error { return log.Finish(p.Out, remedy) }
	}
	config.Note("%s: the key is (%s)", p.In, list)
	return nil
}

// rekeyer sees to it that each row has the whole of its new key.
type rekeyer struct {
	config  transform.Config
	out     *format.Table
	columns []int
	// knowsOld says that updates and deletes carry the key's old values.
	knowsOld bool
	// log is nil where the key need not be checked for repeats.
	log *unique.Log
}

const remedy = "give key more columns, or --merge to keep the last of them"

var (
	errNoValue    = errors.New("a key cannot be NULL or absent")
	errNoOldValue = errors.New("the change does not carry the old value of the new key")
)

func (r *rekeyer) batch(b *format.Batch, emit transform.Emit) error {
	var failed transform.Failures
	for row := range b.Rows {
		if column, cause := r.check(b, row); cause != nil {
			if err := failed.Reject(r.config, b, row, column, cause); err != nil {
				return err
			}
		}
	}
	columns := slices.Clone(b.Columns)
	for _, i := range r.columns {
		if slices.Contains(b.Columns[i].Marks, format.Unchanged) {
			columns[i] = format.Column{Width: b.Columns[i].Width}
			for row := range b.Rows {
				columns[i].AppendFrom(b.After(i, row), row)
			}
		}
	}
	return failed.EmitRest(transform.Borrow(b, r.out, columns, b.Old), func(rest format.Frame) error {
		if err := r.checkRepeats(rest.(*format.Batch)); err != nil {
			return err
		}
		return emit(rest)
	})
}

func (r *rekeyer) checkRepeats(b *format.Batch) error {
	if r.log == nil || !b.IsCopy() {
		return nil
	}
	if err := r.log.Add(b, r.columns); err != nil {
		return err
	}
	return r.log.CheckEarly(r.out, remedy)
}

func (r *rekeyer) check(b *format.Batch, row int) (column int, cause error) {
	op := b.Change(row).Op
	for _, i := range r.columns {
		switch {
		case transform.FindsRow(op) && !r.knowsOld:
			return i, errNoOldValue
		case transform.FindsRow(op) && b.Before(i, row).Mark(row) != format.Present,
			(op == format.Insert || op == format.Update) && b.After(i, row).Mark(row) != format.Present:
			return i, errNoValue
		}
	}
	return 0, nil
}
