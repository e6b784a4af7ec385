package function

import (
	"fmt"
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/names"
	"github.com/trpipe/trpipe/internal/transform"
	"github.com/trpipe/trpipe/internal/transform/rowwise"
)

// mostOutputs stops a function that names a table after each row.
const mostOutputs = 1000

// catalog knows the tables that go in and those that come out.
type catalog struct {
	config  transform.Config
	name    string
	options options
	// planner passes the tables that -t leaves out, and drops the definitions that may no longer hold.
	planner *transform.Planner
	sources map[string]*source
	// outputs are in the order that they were met.
	outputs []*output
	// streamed has the name of every table that comes in.
	streamed map[string]bool
}

func newCatalog(config transform.Config, name string) (c *catalog, err error) {
	c = &catalog{config: config, name: name, sources: map[string]*source{}, streamed: map[string]bool{}}
	c.options, err = parseOptions(config.Call)
	c.planner = &transform.Planner{Config: config, Effect: format.Stage{Name: name, DropsRows: true}, Check: c.options.into.Check, Plan: c.plan}
	return c, err
}

func (c *catalog) plan(in transform.Shape, p *transform.Plan) error {
	p.Changed, p.ChangesRows, p.Out.Origin = in.Names(), true, rowwise.Origin(in.Table, c.name)
	s := c.sources[in.String()]
	if s == nil {
		s = &source{byNS: map[string]*route{}}
		c.sources[in.String()] = s
	} else if column, found := s.backfilled(in.Table); found {
		return fmt.Errorf("%s has a new column %q with a value for its existing rows, which only a new copy can take through %s: run tr-state resync FILE %s",
			in.Table, column, c.name, in.Table)
	}
	for i := range p.Out.Fields {
		// The function has not seen it, and might have redacted it.
		p.Out.Fields[i].Backfill = nil
	}
	s.Layout, s.planned, s.changing = newLayout(in.Table), p.Out, rowwise.Changing(c.config.Header, in.Table)
	s.copying = in.Copy != nil
	s.seenWhole = s.seenWhole || s.copying
	return nil
}

// backfilled finds a column that the next shape adds with a value for rows that will not come again.
func (s *source) backfilled(next *format.Table) (column string, found bool) {
	if next.Copy != nil && (s.Table.Copy == nil || s.Table.Copy.ID != next.Copy.ID || next.Copy.Abandoned) {
		return "", false
	}
	for _, f := range next.Fields {
		known := slices.ContainsFunc(s.Table.Fields, func(old format.Field) bool { return old.ID == f.ID && (f.ID != 0 || old.Name == f.Name) })
		if f.Backfill != nil && !known {
			return f.Name, true
		}
	}
	return "", false
}

// describe takes in a Schema, and emits what is known so far of the tables that come out.
func (c *catalog) describe(schema *format.Schema, emit transform.Emit) error {
	for _, t := range schema.Tables {
		if o := c.find(t); o != nil && !c.streamed[t.String()] {
			return fmt.Errorf("%s: the source now has a table %s, and results of %s already go there", c.name, t, o.owner.NS)
		}
		c.streamed[t.String()] = true
	}
	return c.planner.Apply(schema, func(planned format.Frame) error {
		out := &format.Schema{}
		for _, t := range planned.(*format.Schema).Tables {
			s := c.sources[t.String()]
			if s == nil {
				out.Tables = append(out.Tables, t)
				continue
			}
			tables, err := c.reshape(s)
			if err != nil {
				return err
			}
			out.Tables = append(out.Tables, tables...)
		}
		return emit(out)
	})
}

// reshape brings the outputs of a source to its new shape.
func (c *catalog) reshape(s *source) (tables []*format.Table, err error) {
	declared := map[*route]bool{}
	for _, ns := range append([]string{s.NS}, c.options.into.All(s.Table)...) {
		r, err := c.route(s, ns, true)
		if err != nil {
			return nil, fault.Usage("--into: %w", err)
		}
		declared[r] = true
	}
	for _, r := range s.routes {
		o := r.output
		if r.complete, r.table = false, nil; o.owner != s {
			continue
		}
		base := s.shapeFor(o.draft, func(f format.Field) bool { return declared[r] || o.draft.Index(f.Name) >= 0 })
		if r == s.routes[0] {
			base, o.table = s.planned.Clone(), nil
		} else if o.table != nil && slices.Equal(o.table.Key, s.Table.Key) || declared[r] {
			o.table = nil
		}
		base.Key = nil
		o.reshape(base, c.options.declared(base))
		if err := o.publish(c.options); err != nil {
			return nil, err
		}
		if err := r.bind(c.name); err != nil {
			return nil, err
		}
		c.config.Note("%s: rows of %s come out in %s", c.name, s.NS, o.table)
		tables = append(tables, o.table)
	}
	return tables, nil
}

