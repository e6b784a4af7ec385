package transform

import (
	"cmp"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/fault"
)

// Plan is what an operation does to one shape of a table.
type Plan struct {
	// In is the table that comes. Out starts as a clone of it, for the operation to change.
	In, Out *format.Table
	// Batch emits what becomes of a batch, as batches of Out. If it is nil, the rows pass as they are.
	Batch func(b *format.Batch, emit Emit) error

	// Done, if set, is called before the table's TableDone passes, and before a complete End.
	Done func() error

	// The rest tells the Planner which definitions, generation expressions and foreign keys
	// no longer hold, in this table and in those that refer to it. It sees removed columns by itself.

	// Changed has the names, in In, of the columns whose values or types change.
	Changed []string
	// Renamed has the new name of each column that gets one, by its name in In.
	Renamed map[string]string
	// ChangesRows says that rows may be left out or added, so that no foreign key can refer to the table.
	ChangesRows bool

	shape Shape
}

// Planner is an Operation that turns each table into one table, by a plan made from its Schema.
// Tables that -t does not cover, and all other frames, pass through.
type Planner struct {
	Config Config
	// Effect is what Stage returns. Its Name starts the messages.
	Effect format.Stage
	// Columns must each match a column of a covered table in the first Schema.
	Columns Patterns
	// Check, if set, gets the covered tables of the first Schema before any is planned.
	Check func(covered []*format.Table) error
	// Plan fills in p. It is called for each covered table, and again whenever its shape changes.
	Plan func(in Shape, p *Plan) error
	// Finish, if set, is called before the End frame passes.
	Finish func()

	// plans has the latest plan of each table by its name, and lasting by its ID, which finds it after a rename.
	plans, lasting map[string]*Plan
	// makers has the latest plan that gave each name.
	makers map[string]*Plan
}

// Stage implements Operation.
func (o *Planner) Stage() format.Stage { return o.Effect }

// Apply implements Operation.
func (o *Planner) Apply(frame format.Frame, emit Emit) error {
	switch f := frame.(type) {
	case *format.Schema:
		out, err := o.describe(f)
		if err != nil {
			return err
		}
		return emit(out)
	case *format.Batch:
		p := o.plans[f.Table.String()]
		if p.Batch == nil {
			return emit(Borrow(f, p.Out, f.Columns, f.Old))
		}
		return p.Batch(f, emit)
	case *format.TableDone:
		p := o.plans[f.Table]
		if err := p.done(); err != nil {
			return err
		}
		return emit(&format.TableDone{Table: p.Out.String()})
	case *format.End:
		for _, p := range o.plans {
			if !f.Complete {
				break
			}
			if err := p.done(); err != nil {
				return err
			}
		}
		if o.Finish != nil {
			o.Finish()
		}
	}
	return emit(frame)
}

func (p *Plan) done() error {
	if p.Done == nil {
		return nil
	}
	return p.Done()
}

// Borrow returns the rows of a lent batch with other columns. It shares b's memory, and does not take it over.
func Borrow(b *format.Batch, t *format.Table, columns, old []format.Column) *format.Batch {
	borrowed := *b
	borrowed.Table, borrowed.Columns, borrowed.Old = t, columns, old
	return &borrowed
}

func (o *Planner) describe(schema *format.Schema) (*format.Schema, error) {
	if o.plans == nil {
		if err := o.check(o.Config.Covered(schema.Tables)); err != nil {
			return nil, err
		}
		o.plans, o.lasting, o.makers = map[string]*Plan{}, map[string]*Plan{}, map[string]*Plan{}
	}
	planned := make([]*Plan, len(schema.Tables))
	for i, t := range schema.Tables {
		p, err := o.plan(t)
		if err != nil {
			return nil, err
		}
		planned[i], o.plans[t.String()], o.makers[p.Out.String()] = p, p, p
		if t.ID != "" {
			o.lasting[t.ID] = p
		}
	}
	// A foreign key can be judged only once both its ends are planned.
	out := &format.Schema{Tables: make([]*format.Table, len(planned))}
	for i, p := range planned {
		o.keepDefinitions(p, o.follow)
		out.Tables[i] = p.Out
	}
	return out, nil
}

func (o *Planner) check(covered []*format.Table) error {
	if err := o.Columns.Check(o.Effect.Name, covered); err != nil || o.Check == nil {
		return err
	}
	return o.Check(covered)
}

func (o *Planner) plan(t *format.Table) (*Plan, error) {
	p := &Plan{In: t, Out: t.Clone(), shape: newShape(t, cmp.Or(o.lasting[t.ID], o.plans[t.String()]))}
	if len(o.Config.Covered(p.shape.Aliases)) > 0 {
		if err := o.Plan(p.shape, p); err != nil {
			return nil, err
		}
		if err := p.Out.Validate(); err != nil {
			return nil, fault.Usage("%s: %w", o.Effect.Name, err)
		}
		o.warnOfRenames(p.shape)
		p.settleGenerated()
		p.settleSources()
		o.keepDefinitions(p, p.carry)
	}
	// Otherwise each plan would keep all the earlier ones alive.
	p.shape.Previous = nil
	if other := o.makers[p.Out.String()]; other != nil && other.In.String() != t.String() && (t.ID == "" || other.In.ID != t.ID) {
		return nil, fault.Usage("%s: tables %s and %s would both be named %s", o.Effect.Name, other.In, t, p.Out)
	}
	return p, nil
}

// warnOfRenames tells of columns that only a former name keeps chosen, since the next run will not know that name.
func (o *Planner) warnOfRenames(s Shape) {
	for i := range s.Fields {
		f := &s.Fields[i]
		isNew := s.Previous != nil && (s.Previous.In.Index(f.Name) < 0 || s.Previous.In.String() != s.String())
		if isNew && s.Selects(o.Columns, f) && (!o.Config.Covers(s.Table) || !o.Columns.Match([]*format.Table{s.Table}, f.Name)) {
			o.Config.Warn("%s still applies to %s.%s after a rename; give it the new name before the next run", o.Effect.Name, s.Table, f.Name)
		}
	}
}
