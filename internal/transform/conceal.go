package transform

import (
	"errors"
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/transform/unique"
)

var errConcealed = errors.New("a value is not valid for its column; it is not shown, since it may be masked or hidden")

// withoutValues keeps where an error arose, and drops what it quotes from columns that the chain goes on to conceal.
func withoutValues(err error, steps []*step) error {
	failed := slices.IndexFunc(steps, func(s *step) bool { return s.failed })
	ahead := steps[max(failed, 0):]
	for len(ahead) > 0 && !ahead[len(ahead)-1].definition.Conceals {
		ahead = ahead[:len(ahead)-1]
	}
	if len(ahead) == 0 {
		return err
	}
	var plain error
	if value, ok := errors.AsType[*format.ValueError](err); ok {
		plain = redact(*value, ahead, failed < 0 || ahead[0].definition.QuotesOneColumn)
	} else if errors.Is(err, format.ErrNotJSON) {
		plain = errors.New("not valid JSON; a stream is binary frames or one JSON object to a line, as from jq -c")
	} else {
		return err
	}
	if failed >= 0 {
		return at(ahead[0].place, plain)
	}
	if line, ok := errors.AsType[*format.LineError](err); ok {
		return &format.LineError{Line: line.Line, Err: plain}
	}
	return plain
}

// redact drops the key and the cause, each unless all that it can quote leaves the steps in the clear.
func redact(e format.ValueError, steps []*step, quotesOneColumn bool) error {
	t := steps[0].in[e.Table]
	if t == nil {
		return &format.ValueError{Table: e.Table, Column: e.Column, Err: errConcealed}
	}
	concealed := func(column string) bool { return !staysClear(steps, t, column) }
	quoted := t.Names()
	if quotesOneColumn && e.Column != "" {
		quoted = []string{e.Column}
	}
	if slices.ContainsFunc(t.Key, concealed) {
		e.Key = ""
	}
	// An operation that chooses the key may name a row by its own choice.
	if out := steps[0].out[e.Table]; out != nil && !slices.Equal(out.Key, t.Key) &&
		slices.ContainsFunc(out.Key, func(column string) bool { return !staysClear(steps[1:], out, column) }) {
		e.Key = ""
	}
	if slices.ContainsFunc(quoted, concealed) && !errors.Is(e.Err, unique.ErrRepeated) {
		e.Err = errConcealed
	}
	return &e
}

// staysClear follows a column through the steps. One that cannot be followed counts as concealed.
func staysClear(steps []*step, t *format.Table, column string) bool {
	for _, s := range steps {
		out, name := s.follow(t, column)
		if out == nil || t.Index(column) < 0 || out.Index(name) < 0 {
			return false
		}
		if out.Fields[out.Index(name)].Masked != t.Fields[t.Index(column)].Masked {
			return false
		}
		t, column = out, name
	}
	return true
}

// follow returns the table and the name under which a column leaves the step, or a nil table if that is not known.
func (s *step) follow(t *format.Table, column string) (*format.Table, string) {
	planner, plans := s.operation.(*Planner)
	switch {
	case s.in[t.String()] != t:
		return nil, ""
	case plans:
		p := planner.plans[t.String()]
		if p == nil || p.In != t || s.definition.Conceals && slices.Contains(p.Changed, column) {
			return nil, ""
		}
		name, _ := p.nameOf(column)
		return p.Out, name
	case s.definition.Conceals:
		return s.out[t.String()], column
	}
	return nil, ""
}
