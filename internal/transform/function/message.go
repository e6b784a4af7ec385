// Package function is what js, exec and http share: it hands rows to a function
// of the user's as messages, and turns the results back into typed batches.
package function

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/trpipe/trpipe/format"
)

// Function is one instance of the user's code. It gets one Call at a time.
type Function interface {
	// Call answers each message. Its own error stops the run.
	Call(ctx context.Context, messages []Message) error
}

// Layout is what the messages of one table share.
type Layout struct {
	Table *format.Table
	// NS is the table's name in messages.
	NS     string
	places map[string]int
}

func newLayout(t *format.Table) *Layout {
	l := &Layout{Table: t, NS: t.String(), places: make(map[string]int, len(t.Fields))}
	for i, f := range t.Fields {
		l.places[f.Name] = i
	}
	return l
}

// Place returns the place of the named column, or -1.
func (l *Layout) Place(name string) int {
	if place, known := l.places[name]; known {
		return place
	}
	return -1
}

// Message is one row on its way through the function.
type Message struct {
	Source
	Answer
}

// Source is what the function is given.
type Source struct {
	*Layout
	Op format.Op
	// Before marks the old row of a change. It is sent as an insert, to learn what the function once made of it.
	Before bool
	// Partial marks a delete that lacks some of its row.
	Partial bool

	batch *format.Batch
	row   int
}

// Answer is what the function made of a message.
type Answer struct {
	Results []Result
	// Err is a failure at this row alone.
	Err error
	// Ignored says that the function wants the target left as it is.
	Ignored bool
	// Blind says that the function may have looked for what a Partial message lacks.
	Blind bool
	// Watched says that its reads were seen, so that Blind is no guess.
	Watched bool
	// answered says that some result came, if only to drop the row.
	answered bool
	// Deletes says that a result turned the row into a delete.
	Deletes bool
}

// Result is one row that comes out, as its differences from the message.
type Result struct {
	NS    string
	Edits []Edit
}

// Edit is a field that the function set or deleted.
type Edit struct {
	Name string
	// Raw is the new value in JSON, or nil if the field is gone.
	Raw []byte
	// exact says that Raw came wrapped, and so has not been through a float.
	exact bool
}

// Value returns a column's value in the message.
func (m *Source) Value(column int) ([]byte, format.Mark) {
	c := m.column(column)
	return c.Value(m.row), c.Mark(m.row)
}

func (m *Source) column(i int) *format.Column {
	if (m.Before || m.Op == format.Delete) && len(m.batch.Old) > 0 {
		return &m.batch.Old[i]
	}
	return m.batch.After(i, m.row)
}

// Fault places an error at the message's row. A column of -1 means the whole row.
func (m *Source) Fault(column int, err error) error { return m.batch.Fault(m.row, column, err) }

// Seconds is the message's ts: the time of the commit, or else the present.
func (m *Source) Seconds() int64 {
	if micros := m.batch.Change(m.row).Time; micros != 0 {
		return micros / 1e6
	}
	return time.Now().Unix()
}

// ErrNoData is for a result that has no row in it.
var ErrNoData = errors.New("a result has no object in data: give back the whole message")

// Takes acts on a result's op, and reports whether the result is a row to Add.
// As in Transporter, only the first letter counts. An empty op is the message's own.
func (m *Message) Takes(op string) (bool, error) {
	m.answered = true
	if op == "" {
		return true, nil
	}
	switch letter := op[0]; {
	case letter == 's':
	case letter == 'n':
		m.Ignored = true
	case letter == format.Delete && m.Op != format.Delete:
		m.Deletes = true
	case letter != format.Insert && letter != format.Update && letter != format.Delete:
		return false, fmt.Errorf("a result's op is %.40q, not insert, update, delete, skip or noop", op)
	case letter != format.Delete && m.Op == format.Delete:
		return false, fmt.Errorf("a delete cannot become %.40q: to keep deleted rows, use tr-write --soft-delete", op)
	default:
		return true, nil
	}
	return false, nil
}

// Add takes a row that comes out. An empty NS is the message's own.
func (m *Message) Add(result Result) {
	if result.NS == "" {
		result.NS = m.NS
	}
	m.Results = append(m.Results, result)
}
