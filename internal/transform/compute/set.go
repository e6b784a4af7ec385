package compute

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/transform"
	"github.com/trpipe/trpipe/internal/transform/expression"
	"github.com/trpipe/trpipe/internal/transform/rowwise"
	"github.com/trpipe/trpipe/internal/transform/unique"
)

// Set describes the operation.
func Set() transform.Definition {
	return transform.Definition{
		Part: command.Part{
			Names: []string{"set"}, Args: "COLUMN[:TYPE]=EXPR ...",
			Summary: "add or replace columns with the results of expressions",
			Guarantee: "A column that exists keeps its type, and a result that does not fit it exactly stops the run.\n" +
				"Each expression sees the results of those before it. A key is not set on a stream of changes.\n" +
				"Every table must have the columns named: choose the tables with -t.",
			Examples: []string{`tr-read pg | tr-map set -t orders 'gross=round(amount * 1.23, 2)' 'email=lower(email)' | tr-write ch`},
		},
		Rejects: true,
		Open:    openSet,
	}
}

func openSet(config transform.Config) (transform.Operation, error) {
	if len(config.Call.Args) == 0 {
		return nil, fault.Usage("set needs COLUMN=EXPR")
	}
	assignments := make([]assignment, len(config.Call.Args))
	for i, argument := range config.Call.Args {
		var err error
		if assignments[i], err = parseAssignment(argument); err != nil {
			return nil, err
		}
	}
	// A table's keys outlast a change of its shape.
	keys := map[string]*unique.Log{}
	return &transform.Planner{
		Config: config,
		Effect: format.Stage{Name: "set", Identity: config.ArgsDigest()},
		Plan: func(_ transform.Shape, p *transform.Plan) error {
			s, volatile := &setter{in: p.In}, false
			for _, a := range assignments {
				step, err := planStep(config, p, a)
				if err != nil {
					return err
				}
				s.steps, s.fields, volatile = append(s.steps, step), append(s.fields, p.Out.Fields[step.place]), volatile || step.Volatile
			}
			err := rowwise.Aligned{Run: s.run, Volatile: volatile}.Install("set", config, p)
			if name := p.In.String(); slices.ContainsFunc(s.steps, func(s step) bool { return s.isKey }) {
				keys[name] = cmp.Or(keys[name], &unique.Log{})
				watchKeys(p, keys[name])
			}
			return err
		},
	}, nil
}

// watchKeys makes a plan stop a copy in which two rows come out with one key.
func watchKeys(p *transform.Plan, log *unique.Log) {
	const remedy = "set a new column instead"
	batch, key := p.Batch, p.Out.KeyIndexes()
	p.Done = func() error { return log.Finish(p.Out, remedy) }
	p.Batch = func(b *format.Batch, emit transform.Emit) error {
		return batch(b, func(frame format.Frame) error {
			if rows, isBatch := frame.(*format.Batch); isBatch && rows.IsCopy() {
				log.Moved = true
				if err := cmp.Or(log.Add(rows, key), log.CheckEarly(p.Out, remedy)); err != nil {
					return err
				}
			}
			return emit(frame)
		})
	}
}

// step computes one column.
type step struct {
	*expression.Program
	place int
	isKey bool
}

