// Package diff is tr-diff. docs/diff.md describes it.
package diff

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/names"
	"github.com/trpipe/trpipe/internal/stage"
)

// The exit codes are those of diff.
const (
	codeDifferent = 1
	codeTrouble   = 2
)

// Main is tr-diff.
func Main() {
	p := &command.Program{
		Name: "tr-diff", Args: "A B",
		Summary: "Compares the rows of two streams, in any order and by meaning. Each is a path, or - for stdin.",
		Exits:   "0 the same, 1 different, 2 trouble",
		Examples: []string{
			`tr-diff <(tr-read pg "$SHOP") <(tr-read ch "$WAREHOUSE")`,
			`tr-diff --fix <(tr-read pg "$SHOP") <(tr-read pg "$COPY") | tr-write pg "$COPY"`,
		},
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "table", Aliases: []string{"t"}, Usage: "compare the tables that match `GLOB`; repeatable"},
			&cli.StringSliceFlag{Name: "exclude", Usage: "leave out the tables that match `GLOB`; repeatable"},
			&cli.StringSliceFlag{Name: "columns", Usage: "compare only the key and the columns in `[TABLE:]A,B`, which may be globs; repeatable"},
			&cli.StringSliceFlag{Name: "key", Usage: "match rows by the columns `[TABLE:]A,B`; repeatable"},
			&cli.BoolFlag{Name: "fix", Usage: "print the changes that make B equal A, as a stream for tr-write; the report goes to stderr"},
		},
		// Even a usage error must reach a writer, and without --fix no frame may reach a person.
		Emits: slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "--fix") || strings.HasPrefix(arg, "-fix") }),
	}
	p.Main(func(s *stage.Stage, calls []command.Call) error {
		var same bool
		done := make(chan error, 1)
		go func() {
			var err error
			same, err = run(s, calls[0])
			done <- err
		}()
		select {
		case <-s.Stopping.Done():
			return fault.Usage("stopped by a signal")
		case err := <-done:
			return exit(same, err)
		}
	})
}

// exit gives every failure the code for trouble, which is that of a usage error.
func exit(same bool, err error) error {
	switch {
	case errors.Is(err, stage.ErrOutputClosed):
		return fault.Quiet(codeTrouble)
	case err != nil:
		return fault.Usage("%v", err)
	case !same:
		return fault.Quiet(codeDifferent)
	}
	return nil
}

func run(s *stage.Stage, call command.Call) (same bool, err error) {
	fixing := call.Flags.Bool("fix")
	if !fixing {
		s.Out = nil
	}
	if len(call.Args) != 2 || call.Args[0] == "-" && call.Args[1] == "-" {
		return false, errors.New("name two streams, of which one may be - for stdin, as in tr-diff <(tr-read pg) <(tr-read ch)")
	}
	c := newComparison([2]string(call.Args), options{
		selection: names.Selection{Tables: call.Flags.StringSlice("table"), Exclude: call.Flags.StringSlice("exclude"), Columns: call.Option("columns")},
		keys:      call.Option("key"), dryRun: s.DryRun,
	}, usualLimits)
	if err := c.run(); err != nil {
		return false, err
	}
	if s.DryRun {
		for _, p := range c.plan.pairs {
			s.Note("would compare %s", p)
		}
	}
	var to io.Writer = os.Stderr
	if !fixing {
		to = stage.Stdout
	}
	same = s.DryRun || !slices.ContainsFunc(c.plan.pairs, (*pair).differs)
	if !s.DryRun {
		if err := c.report(to, s); err != nil && !errors.Is(err, stage.ErrOutputClosed) {
			return false, err
		}
	}
	if fixing {
		err = c.fix(s.Out.Send, s.Warn)
	}
	return same, err
}
