package diff

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/trpipe/trpipe/format"
)

// The places of the two sides.
const (
	sideA = iota
	sideB
)

var sideNames = [2]string{"A", "B"}

// side is one of the two streams.
type side struct {
	path   string
	spool  *spool
	header *format.Header
	// tables has the latest shapes, in the order of their first mention.
	tables []*format.Table
	places map[string]int
	// reshaped says that tables came or changed after the first schema.
	reshaped bool
	// first is the first reading of the stream, which pauses after the first schema.
	first format.Decoder
	ended bool
}

// untyped reports whether the stream's columns and types were guessed from the rows of a file.
func (s *side) untyped() bool { return s.header.Source.System == "file" }

// open reads up to the first schema.
func (s *side) open(dryRun bool) (err error) {
	if s.spool, err = openSpool(s.path); err != nil {
		return err
	}
	s.first, s.places = format.NewDecoder(s.spool.reader()), map[string]int{}
	for len(s.tables) == 0 && !s.ended {
		if _, err := s.next(); err != nil {
			return err
		}
		if s.header.DryRun && !dryRun {
			return errors.New("it is a dry run, which has no rows: give tr-diff --dry-run too")
		}
	}
	return nil
}

// next checks one more frame of the first reading, and returns it if it is a batch.
func (s *side) next() (*format.Batch, error) {
	frame, err := s.first.Decode()
	if err != nil {
		return nil, err
	}
	switch f := frame.(type) {
	case *format.Header:
		if s.header = f; f.Follows {
			return nil, errors.New("it follows changes: compare the output of tr-read, not of tr-tail")
		}
		if i := slices.IndexFunc(f.Stages, func(stage format.Stage) bool { return stage.Partial }); i >= 0 {
			return nil, fmt.Errorf("%.40q ends it early, so it has only a part of the rows", f.Stages[i].Name)
		}
	case *format.Schema:
		return nil, s.learn(f.Tables)
	case *format.Batch:
		if slices.ContainsFunc(f.Ops, func(op format.Op) bool { return op != format.Insert }) {
			return nil, fmt.Errorf("it has changes to %s, and only copies can be compared", f.Table)
		}
		return f, nil
	case *format.Failure:
		return nil, fmt.Errorf("%.40q failed with exit code %d", f.Stage, f.Code)
	case *format.End:
		if s.ended = true; !f.Complete {
			return nil, errors.New("its reader was stopped before the end")
		}
		if _, err := s.first.Decode(); !errors.Is(err, io.EOF) {
			return nil, err
		}
	}
	return nil, nil
}

func (s *side) learn(tables []*format.Table) error {
	s.reshaped = len(s.tables) > 0
	for _, t := range tables {
		place, known := s.places[t.String()]
		switch {
		case t.Copy == nil:
			return fmt.Errorf("it has only changes to %s, and only copies can be compared", t)
		case t.Copy.Resumed || t.Copy.Abandoned || known && s.tables[place].Copy.ID != t.Copy.ID:
			return fmt.Errorf("it does not have one whole copy of %s: read it without --state", t)
		case known:
			s.tables[place] = t
		default:
			s.places[t.String()], s.tables = len(s.tables), append(s.tables, t)
		}
	}
	return nil
}

// errEnough ends a reading early.
var errEnough = errors.New("enough")

// each reads the rest of the first reading, or after that the whole stream again.
// first numbers a batch's first row among all the rows of the stream.
func (s *side) each(visit func(b *format.Batch, first uint64) error) error {
	next, ended := s.next, &s.ended
	if s.ended {
		again := format.NewDecoder(s.spool.reader())
		ended = new(false)
		next = func() (*format.Batch, error) {
			frame, err := again.Decode()
			_, *ended = frame.(*format.End)
			b, _ := frame.(*format.Batch)
			return b, err
		}
	}
	for first := uint64(0); !*ended; {
		b, err := next()
		if err == nil && b != nil {
			err = visit(b, first)
			first += uint64(b.Rows)
			b.Release()
		}
		if errors.Is(err, errEnough) {
			break
		}
		if err != nil {
			return err
		}
	}
	return nil
}
