// Package skip is the operation that leaves out kinds of change.
package skip

import (
	"slices"
	"strings"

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
			Names: []string{"skip"}, Args: "insert|update|delete|truncate ...",
			Summary: "leave out kinds of change",
			Guarantee: "The rows of a copy pass. A warning counts what was skipped.\n" +
				"Rows that a skipped delete or truncate leaves in a target outlast later copies.",
			Examples: []string{"tr-tail pg --state archive.state | tr-map skip delete truncate | tr-write ch"},
		},
		Open: open,
	}
}

type operation struct {
	config  transform.Config
	skips   [256]bool
	skipped transform.Tally
}

func open(config transform.Config) (transform.Operation, error) {
	o := &operation{config: config, skipped: transform.Tally{}}
	var known []string
	for _, op := range transform.Changes {
		known = append(known, format.OpName(op))
	}
	if len(config.Call.Args) == 0 {
		return nil, fault.Usage("skip takes kinds of change: %s", strings.Join(known, ", "))
	}
	for kind := range strings.SplitSeq(strings.Join(config.Call.Args, ","), ",") {
		i := slices.Index(known, kind)
		if i < 0 {
			return nil, fault.Usage("skip: %q is not a kind of change%s", kind, names.Nearest(kind, known))
		}
		o.skips[transform.Changes[i]] = true
	}
	effect := format.Stage{Name: "skip", Identity: config.ArgsDigest(), DropsRows: true}
	return &transform.Planner{Config: config, Effect: effect, Plan: o.plan, Finish: o.report}, nil
}

func (o *operation) plan(in transform.Shape, p *transform.Plan) error {
	if o.config.Header.Follows || in.Copy == nil {
		if in.Sparse && o.skips[format.Insert] && !o.skips[format.Update] {
			return fault.Usage("skip insert: the updates of %s leave out values that only its inserts bring: skip update too, or read with --whole-rows", in.Table)
		}
		p.Out.Accumulates = in.Accumulates || o.skips[format.Delete] || o.skips[format.Truncate]
		p.DropConstraints()
		p.Reorigin(o.config.Call.Args...)
	}
	p.Batch = func(b *format.Batch, emit transform.Emit) error {
		b = transform.Borrow(b, p.Out, b.Columns, b.Old)
		if !o.count(in.Table, b.Ops) {
			return emit(b)
		}
		if rest := b.Select(func(row int) bool { return !o.skips[b.Ops[row]] }); rest.Rows > 0 {
			return emit(rest)
		}
		return nil
	}
	return nil
}

// count reports whether any of the changes is skipped.
func (o *operation) count(t *format.Table, ops []format.Op) bool {
	var counts *transform.Counts
	for _, op := range ops {
		if !o.skips[op] {
			continue
		}
		if counts == nil {
			counts = o.skipped.Of(t)
		}
		// A tail may never end, and this one leaves a whole table different.
		if counts[op]++; op == format.Truncate {
			o.config.Warn("%s: skipping a truncate", t)
		}
	}
	return counts != nil
}

func (o *operation) report() {
	for _, table := range o.skipped.Tables() {
		o.config.Warn("%s: skipped %s", table, o.skipped[table])
	}
}
