package transform

import (
	"strings"

	"github.com/trpipe/trpipe/internal/docpath"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/names"
)

// Assignment is an argument of the form NAME=VALUE.
type Assignment struct{ Name, Value string }

// Assignments reads the arguments, of which there must be some. form spells one for a message.
func (c Config) Assignments(operation, form string) ([]Assignment, error) {
	if len(c.Call.Args) == 0 {
		return nil, fault.Usage("%s takes %s", operation, form)
	}
	all := make([]Assignment, len(c.Call.Args))
	for i, arg := range c.Call.Args {
		name, value, _ := docpath.Cut(arg, '=')
		if name == "" || value == "" {
			return nil, fault.Usage("%s takes %s, not %q", operation, form, arg)
		}
		all[i] = Assignment{Name: name, Value: value}
	}
	return all, nil
}

// Unquote takes a name out of its double quotes, if it has any.
func Unquote(name string) string {
	if len(name) < 2 || name[0] != '"' || name[len(name)-1] != '"' {
		return name
	}
	return strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
}

// Assigned returns what the assignments, whose names are patterns, give a column: an index into them, or -1.
func (s Shape) Assigned(all []Assignment, column int) (int, error) {
	found, f := -1, &s.Fields[column]
	for i, a := range all {
		if !s.Selects(Patterns{Pattern(a.Name)}, f) {
			continue
		}
		if found >= 0 && all[found].Value != a.Value {
			return 0, fault.Usage("%s.%s is given both %q and %q", s.Table, f.Name, all[found].Value, a.Value)
		}
		found = i
	}
	return found, nil
}

// Targets returns the names of assignments as patterns.
func Targets(all []Assignment) Patterns {
	patterns := make(Patterns, len(all))
	for i, a := range all {
		patterns[i] = Pattern(a.Name)
	}
	return patterns
}

// ArgsDigest stands for the operation's arguments, its -t and any more. As a Stage's Identity,
// it keeps a pipeline from going on under other rules than its earlier rows met.
func (c Config) ArgsDigest(more ...string) string {
	return names.Digest(names.Digest(c.Call.Args...), names.Digest(c.Call.Flags.StringSlice("table")...), names.Digest(more...))
}

// Reorigin notes that the table's rows, or what identifies them, are no longer the source's.
func (p *Plan) Reorigin(how ...string) {
	if p.Out.Origin != "" {
		p.Out.Origin = names.Digest(p.Out.Origin, names.Digest(how...))
	}
}
