// Package stats is the operation that counts rows.
package stats

import (
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/transform"
)

// Definition describes the operation.
func Definition() transform.Definition {
	return transform.Definition{
		Part: command.Part{
			Names: []string{"stats"}, Args: " ",
			Summary:   "count rows by table and kind",
			Guarantee: "The counts go to stderr when the stream ends. The stream passes as it is.",
			Examples:  []string{"tr-read pg | tr-map stats | tr-write null"},
		},
		Open: open,
	}
}

func open(config transform.Config) (transform.Operation, error) {
	if len(config.Call.Args) > 0 {
		return nil, fault.Usage("stats takes no arguments; -t chooses tables")
	}
	tally := transform.Tally{}
	plan := func(in transform.Shape, p *transform.Plan) error {
		counts := tally.Of(in.Table)
		p.Batch = func(b *format.Batch, emit transform.Emit) error {
			if b.IsCopy() {
				counts[transform.Copied] += int64(b.Rows)
			}
			for _, op := range b.Ops {
				counts[op]++
			}
			return emit(transform.Borrow(b, p.Out, b.Columns, b.Old))
		}
		return nil
	}
	report := func() {
		for _, table := range tally.Tables() {
			config.Say("%s: %s", table, tally[table])
		}
	}
	return &transform.Planner{Config: config, Effect: format.Stage{Name: "stats"}, Plan: plan, Finish: report}, nil
}