func planStep(config transform.Config, p *transform.Plan, a assignment) (s step, err error) {
	operation, out, changing := "set "+a.column, p.Out, rowwise.Changing(config.Header, p.In)
	s.place, s.isKey = out.Index(a.column), slices.Contains(out.Key, a.column)
	if s.isKey && changing {
		return s, fault.Usage("%s: it is in the key of %s, and later updates and deletes could reach the wrong rows: set a new column instead", operation, p.In)
	}
	if s.place >= 0 && a.as.Kind == 0 {
		a.as = out.Fields[s.place].Type
	}
	if s.Program, err = a.value.Compile(out, a.as); err != nil {
		return s, misfit(operation, p.In, err)
	}
	if s.Type.Kind == 0 {
		return s, fault.Usage("%s: nil has no type: name one, as in %s:text=nil", operation, a.column)
	}
	// A function of one long value is unchanged when that is. With anything else in it, it has to be worked out.
	if changing && (len(s.Reads) > 1 || s.Volatile) && rowwise.ReadsLongValues(out, s.Reads) {
		if err := rowwise.NeedWholeRows(operation, p.In); err != nil {
			return s, err
		}
	}
	backfill, err := s.backfill(out)
	if err != nil {
		return s, &format.ValueError{Table: p.In.String(), Column: a.column, Err: fmt.Errorf("set, on the value that existing rows got: %w", err)}
	}
	if s.place < 0 {
		s.place, out.Fields = len(out.Fields), append(out.Fields, format.Field{Name: a.column, Type: s.Type})
	}
	f := &out.Fields[s.place]
	if !f.Type.Equal(s.Type) || f.Enum != nil {
		f.Native, f.Default = "", ""
	}
	if f.Sequence != nil {
		f.Sequence, f.Default = nil, ""
	}
	f.Type, f.Nullable, f.Backfill, f.Enum, f.Formal = s.Type, !s.isKey && (f.Nullable || s.Nullable), backfill, nil, false
	for _, read := range s.Reads {
		transform.AddSource(f, format.Source{Column: out.Fields[read].Name})
	}
	p.Changed = append(p.Changed, a.column)
	config.Note("%s: setting %s, of type %s, to %s", p.In, a.column, f.Type, a.value)
	return s, nil
}

// backfill is what the rows that a target already holds get when the column is added there.
// It is known only if the expression reads no other column.
func (s step) backfill(t *format.Table) (*string, error) {
	if s.Volatile || slices.ContainsFunc(s.Reads, func(i int) bool { return i != s.place }) {
		return nil, nil
	}
	row, given := format.NewBatch(t), len(s.Reads) > 0 && t.Fields[s.place].Backfill != nil
	if given {
		value, err := format.ParseText(nil, t.Fields[s.place].Type, []byte(*t.Fields[s.place].Backfill))
		if err != nil {
			return nil, err
		}
		row.Columns[s.place].Append(value)
	}
	row.EndRow()
	s.Load(row.Columns)
	value, failure := s.Run(0)
	if failure != nil && given {
		return nil, failure.Err
	}
	if value == nil {
		return nil, nil
	}
	text, err := format.AppendText(nil, s.Type, value)
	return new(string(text)), err
}

type setter struct {
	in    *format.Table
	steps []step
	// fields describes what each step gives.
	fields []format.Field
}

var errNullKey = errors.New("a key cannot be NULL")

func (s *setter) run(columns []format.Column, rows int, places []int, out *rowwise.Outcome) error {
	computed := out.Blank(s.fields...)
	out.Columns, out.Kept = slices.Clone(columns), append(out.Kept, places...)
	for i, step := range s.steps {
		step.Load(out.Columns)
		result, kept := &computed[i], out.Kept[:0]
		for _, row := range out.Kept {
			rowwise.Pad(result, row)
			if failure := step.append(result, out.Columns, row); failure != nil {
				out.Failures = append(out.Failures, s.place(*failure, s.fields[i].Name))
			} else {
				kept = append(kept, row)
			}
		}
		rowwise.Pad(result, rows)
		if out.Kept = kept; step.place == len(out.Columns) {
			out.Columns = append(out.Columns, *result)
		} else {
			out.Columns[step.place] = *result
		}
	}
	slices.SortFunc(out.Failures, func(a, b rowwise.Failure) int { return a.Row - b.Row })
	return nil
}

// place names the column being set, which the table that came in may not have.
func (s *setter) place(failure rowwise.Failure, column string) rowwise.Failure {
	if failure.Err = fmt.Errorf("set %s: %w", column, failure.Err); failure.Column >= len(s.in.Fields) {
		failure.Column = -1
	}
	return failure
}

func (s step) append(result *format.Column, columns []format.Column, row int) *rowwise.Failure {
	changed := func(i int) bool { return columns[i].Mark(row) != format.Unchanged }
	if len(s.Reads) > 0 && !s.Volatile && !slices.ContainsFunc(s.Reads, changed) {
		result.AppendMark(format.Unchanged)
		return nil
	}
	switch value, failure := s.Run(row); {
	case failure != nil:
		return failure
	case value != nil:
		result.Append(value)
	case s.isKey:
		return &rowwise.Failure{Row: row, Column: -1, Err: errNullKey}
	default:
		result.AppendMark(format.Null)
	}
	return nil
}
