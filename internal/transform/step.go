package transform

import (
	"fmt"
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/names"
)

// step is an operation in its place in the chain.
type step struct {
	definition *Definition
	operation  Operation
	next       Emit
	gate       gate
	// place is the file and line that gave it, if any.
	place string
	// uncheckedTables has the globs of -t until the first Schema comes.
	uncheckedTables []string
	// in and out have the latest shape of each table that it has been given, and has emitted.
	in, out tables
	// ended says that it has emitted an End.
	ended bool
	// failed says that an error arose here, and laterFailed that one came back from further on.
	failed, laterFailed bool
}

type tables map[string]*format.Table

func (known tables) learn(frame format.Frame) {
	if schema, ok := frame.(*format.Schema); ok {
		for _, t := range schema.Tables {
			known[t.String()] = t
		}
	}
}

func (s *step) apply(frame format.Frame) error {
	if s.ended {
		return nil
	}
	if len(s.gate.sought) > 0 {
		return s.blame(s.gate.pass(frame, s.admit))
	}
	return s.blame(s.admit(frame))
}

func (s *step) admit(frame format.Frame) error {
	s.in.learn(frame)
	err := s.checkTables(frame)
	if err == nil {
		err = s.operation.Apply(frame, s.emit)
	}
	return err
}

func (s *step) idle() error {
	if len(s.gate.held) > 0 {
		return s.gate.idle()
	}
	return s.operation.(Holder).Idle(s.emit)
}

func (s *step) holds() bool {
	holder, can := s.operation.(Holder)
	return len(s.gate.held) > 0 || can && holder.Holds()
}

// blame notes an error that arose here, and gives it its place.
func (s *step) blame(err error) error {
	if err == nil || s.laterFailed {
		return err
	}
	s.failed = true
	return at(s.place, err)
}

func (s *step) emit(frame format.Frame) error {
	s.out.learn(frame)
	if _, ends := frame.(*format.End); ends {
		s.ended = true
	}
	err := s.next(frame)
	if err != nil {
		s.laterFailed = true
	}
	return err
}

func (s *step) checkTables(frame format.Frame) error {
	schema, ok := frame.(*format.Schema)
	if !ok {
		return nil
	}
	for _, glob := range s.uncheckedTables {
		if !slices.ContainsFunc(schema.Tables, func(t *format.Table) bool { return names.MatchTable(glob, t) }) {
			return fault.Usage("-t: no table matches %q%s", glob, names.NearestTable(glob, schema.Tables))
		}
	}
	s.uncheckedTables = nil
	return nil
}

// at starts an error with its place in a chain's file, if it has one.
func at(place string, err error) error {
	if place == "" {
		return err
	}
	return fmt.Errorf("%s: %w", place, err)
}
