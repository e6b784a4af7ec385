package transform

import (
	"slices"
	"time"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/rejects"
	"github.com/trpipe/trpipe/internal/stage"
)

// idleTime is how long the input is silent before a Holder hears of it.
const idleTime = 2 * time.Millisecond

type loop struct {
	stage   *stage.Stage
	in      *stage.Input
	rejects []*rejects.File
	// sourceIsDry says that the input brings no rows, and so can be read to its end in a dry run.
	sourceIsDry bool
	// ended says that an End has left the chain, whether the input's or an operation's own.
	ended bool
}

func (l *loop) run(steps []*step) error {
	chain := l.send
	for _, s := range slices.Backward(steps) {
		s.next, chain = chain, s.apply
	}
	for !l.ended {
		var wake <-chan time.Time
		if slices.ContainsFunc(steps, (*step).holds) {
			wake = time.After(idleTime)
		}
		frame, err := l.in.Next(wake)
		if err != nil {
			return err
		}
		if frame == nil {
			err = l.idle(steps)
		} else {
			err = l.handle(frame, chain)
		}
		if err != nil {
			return err
		}
	}
	// Where an operation has ended the run, those before it have yet to close and report.
	return chain(&format.End{})
}

func (l *loop) idle(steps []*step) error {
	for _, s := range steps {
		if l.ended || !s.holds() {
			continue
		}
		if err := s.idle(); err != nil {
			return s.blame(err)
		}
	}
	return nil
}

func (l *loop) handle(frame format.Frame, chain Emit) error {
	switch f := frame.(type) {
	case *format.Heartbeat:
		return l.send(f)
	case *format.Batch:
		defer f.Release()
		if l.stage.DryRun {
			return nil
		}
	case *format.Schema:
		if l.stage.DryRun && !l.sourceIsDry {
			if err := chain(f); err != nil {
				return err
			}
			return chain(&format.End{})
		}
	}
	return chain(frame)
}

func (l *loop) send(frame format.Frame) error {
	_, ends := frame.(*format.End)
	if _, checkpoints := frame.(*format.Checkpoint); ends || checkpoints {
		// What was set aside must be durable before a writer can acknowledge past it.
		for _, file := range l.rejects {
			if err := file.Sync(); err != nil {
				return err
			}
		}
	}
	l.ended = l.ended || ends
	return l.stage.Out.Send(frame)
}
