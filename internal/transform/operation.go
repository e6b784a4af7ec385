// Package transform is tr-map, around any operations.
package transform

import (
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/names"
	"github.com/trpipe/trpipe/internal/rejects"
	"github.com/trpipe/trpipe/internal/stage"
)

// Definition is an operation as the command line knows it.
type Definition struct {
	command.Part
	// Conceals says that the operation keeps values from leaving. Errors that arise
	// before it or in it quote only the columns that it leaves in the clear.
	// Unless it is a Planner, it keeps every name and sets Masked on what it changes.
	Conceals bool
	// QuotesOneColumn says that a failure at a column quotes the value of no other.
	QuotesOneColumn bool
	// Rejects says that it can fail on one row, through Config.Reject, and so takes --rejects.
	Rejects bool
	Open    func(Config) (Operation, error)
}

// Config is what an operation starts with.
type Config struct {
	*stage.Stage
	Call command.Call
	// Header has the stages before this one, those of the same chain included.
	Header *format.Header

	rejects *rejects.File // nil without --rejects
	gate    *gate
}

// Reject is for a row that the operation fails on. It sets the row aside under --rejects, and
// otherwise returns the error that stops the run, with the row's key. A column of -1 means the whole row.
func (c Config) Reject(b *format.Batch, row, column int, cause error) error {
	err := b.Fault(row, column, cause)
	if c.rejects == nil {
		return err
	}
	return c.rejects.Add(b.Table, b, row, err)
}

// Covers reports whether -t lets the operation touch a table.
func (c Config) Covers(t *format.Table) bool {
	globs := c.Call.Flags.StringSlice("table")
	return len(globs) == 0 || slices.ContainsFunc(globs, func(glob string) bool { return names.MatchTable(glob, t) })
}

// Covered returns the tables that Covers takes.
func (c Config) Covered(tables []*format.Table) []*format.Table {
	return slices.DeleteFunc(slices.Clone(tables), func(t *format.Table) bool { return !c.Covers(t) })
}

// Emit hands a frame to the rest of the chain. The caller may reuse it afterwards.
type Emit func(format.Frame) error

// Operation is one step of a chain.
type Operation interface {
	// Stage is what the header tells later stages about it.
	Stage() format.Stage
	// Apply gets every frame but the header and heartbeats, in order, and emits
	// any number in its place, of any tables that it has emitted a Schema for.
	//
	// A batch is only lent, and must not be changed. An operation that holds rows
	// back copies them, and emits them before it passes on any frame that is not
	// a batch. One that emits an End of its own ends the run, and is not called again.
	Apply(frame format.Frame, emit Emit) error
}

// Holder is an Operation that keeps frames, in their order, past the Apply that brought them.
// It emits them all before a Schema or an End.
type Holder interface {
	Holds() bool
	// Idle is called again and again while it Holds and no input comes. It emits what is ready, without waiting.
	Idle(emit Emit) error
}
