package transform

import (
	"strings"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/docpath"
	"github.com/trpipe/trpipe/internal/fault"
)

// Target is an argument of the form PATTERN[/STEP]...[=SETTING]: some columns, or values inside them.
type Target struct {
	Column  Pattern
	Path    docpath.Path
	Setting string
}

// ParseTargets reads arguments that each hold one target, or several with commas between.
func ParseTargets(operation string, lists []string) (targets []Target, err error) {
	for _, list := range lists {
		for more := true; more; {
			var item string
			item, list, more = cutItem(list)
			target, err := parseTarget(operation, strings.TrimSpace(item))
			if err != nil {
				return nil, err
			}
			targets = append(targets, target)
		}
	}
	return targets, nil
}

// cutItem cuts at the first comma that is neither in quotes nor in the brackets of a setting, as in decimal(9,2).
func cutItem(list string) (item, rest string, more bool) {
	item, rest, more = docpath.Cut(list, ',')
	if _, setting, _ := docpath.Cut(item, '='); more && strings.Count(setting, "(") > strings.Count(setting, ")") {
		var end string
		end, rest, more = docpath.Cut(rest, ',')
		item += "," + end
	}
	return item, rest, more
}

func parseTarget(operation, item string) (t Target, err error) {
	name, setting, hasSetting := docpath.Cut(item, '=')
	if hasSetting && setting == "" {
		return t, fault.Usage("%s: nothing follows the = in %q; is a shell variable unset?", operation, item)
	}
	column, path, err := docpath.Split(name)
	if err != nil {
		return t, fault.Usage("%s: %w", operation, err)
	}
	patterns, err := ParsePatterns(operation, []string{column})
	if err != nil {
		return t, err
	}
	return Target{Column: patterns[0], Path: path, Setting: setting}, nil
}

func (t Target) String() string { return string(t.Column) + t.Path.String() }

// Columns returns the target's pattern as a list.
func (t Target) Columns() Patterns { return Patterns{t.Column} }

// Enters reports whether the target's path can be followed in a column that it matches.
// A glob passes over the columns that have no inside; a column that is named must have one.
func (t Target) Enters(operation string, table *format.Table, f *format.Field) (bool, error) {
	column := string(t.Column[strings.LastIndexByte(string(t.Column), '.')+1:])
	if holds := docpath.Holds(f.Type); holds || strings.ContainsAny(column, "*?") {
		return holds, nil
	}
	return false, fault.Usage("%s %s: %s.%s is %s, not JSON or a document; cast it to json first", operation, t, table, f.Name, f.Type)
}

// CheckPath refuses a path that no column of the tables could hold.
func (t Target) CheckPath(operation string, tables []*format.Table) error {
	for _, table := range tables {
		for _, f := range table.Fields {
			if len(t.Path) == 0 || docpath.Holds(f.Type) && t.Column.Matches(table, f.Name) {
				return nil
			}
		}
	}
	return fault.Usage("%s %s: no column that matches %q is JSON or a document; cast it to json first", operation, t, t.Column)
}
