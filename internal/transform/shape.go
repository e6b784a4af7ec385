package transform

import (
	"slices"

	"github.com/trpipe/trpipe/format"
)

// Shape is a table as a Schema frame describes it, with the names that it and its columns have had in this run.
type Shape struct {
	*format.Table
	// Aliases are the table under each of its names, the present one last.
	Aliases []*format.Table
	// Previous is the plan of its last shape, or nil.
	Previous *Plan

	// columnNames has each column's names by its ID.
	columnNames map[int][]string
}

func newShape(t *format.Table, previous *Plan) Shape {
	s := Shape{Table: t, Previous: previous, columnNames: map[int][]string{}}
	var earlier Shape
	if previous != nil && previous.In.ID == t.ID {
		earlier = previous.shape
	}
	s.Aliases = append(slices.DeleteFunc(slices.Clone(earlier.Aliases), func(alias *format.Table) bool { return alias.String() == t.String() }), t)
	for _, f := range t.Fields {
		if f.ID != 0 {
			former := slices.DeleteFunc(slices.Clone(earlier.columnNames[f.ID]), func(name string) bool { return name == f.Name })
			s.columnNames[f.ID] = append(former, f.Name)
		}
	}
	return s
}

// Selects reports whether a pattern matches the column under any name that it or the table has had.
func (s Shape) Selects(patterns Patterns, f *format.Field) bool {
	return patterns.Match(s.Aliases, f.Name) ||
		slices.ContainsFunc(s.columnNames[f.ID], func(name string) bool { return patterns.Match(s.Aliases, name) })
}

// Selected returns the places of the columns that Selects takes.
func (s Shape) Selected(patterns Patterns) (places []int) {
	for i := range s.Fields {
		if s.Selects(patterns, &s.Fields[i]) {
			places = append(places, i)
		}
	}
	return places
}
