package transform

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/stage"
)

// readAhead is a few batches: more would only push them out of the processor's cache.
const readAhead = 2 << 20

// Main is tr-map.
func Main(all ...Definition) {
	p := &command.Program{
		Name: "tr-map", Noun: "OP", Args: "[ARGS] [then OP [ARGS]]...", Emits: true, Chains: true,
		Summary: "Transforms a stream. The word then joins several operations in one process.",
		Examples: []string{
			"tr-read pg | tr-map mask | tr-write ch",
			"tr-read pg | tr-map mask -t customers then mask orders.email | tr-write ch",
		},
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "table", Aliases: []string{"t"}, Usage: "limit the operation to the tables that match `GLOB`; repeatable"},
		},
	}
	for _, definition := range all {
		p.Parts = append(p.Parts, definition.Part)
	}
	p.Main(func(s *stage.Stage, calls []command.Call) error {
		err := run(s, all, calls)
		if slices.ContainsFunc(calls, func(call command.Call) bool { return all[call.Part].Conceals }) {
			return withoutValues(err)
		}
		return err
	})
}

func run(s *stage.Stage, all []Definition, calls []command.Call) error {
	in, err := s.Stdin(readAhead)
	if err != nil {
		return err
	}
	header, err := in.Header()
	if err != nil {
		return err
	}
	l := &loop{stage: s, in: in, sourceIsDry: header.DryRun}
	s.DryRun = s.DryRun || header.DryRun
	header.DryRun = s.DryRun
	steps := make([]*step, len(calls))
	for i, call := range calls {
		operation, err := all[call.Part].Open(Config{Stage: s, Call: call, Header: header})
		if err != nil {
			return err
		}
		header.Stages = append(header.Stages, operation.Stage())
		steps[i] = &step{operation: operation, uncheckedTables: call.Flags.StringSlice("table")}
	}
	if err := s.Out.Send(header); err != nil {
		return err
	}
	return l.run(steps)
}
