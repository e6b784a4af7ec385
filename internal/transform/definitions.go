package transform

import (
	"slices"
	"strings"

	"github.com/trpipe/trpipe/format"
)

// nameOf returns a column's name in Out, or false if it is gone or its values change.
func (p *Plan) nameOf(column string) (string, bool) {
	name, renamed := p.Renamed[column]
	if !renamed {
		name = column
	}
	return name, p.Out.Index(name) >= 0 && !slices.Contains(p.Changed, column)
}

func (p *Plan) namesOf(columns []string) ([]string, bool) {
	out := make([]string, len(columns))
	for i, column := range columns {
		var kept bool
		if out[i], kept = p.nameOf(column); !kept {
			return nil, false
		}
	}
	return out, true
}

// disturbs reports whether text in the source's language that mentions the column is now wrong.
func (p *Plan) disturbs(column string) bool {
	name, kept := p.nameOf(column)
	return !kept || name != column
}

// settleGenerated makes a plain column of each one that a target could no longer compute. Its values still come.
func (p *Plan) settleGenerated() {
	for i := range p.Out.Fields {
		f := &p.Out.Fields[i]
		if slices.Contains(p.Changed, f.Name) {
			f.Generated = ""
		}
		if !slices.ContainsFunc(f.DependsOn, p.disturbs) {
			continue
		}
		// DependsOn stays, so that a later mask or hide still finds what the column gives away.
		reads := f.DependsOn
		f.Generated, f.DependsOn = "", nil
		for _, column := range reads {
			if name, _ := p.nameOf(column); p.Out.Index(name) >= 0 {
				f.DependsOn = append(f.DependsOn, name)
			}
		}
	}
}

// keepDefinitions replaces each definition by what carry makes of it, or drops it.
func (o *Planner) keepDefinitions(p *Plan, carry func(format.Definition) (format.Definition, bool)) {
	var kept []format.Definition
	for _, d := range p.Out.Definitions {
		if carried, holds := carry(d); holds {
			kept = append(kept, carried)
		} else {
			o.Config.Note("%s: leaving out the %s %s", p.In, d.Kind, d.Name)
		}
	}
	p.Out.Definitions = kept
}

// carry takes a definition through the changes to its own table.
func (p *Plan) carry(d format.Definition) (_ format.Definition, holds bool) {
	// A foreign key's body names no column, but in a list such as SET NULL (a).
	if d.References == nil || strings.Contains(d.Body, "(") {
		return d, !slices.ContainsFunc(d.Columns, p.disturbs)
	}
	d.Columns, holds = p.namesOf(d.Columns)
	return d, holds
}

// follow takes a foreign key through the changes to the table that it refers to.
func (o *Planner) follow(d format.Definition) (format.Definition, bool) {
	if d.References == nil {
		return d, true
	}
	far := o.plans[format.QualifiedName(d.References.Schema, d.References.Table)]
	if far == nil {
		// It refers to a table outside the stream, unless another has been given that name.
		return d, o.makers[format.QualifiedName(d.References.Schema, d.References.Table)] == nil
	}
	columns, kept := far.namesOf(d.References.Columns)
	wasUnique := isUnique(far.In, d.References.Columns)
	d.References = &format.Reference{Schema: far.Out.Schema, Table: far.Out.Name, Columns: columns}
	return d, kept && !far.ChangesRows && (!wasUnique || isUnique(far.Out, columns))
}

// isUnique reports whether the table has a key, or an index or constraint that may be unique, on just these columns.
func isUnique(t *format.Table, columns []string) bool {
	return SameColumns(t.Key, columns) || slices.ContainsFunc(t.Definitions, func(d format.Definition) bool {
		return (d.Kind == format.DefinesUniqueIndex || d.Kind == format.DefinesConstraint) && SameColumns(d.Columns, columns)
	})
}

// SameColumns reports whether two lists have the same names, in any order.
func SameColumns(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// DropConstraints is for a table that comes to hold rows which the source never held together. Plain indexes stay.
func (p *Plan) DropConstraints() {
	p.ChangesRows = true
	p.Out.Definitions = slices.DeleteFunc(p.Out.Definitions, func(d format.Definition) bool { return d.Kind != format.DefinesIndex })
}
