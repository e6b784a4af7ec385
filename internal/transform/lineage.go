package transform

import (
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/docpath"
	"github.com/trpipe/trpipe/internal/fault"
)

// AddSource notes that a column's values come from somewhere else in its row, so that a later mask or hide finds them.
func AddSource(f *format.Field, s format.Source) {
	same := func(other format.Source) bool { return other.Column == s.Column && slices.Equal(other.Path, s.Path) }
	if s.Column != f.Name && !slices.ContainsFunc(f.Sources, same) {
		f.Sources = append(slices.Clip(f.Sources), s)
	}
}

// Shows reports whether a column that has the source s can show what lies at a path of that source's column.
func Shows(f *format.Field, s format.Source, path docpath.Path) bool {
	covers, enters := path.Meets(s.Path)
	// Only a value that can hold a whole object has something further in.
	return covers || enters && (len(s.Path) == 0 || docpath.Holds(f.Type) || f.Type.Base().Kind == format.Text)
}

// CheckConcealable refuses a column whose value route has put in the table's name, which the message therefore leaves out.
func CheckConcealable(operation string, f *format.Field) error {
	if !f.NamesTable {
		return nil
	}
	return fault.Usage("%s: route has named tables after the values of %q, so they would still show: mask the column before route, or keep it", operation, f.Name)
}

// settleSources takes each column's sources through renames. One that is gone gives way to its own.
func (p *Plan) settleSources() {
	for i := range p.Out.Fields {
		f := &p.Out.Fields[i]
		pending, seen := slices.Clone(f.Sources), map[string]bool{}
		for f.Sources = nil; len(pending) > 0; pending = pending[1:] {
			s := pending[0]
			if name, _ := p.nameOf(s.Column); p.Out.Index(name) >= 0 {
				AddSource(f, format.Source{Column: name, Path: s.Path})
			} else if gone := p.In.Index(s.Column); gone >= 0 && !seen[s.Column] {
				seen[s.Column], pending = true, append(pending, p.In.Fields[gone].Sources...)
				for _, column := range p.In.Fields[gone].DependsOn {
					pending = append(pending, format.Source{Column: column})
				}
			}
		}
	}
}
