package transform

import (
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/docpath"
	"github.com/trpipe/trpipe/internal/fault"
)

const (
	// mostHeld bounds the bytes that wait for a path to show, counting frameCost for each frame.
	mostHeld, frameCost = 16 << 20, 1 << 10
	// longestSilence ends the wait, in case the source is itself waiting for a checkpoint that is held.
	longestSilence = 10 * time.Second
)

// OptionalFlag is for the operations that call Config.RequirePaths.
func OptionalFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "optional", Usage: "let rows pass before any has had a value at `COLUMN/PATH`, spelt as in the arguments; repeatable"}
}

// gate keeps rows from an operation until each path that it conceals has led to a value.
// No Schema lists paths, so only the rows can show that one is misspelt, and by then they must not have left.
type gate struct {
	config    Config
	operation string
	// sought has the paths that no row has had yet.
	sought []*sought
	held   []format.Frame
	size   int
	// holdsChanges says that what waits is no copy, so more of it may never come.
	holdsChanges bool
	lastFrame    time.Time
}

type sought struct {
	Target
	*docpath.Search
	// blocks says that rows which lack it are being held.
	blocks bool
}

// RequirePaths stops the run, before it passes the rows, if they do not have the paths among the targets.
func (c Config) RequirePaths(operation string, targets []Target) error {
	optional, err := ParseTargets(operation, c.Call.Flags.StringSlice("optional"))
	if err != nil {
		return err
	}
	among := func(list []Target, t Target) bool {
		return slices.ContainsFunc(list, func(other Target) bool { return other.String() == t.String() })
	}
	for _, t := range optional {
		if len(t.Path) == 0 || !among(targets, t) {
			return fault.Usage("%s --optional %s: that is not one of the paths among its arguments", operation, t)
		}
	}
	c.gate.config, c.gate.operation = c, operation
	for _, t := range targets {
		if len(t.Path) > 0 && !among(optional, t) {
			c.gate.sought = append(c.gate.sought, &sought{Target: t, Search: docpath.NewSearch(t.Path)})
		}
	}
	return nil
}

func (g *gate) pass(frame format.Frame, next Emit) error {
	b, isBatch := frame.(*format.Batch)
	if isBatch {
		if err := g.search(b); err != nil {
			return err
		}
	}
	end, ends := frame.(*format.End)
	if g.blocker() == nil || ends && !end.Complete {
		if g.blocker() != nil {
			g.held = nil // a stopped run acknowledges none of it
		} else if ends {
			g.warn()
		}
		return g.release(frame, next)
	}
	_, checkpoints := frame.(*format.Checkpoint)
	_, settles := frame.(*format.Consistent)
	if g.size += frameCost; isBatch {
		g.size, frame = g.size+b.Size(), b.Clone()
	}
	if ends || settles || checkpoints && g.holdsChanges || g.size > mostHeld {
		return g.refuse(g.blocker())
	}
	g.held, g.lastFrame = append(g.held, frame), time.Now()
	return nil
}

func (g *gate) release(last format.Frame, next Emit) error {
	held := slices.Concat(g.held, []format.Frame{last})
	g.held, g.size, g.holdsChanges = nil, 0, false
	for _, frame := range held {
		if err := next(frame); err != nil {
			return err
		}
	}
	return nil
}

func (g *gate) search(b *format.Batch) error {
	if !g.config.Covers(b.Table) {
		return nil
	}
	// The few changes with which a pipeline resumes need not have a member that its copy had.
	resumes := !b.IsCopy() && !g.config.Header.Start.IsZero()
	for _, s := range g.sought {
		s.look(b)
		switch {
		case s.Found || !s.Content:
		case !resumes:
			s.blocks, g.holdsChanges = true, g.holdsChanges || !b.IsCopy()
		case s.LooksMisspelt():
			return g.refuse(s)
		}
	}
	g.sought = slices.DeleteFunc(g.sought, func(s *sought) bool { return s.Found })
	return nil
}

func (s *sought) look(b *format.Batch) {
	s.Content = false
	for _, columns := range [2][]format.Column{b.Columns, b.Old} {
		for i := range columns {
			f := &b.Table.Fields[i]
			if !docpath.Holds(f.Type) || !s.Column.Matches(b.Table, f.Name) {
				continue
			}
			for row := 0; row < columns[i].Len() && !s.Found; row++ {
				if columns[i].Mark(row) == format.Present {
					s.Look(f.Type, columns[i].Value(row))
				}
			}
		}
	}
}

func (g *gate) blocker() *sought {
	if i := slices.IndexFunc(g.sought, func(s *sought) bool { return s.blocks }); i >= 0 {
		return g.sought[i]
	}
	return nil
}

func (g *gate) idle() error {
	if len(g.held) > 0 && time.Since(g.lastFrame) > longestSilence {
		return g.refuse(g.blocker())
	}
	return nil
}

func (g *gate) refuse(s *sought) error {
	return fault.Usage("%s: none of the first rows has a value at %s, so they have not passed%s; if the path is right, add --optional '%[2]s'",
		g.operation, s.Target, s.Nearest())
}

func (g *gate) warn() {
	for _, s := range g.sought {
		if !g.config.DryRun && g.config.Header.Start.IsZero() {
			g.config.Warn("%s: no row had a value at %s", g.operation, s.Target)
		}
	}
}