// shapeFor returns the source's shape under another table's name, with some of its columns and no key.
func (s *source) shapeFor(named *format.Table, has func(format.Field) bool) *format.Table {
	t := &format.Table{Schema: named.Schema, Name: named.Name, Origin: s.planned.Origin, FullOld: s.planned.FullOld, Sparse: s.planned.Sparse, Accumulates: s.planned.Accumulates}
	if s.copying {
		t.Copy = s.planned.Copy
	}
	for _, f := range s.planned.Fields {
		if f.ID = 0; has(f) {
			t.Fields = append(t.Fields, f)
		}
	}
	return t
}

func (c *catalog) find(t *format.Table) *output {
	if at := slices.IndexFunc(c.outputs, func(o *output) bool { return o.draft.Schema == t.Schema && o.draft.Name == t.Name }); at >= 0 {
		return c.outputs[at]
	}
	return nil
}

// route returns the way from a source to the table that ns names, and makes it if it can be right.
func (c *catalog) route(s *source, ns string, declared bool) (*route, error) {
	if r := s.byNS[ns]; r != nil {
		return r, nil
	}
	named := tableNamed(ns, s.Table)
	o := c.find(named)
	if at := slices.IndexFunc(s.routes, func(r *route) bool { return r.output == o }); at >= 0 {
		s.byNS[ns] = s.routes[at]
		return s.routes[at], nil
	}
	switch {
	case named.Name == "":
		return nil, fmt.Errorf("%q is not a table's name", ns)
	case c.streamed[named.String()] && named.String() != s.NS:
		return nil, fmt.Errorf("%s is another table of the stream, whose rows could be overwritten: choose a new name", named)
	case !declared && (!s.seenWhole || c.config.Header.Pipeline != ""):
		return nil, fmt.Errorf("a result names table %s, which a run that does not see every row could miss at a delete or a truncate: declare it with --into %s:%s",
			named, names.Scope(s.Table.Name), names.Scope(ns))
	case o != nil && (s.changing || c.config.Header.Pipeline != ""):
		return nil, fmt.Errorf("%s and %s would both go to %s, where a truncate or a new copy of one would remove the other's rows", o.owner.NS, s.NS, named)
	case o == nil && !declared && len(c.outputs) >= len(c.sources)+mostOutputs:
		return nil, fmt.Errorf("the results name more than the limit of %d tables", mostOutputs)
	case o == nil:
		o = &output{owner: s}
		o.reshape(s.shapeFor(named, func(format.Field) bool { return false }), c.options.declared(named))
		c.outputs = append(c.outputs, o)
	}
	r := &route{source: s, output: o}
	s.routes, s.byNS[ns] = append(s.routes, r), r
	return r, nil
}

// announce emits the shapes that a source's results have widened, and readies its routes for them.
func (c *catalog) announce(s *source, emit transform.Emit) error {
	schema := &format.Schema{}
	for _, r := range s.routes {
		if o := r.output; o.widened {
			if err := o.publish(c.options); err != nil {
				return err
			}
			schema.Tables = append(schema.Tables, o.table)
		}
		if err := r.bind(c.name); err != nil {
			return err
		}
	}
	if len(schema.Tables) == 0 {
		return nil
	}
	return emit(schema)
}

// finishCopies checks the keys of the copies in progress, and ends those of the tables that results have named.
func (c *catalog) finishCopies(emit transform.Emit) error {
	for _, o := range c.outputs {
		if err := o.keys.Finish(o.table, keyRemedy(o.table)); err != nil {
			return err
		}
		if copied := o.table.Copy; o.owner.copying && copied != nil && !copied.Abandoned && !c.streamed[o.table.String()] {
			if err := emit(&format.TableDone{Table: o.table.String()}); err != nil {
				return err
			}
		}
	}
	for _, s := range c.sources {
		s.copying = false
	}
	return nil
}
