// Package query is the operation that runs a SELECT on each row, in an embedded SQLite.
package query

import (
	"errors"
	"slices"

	"modernc.org/sqlite"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/transform"
	"github.com/trpipe/trpipe/internal/transform/rowwise"
)

// Definition describes the operation.
func Definition() transform.Definition {
	return transform.Definition{
		Part: command.Part{
			Names: []string{"sql"}, Args: "'SELECT ... FROM t'",
			Summary: "choose and compute columns and rows with SQLite's SELECT",
			Guarantee: "Columns that pass through keep their exact types and values, and WHERE acts on changes as filter does.\n" +
				"Aggregates, DISTINCT, ORDER BY, LIMIT, joins, subqueries and arithmetic on decimals are refused at the start.",
			Examples: []string{`tr-read pg | tr-map sql -t orders "SELECT id, amount, upper(status) AS status FROM t WHERE amount > 10" | tr-write ch`},
		},
		Rejects: true,
		Open:    open,
	}
}

type operation struct {
	config    transform.Config
	statement statement
	engine    *engine
}

func open(config transform.Config) (_ transform.Operation, err error) {
	if len(config.Call.Args) != 1 {
		return nil, fault.Usage("sql takes one SELECT, in quotes, and got %d arguments", len(config.Call.Args))
	}
	o := &operation{config: config}
	if o.statement, err = parseStatement(config.Call.Args[0]); err != nil {
		return nil, fault.Usage("sql: %w", err)
	}
	if o.engine, err = openEngine(); err != nil {
		return nil, err
	}
	// The header goes out before any table is known, and so before the engine can say whether rows are dropped.
	effect := format.Stage{Name: "sql", Identity: config.ArgsDigest(), DropsRows: o.statement.mentions("WHERE")}
	return &transform.Planner{Config: config, Effect: effect, Plan: func(_ transform.Shape, p *transform.Plan) error {
		results, a, err := o.examine(p.In)
		if err != nil {
			return fault.Usage("sql: table %s: %w", p.In, err)
		}
		return o.plan(p, results, a)
	}}, nil
}

// examine asks the engine what the statement gives for a table, and whether that depends on one row only.
func (o *operation) examine(t *format.Table) ([]sqlite.ColumnInfo, *analysis, error) {
	e := o.engine
	if err := e.use(t); err != nil {
		return nil, nil, errors.New(plain(err))
	}
	e.selects, e.denied = 0, false
	results, err := e.ColumnInfo(o.statement.text)
	if e.denied || err == nil && e.selects == 0 {
		return nil, nil, errNotOneSelect
	}
	if err != nil {
		return nil, nil, o.statement.place(err, t)
	}
	selects := e.selects
	a, err := o.analyse(t, o.statement.text)
	if err == nil && selects > 1 {
		err = errNotOneSelect
	}
	if err != nil {
		return nil, nil, err
	}
	readsDecimal := slices.ContainsFunc(a.reads, func(i int) bool { return sortOf(t.Fields[i].Type)&decimal != 0 })
	if number, found := o.statement.longNumber(); found && readsDecimal {
		return nil, nil, o.statement.errorAt(number, "SQLite would round this number: put it in single quotes")
	}
	return results, a, nil
}

func (o *operation) analyse(t *format.Table, statement string) (*analysis, error) {
	program, err := o.engine.explain(statement)
	if err != nil {
		return nil, errors.New(plain(err))
	}
	return analyse(t, program)
}

func (o *operation) plan(p *transform.Plan, results []sqlite.ColumnInfo, whole *analysis) error {
	in, r := p.In, &runner{engine: o.engine, table: p.In}
	var computed []int
	p.Out.Fields, p.Renamed = nil, map[string]string{}
	for i, result := range results {
		f, from := format.Field{Name: result.Name, Nullable: true}, -1
		if result.TableName != "" {
			from = in.Index(result.OriginName)
		}
		if from < 0 {
			var err error
			if f.Type, err = whole.results[i].resultType(in); err != nil {
				return fault.Usage("sql: table %s: column %s: %w", in, f.Name, err)
			}
			computed, r.computed = append(computed, i), append(r.computed, f)
			o.config.Note("%s: computing %s, of type %s", in, f.Name, f.Type)
		} else {
			f = passThrough(in.Fields[from], result.Name, slices.Contains(r.from, from))
		}
		if from >= 0 && !slices.Contains(r.from, from) {
			p.Renamed[in.Fields[from].Name] = f.Name
		}
		p.Out.Fields, r.from = append(p.Out.Fields, f), append(r.from, from)
	}
	for i, f := range in.Fields {
		if !slices.Contains(r.from, i) {
			p.Changed = append(p.Changed, f.Name)
		}
	}
	keyFrom := o.carryKey(p)
	r.statement = only(o.statement.guarded(), len(results), computed)
	needed, err := o.analyse(in, only(o.statement.text, len(results), computed))
	if err == nil && rowwise.Changing(o.config.Header, in) && rowwise.ReadsLongValues(in, needed.reads) {
		err = rowwise.NeedWholeRows("it", in)
	}
	if err != nil {
		return fault.Usage("sql: table %s: %w", in, err)
	}
	if r.idle = !whole.drops && len(computed) == 0; whole.drops {
		p.Out.Origin = rowwise.Origin(in, "sql", o.statement.text)
	}
	return rowwise.Aligned{Run: r.run, Drops: whole.drops, Volatile: whole.volatile, KeyFrom: keyFrom}.Install("sql", o.config, p)
}

// passThrough describes a column that is selected as it is. A second copy of one is not that column.
func passThrough(f format.Field, name string, again bool) format.Field {
	if f.Name = name; again {
		f.ID, f.Sequence, f.Default = 0, nil, ""
	}
	return f
}

// carryKey keeps the key if all of it passes through, and returns where it comes from.
func (o *operation) carryKey(p *transform.Plan) []int {
	for i, name := range p.In.Key {
		renamed, passes := p.Renamed[name]
		if !passes {
			o.config.Warn("sql: %s has no key from here on, since %s is not selected as it is", p.In, name)
			p.Out.Key = nil
			return nil
		}
		p.Out.Key[i] = renamed
	}
	return p.In.KeyIndexes()
}
