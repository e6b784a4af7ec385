package mask

import (
	"slices"
	"strings"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/names"
)

// rules are the columns that the command line asks for.
type rules struct{ named, kept []pattern }

// pattern is a glob of the form [[SCHEMA.]TABLE.]COLUMN.
type pattern string

func parseRules(call command.Call) (r *rules, err error) {
	r = &rules{}
	if r.named, err = parsePatterns(call.Args); err != nil {
		return nil, err
	}
	r.kept, err = parsePatterns(call.Flags.StringSlice("keep"))
	return r, err
}

func parsePatterns(lists []string) (patterns []pattern, err error) {
	for _, list := range lists {
		globs := names.List(list)
		if len(globs) == 0 || slices.Contains(globs, "") {
			return nil, fault.Usage("mask: a column's name is empty; is a shell variable unset?")
		}
		for _, glob := range globs {
			patterns = append(patterns, pattern(glob))
		}
	}
	return patterns, nil
}

// matches tries each dot as the one before the column, since names can hold dots too.
func (p pattern) matches(t *format.Table, column string) bool {
	glob := string(p)
	for i, c := range glob {
		if c == '.' && matchColumn(glob[i+1:], column) && names.MatchTable(glob[:i], t) {
			return true
		}
	}
	return matchColumn(glob, column)
}

func matchColumn(glob, column string) bool {
	return names.Match(glob, column) || strings.Contains(glob, `"`) && names.Match(strings.Trim(glob, `"`), column)
}

func anyMatches(patterns []pattern, aliases []*format.Table, column string) bool {
	return slices.ContainsFunc(patterns, func(p pattern) bool {
		return slices.ContainsFunc(aliases, func(t *format.Table) bool { return p.matches(t, column) })
	})
}

func (r *rules) keeps(aliases []*format.Table, f *format.Field) bool {
	return anyMatches(r.kept, aliases, f.Name)
}

func (r *rules) wants(aliases []*format.Table, f *format.Field) bool {
	if len(r.named) == 0 {
		return holdsFreeText(f) && !r.keeps(aliases, f)
	}
	return anyMatches(r.named, aliases, f.Name) && !r.keeps(aliases, f)
}

func holdsFreeText(f *format.Field) bool {
	kind := f.Type.Base().Kind
	return kind == format.Text && !f.Formal && f.Enum == nil || kind == format.JSON || kind == format.Bytes || kind == format.Document
}

// check refuses a pattern that matches no column of the tables that are covered.
func (r *rules) check(tables []*format.Table, covers func(*format.Table) bool) error {
	tables = slices.DeleteFunc(slices.Clone(tables), func(t *format.Table) bool { return !covers(t) })
	for _, p := range r.named {
		if !p.matchesAny(tables) {
			return fault.Usage("mask: no column matches %q%s", p, p.nearest(tables))
		}
	}
	for _, p := range r.kept {
		if !p.matchesAny(tables) {
			return fault.Usage("mask --keep: no column matches %q%s", p, p.nearest(tables))
		}
	}
	return nil
}

func (p pattern) matchesAny(tables []*format.Table) bool {
	return slices.ContainsFunc(tables, func(t *format.Table) bool {
		return slices.ContainsFunc(t.Fields, func(f format.Field) bool { return p.matches(t, f.Name) })
	})
}

// nearest spells its hint with as many parts as the pattern has.
func (p pattern) nearest(tables []*format.Table) string {
	var candidates []string
	for _, t := range tables {
		prefix := [...]string{"", t.Name + ".", t.String() + "."}[min(strings.Count(string(p), "."), 2)]
		for _, f := range t.Fields {
			candidates = append(candidates, prefix+f.Name)
		}
	}
	return names.Nearest(string(p), candidates)
}
