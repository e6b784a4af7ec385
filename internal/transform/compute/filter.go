// Package compute has the operations that run an expression on each row: filter and set.
package compute

import (
	"errors"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/transform"
	"github.com/trpipe/trpipe/internal/transform/expression"
	"github.com/trpipe/trpipe/internal/transform/rowwise"
)

// Filter describes the operation.
func Filter() transform.Definition {
	return transform.Definition{
		Part: command.Part{
			Names: []string{"filter"}, Args: "EXPR",
			Summary: "keep the rows for which an expression is true",
			Guarantee: "Numbers compare exactly, and a comparison with NULL does not match.\n" +
				"An update that leaves the filter becomes a delete, and one that enters it arrives whole.\n" +
				"Every table must have the columns named: choose the tables with -t.",
			Examples: []string{`tr-read pg | tr-map filter -t orders 'status == "paid" && amount >= 9.99' | tr-write ch`},
		},
		Rejects: true,
		Open:    openFilter,
	}
}

func openFilter(config transform.Config) (transform.Operation, error) {
	if len(config.Call.Args) != 1 {
		return nil, fault.Usage("filter takes one expression, in quotes, and got %d arguments", len(config.Call.Args))
	}
	condition, err := expression.Parse(config.Call.Args[0])
	if err != nil {
		return nil, fault.Usage("filter: %w", err)
	}
	return &transform.Planner{
		Config: config,
		Effect: format.Stage{Name: "filter", Identity: config.ArgsDigest(), DropsRows: true},
		Plan: func(in transform.Shape, p *transform.Plan) error {
			program, err := condition.Condition(in.Table)
			if err != nil {
				return misfit("filter", in.Table, err)
			}
			config.Note("%s: keeping the rows where %s", in, condition)
			p.Out.Origin = rowwise.Origin(in.Table, "filter", condition.String())
			return rowwise.Aligned{Run: filter{program}.run, Drops: true, Volatile: program.Volatile}.Install("filter", config, p)
		},
	}, nil
}

// misfit is the error for an expression that does not suit a table.
func misfit(operation string, t *format.Table, err error) error {
	if errors.Is(err, expression.ErrNoColumn) {
		return fault.Usage("%s: table %s: %w\nif it is not meant for this table, choose the tables with -t", operation, t, err)
	}
	return fault.Usage("%s: table %s: %w", operation, t, err)
}

type filter struct{ condition *expression.Program }

func (f filter) run(columns []format.Column, _ int, places []int, out *rowwise.Outcome) error {
	f.condition.Load(columns)
	out.Columns = columns
	for _, row := range places {
		if verdict, failure := f.condition.Run(row); failure != nil {
			out.Failures = append(out.Failures, *failure)
		} else if expression.IsTrue(verdict) {
			out.Kept = append(out.Kept, row)
		}
	}
	return nil
}
