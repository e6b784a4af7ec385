package mask

import (
	"cmp"
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/transform"
)

// rules are the columns that the command line asks for.
type rules struct {
	named []rule
	kept  transform.Patterns
	// rest is the style for the free text that no name matches. It has no name where that is left alone.
	rest style
}

type rule struct {
	transform.Target
	style style
}

func parseRules(call command.Call) (*rules, error) {
	usual, err := parseStyle(call.Flags.String("style"))
	if err != nil {
		return nil, err
	}
	targets, err := transform.ParseTargets("mask", call.Args)
	if err != nil {
		return nil, err
	}
	r := &rules{}
	if len(targets) == 0 || call.Flags.IsSet("style") {
		r.rest = usual
	}
	for _, target := range targets {
		named := rule{target, usual}
		if target.Setting == "" {
			r.rest = style{}
		} else if named.style, err = parseStyle(target.Setting); err != nil {
			return nil, err
		}
		r.named = append(r.named, named)
	}
	r.kept, err = transform.ParsePatterns("mask", call.Flags.StringSlice("keep"))
	return r, err
}

func (r *rules) keeps(aliases []*format.Table, f *format.Field) bool {
	return r.kept.Match(aliases, f.Name)
}

func (r *rules) wants(aliases []*format.Table, f *format.Field) bool {
	c, err := r.choose(aliases, f)
	return err != nil || c.masks()
}

// choose lets the last name that matches a column decide its style.
func (r *rules) choose(aliases []*format.Table, f *format.Field) (c choice, err error) {
	if r.keeps(aliases, f) {
		return c, nil
	}
	for _, named := range r.named {
		if !named.Columns().Match(aliases, f.Name) {
			continue
		}
		if len(named.Path) == 0 {
			c.whole = named.style
			continue
		}
		enters, err := named.Enters("mask", aliases[len(aliases)-1], f)
		if err != nil {
			return c, err
		}
		if enters {
			c.paths = append(c.paths, pathStyle{named.Path, named.style})
		}
	}
	if !c.masks() && holdsFreeText(f) {
		c.whole = r.rest
	}
	return c, nil
}

func holdsFreeText(f *format.Field) bool {
	kind := f.Type.Base().Kind
	return kind == format.Text && !f.Formal && f.Enum == nil || kind == format.JSON || kind == format.Bytes || kind == format.Document
}

// check refuses a pattern that matches no column of the tables that are covered.
func (r *rules) check(tables []*format.Table, covers func(*format.Table) bool) error {
	tables = slices.DeleteFunc(slices.Clone(tables), func(t *format.Table) bool { return !covers(t) })
	for _, named := range r.named {
		if err := cmp.Or(named.Columns().Check("mask", tables), named.CheckPath("mask", tables)); err != nil {
			return err
		}
	}
	return r.kept.Check("mask --keep", tables)
}
