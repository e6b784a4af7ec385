package mask

import (
	"cmp"
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/transform"
)

// rules are the columns that the command line asks for.
type rules struct{ named, kept transform.Patterns }

func parseRules(call command.Call) (r *rules, err error) {
	r = &rules{}
	if r.named, err = transform.ParsePatterns("mask", call.Args); err != nil {
		return nil, err
	}
	r.kept, err = transform.ParsePatterns("mask", call.Flags.StringSlice("keep"))
	return r, err
}

func (r *rules) keeps(aliases []*format.Table, f *format.Field) bool {
	return r.kept.Match(aliases, f.Name)
}

func (r *rules) wants(aliases []*format.Table, f *format.Field) bool {
	if len(r.named) == 0 {
		return holdsFreeText(f) && !r.keeps(aliases, f)
	}
	return r.named.Match(aliases, f.Name) && !r.keeps(aliases, f)
}

func holdsFreeText(f *format.Field) bool {
	kind := f.Type.Base().Kind
	return kind == format.Text && !f.Formal && f.Enum == nil || kind == format.JSON || kind == format.Bytes || kind == format.Document
}

// check refuses a pattern that matches no column of the tables that are covered.
func (r *rules) check(tables []*format.Table, covers func(*format.Table) bool) error {
	tables = slices.DeleteFunc(slices.Clone(tables), func(t *format.Table) bool { return !covers(t) })
	return cmp.Or(r.named.Check("mask", tables), r.kept.Check("mask --keep", tables))
}
