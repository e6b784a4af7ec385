// Package route is the operation that takes each row's table from one of its values.
package route

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/names"
	"github.com/trpipe/trpipe/internal/transform"
)

// Definition describes the operation.
func Definition() transform.Definition {
	return transform.Definition{
		Part: command.Part{
			Names: []string{"route"}, Args: "TEMPLATE",
			Summary: "send each row to a table named after one of its values",
			Guarantee: "In the template, {COLUMN} is the value and {} the table's own name.\n" +
				"An update that changes the value moves the row, and a delete finds it.\n" +
				"A stream with a sidecar needs --values, since tr-map remembers nothing between runs.",
			Examples: []string{
				"tr-read pg | tr-map route 'orders_{status}' -t orders | tr-write ch",
				"tr-tail pg --state shop.state --whole-rows | tr-map route '{}_{region}' --values eu,us --others rest | tr-write pg",
			},
			Flags: []cli.Flag{
				&cli.StringSliceFlag{Name: "values", Usage: "make a table for each value in `LIST`, and for no other; repeatable"},
				&cli.StringFlag{Name: "others", Usage: "route the values that --values lacks as if they were `VALUE`"},
				&cli.IntFlag{Name: "max-tables", Value: 100, Usage: "stop if the values of one table would make more than `N` tables"},
			},
		},
		Rejects: true,
		Open:    open,
	}
}

type operation struct {
	transform.Planner
	template template
	// values is empty where tables appear as values do.
	values    []string
	others    string
	maxTables int

	// routers has one for each routed table, by its name in the input.
	routers map[string]*router
	// owners has, for each name in the output, the table that its rows come from.
	owners map[string]*format.Table
	copies copies
	// scratch is the one batch in which every branch's rows leave.
	scratch format.Batch
}

func open(config transform.Config) (_ transform.Operation, err error) {
	flags := config.Call.Flags
	o := &operation{
		others: flags.String("others"), maxTables: flags.Int("max-tables"),
		routers: map[string]*router{}, owners: map[string]*format.Table{}, copies: copies{latest: map[string]sourceCopy{}},
	}
	if len(config.Call.Args) != 1 {
		return nil, fault.Usage("route takes one template, such as 'orders_{status}'")
	}
	if o.template, err = parseTemplate(config.Call.Args[0]); err != nil {
		return nil, fault.Usage("route: %w", err)
	}
	for _, list := range flags.StringSlice("values") {
		o.values = append(o.values, names.List(list)...)
	}
	switch {
	case len(o.values) == 0 && (flags.IsSet("values") || flags.IsSet("others")):
		return nil, fault.Usage("route: --values lists nothing")
	case len(o.values) == 0 && config.Header.Pipeline != "":
		return nil, o.needsValues("a later run of this pipeline")
	case o.others != "":
		o.values = append(o.values, o.others)
	}
	// The values are left out: a writer notices a table that joins the list, and asks for a new copy.
	identity := config.ArgsDigest(o.others)
	o.Planner = transform.Planner{Config: config, Effect: format.Stage{Name: "route", Identity: identity}, Check: o.check, Plan: o.plan}
	return o, nil
}

func (o *operation) needsValues(who string) error {
	return fault.Usage("route: %s cannot know which tables hold its rows already: list the values of %q with --values", who, o.template.column)
}

// check wants the column in every table that -t names, or without -t in some table.
func (o *operation) check(covered []*format.Table) error {
	var columns []string
	for _, t := range covered {
		if t.Index(o.template.column) < 0 && o.Config.Call.Flags.IsSet("table") {
			return fault.Usage("route: %s has no column %q%s", t, o.template.column, names.Nearest(o.template.column, t.Names()))
		}
		columns = append(columns, t.Names()...)
	}
	if !slices.Contains(columns, o.template.column) {
		return fault.Usage("route: no table has a column %q%s", o.template.column, names.Nearest(o.template.column, columns))
	}
	return nil
}

func (o *operation) plan(in transform.Shape, p *transform.Plan) error {
	var earlier *router
	if in.Previous != nil {
		earlier = o.routers[in.Previous.In.String()]
	}
	column := in.Index(o.template.column)
	if earlier != nil {
		if column = earlier.findColumn(in.Table); column < 0 {
			return fmt.Errorf("route: %s no longer has the column %q", in.Table, o.template.column)
		}
	} else if column < 0 || in.Previous != nil {
		// The rows that have passed whole must not be left behind by later ones.
		return nil
	}
	r, err := o.newRouter(p, column, earlier)
	if err != nil {
		return err
	}
	o.routers[in.String()], p.Batch, p.ChangesRows = r, r.route, true
	return nil
}

// Apply has the Planner keep track of the tables, and puts each routed one's branches in its place.
func (o *operation) Apply(frame format.Frame, emit transform.Emit) error {
	switch f := frame.(type) {
	case *format.Schema:
		for _, t := range f.Tables {
			o.copies.note(t)
		}
		return o.Planner.Apply(f, func(planned format.Frame) error { return o.describe(planned.(*format.Schema), emit) })
	case *format.TableDone:
		if o.copies.finish(f.Table); o.routers[f.Table] != nil {
			return o.routers[f.Table].finishCopy(emit)
		}
	case *format.Consistent:
		o.copies.settle()
	case *format.Checkpoint:
		if o.copies.overdue() {
			o.copies.settle()
			if err := emit(&format.Consistent{}); err != nil {
				return err
			}
		}
	}
	return o.Planner.Apply(frame, emit)
}

func (o *operation) describe(planned *format.Schema, emit transform.Emit) error {
	out := &format.Schema{}
	for _, t := range planned.Tables {
		r := o.routers[t.String()]
		if r == nil {
			if err := o.claim(t, t); err != nil {
				return err
			}
			out.Tables = append(out.Tables, t)
			continue
		}
		for _, b := range r.branches {
			out.Tables = append(out.Tables, b.table)
		}
	}
	if len(out.Tables) == 0 {
		// Later stages check their names against the first Schema, so it waits for a table.
		return nil
	}
	return emit(out)
}

// claim refuses to give one name to the rows of two tables.
func (o *operation) claim(out, source *format.Table) error {
	other := o.owners[out.String()]
	if other != nil && other.String() != source.String() && (source.ID == "" || other.ID != source.ID) {
		return fault.Usage("route: the rows of %s and of %s would go to one table: choose them with -t, or change the template", other, source)
	}
	o.owners[out.String()] = source
	return nil
}

// template is a table's name around one column's value. Its two parts may hold ownName.
type template struct{ before, column, after string }

const ownName = "{}"

func parseTemplate(spelt string) (t template, err error) {
	// Blanking keeps the places of the other braces.
	blanked := strings.ReplaceAll(spelt, ownName, "  ")
	from, to := strings.IndexByte(blanked, '{'), strings.IndexByte(blanked, '}')
	if strings.Count(blanked, "{") != 1 || strings.Count(blanked, "}") != 1 || to < from {
		return t, fmt.Errorf("the template %q needs exactly one {COLUMN}; for two, follow it with: then route '{}_{COLUMN}'", spelt)
	}
	return template{before: spelt[:from], column: spelt[from+1 : to], after: spelt[to+1:]}, nil
}

func (t template) name(table, value string) string {
	return strings.ReplaceAll(t.before, ownName, table) + value + strings.ReplaceAll(t.after, ownName, table)
}
