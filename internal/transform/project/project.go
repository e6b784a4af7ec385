// Package project has the operations that leave columns out: hide and pick.
package project

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/transform"
)

const guarantee = "Old rows, defaults, constraints and generated columns keep no trace of what is left out.\n" +
	"A stream of changes keeps its keys."

// Hide describes the operation hide.
func Hide() transform.Definition {
	d := define("hide", "leave these columns out", "tr-read pg | tr-map hide email 'customers.p*' | tr-write ch", false)
	d.Flags = []cli.Flag{
		transform.OptionalFlag(),
		&cli.StringSliceFlag{Name: "keep", Usage: "let `[TABLE.]COLUMN` stay although set or flatten made it from something hidden; repeatable"},
	}
	return d
}

// Pick describes the operation pick.
func Pick() transform.Definition {
	return define("pick", "leave all but these columns out", "tr-read pg | tr-map pick -t orders id amount | tr-write ch", true)
}

func define(name, summary, example string, picks bool) transform.Definition {
	return transform.Definition{
		Part:     command.Part{Names: []string{name}, Args: "[TABLE.]COLUMN ...", Summary: summary, Guarantee: guarantee, Examples: []string{example}},
		Conceals: true,
		Open:     func(config transform.Config) (transform.Operation, error) { return open(config, name, picks) },
	}
}

func open(config transform.Config, name string, picks bool) (transform.Operation, error) {
	if len(config.Call.Args) == 0 {
		return nil, fault.Usage("%s takes the names of columns", name)
	}
	all, err := transform.ParseTargets(name, config.Call.Args)
	if err != nil {
		return nil, err
	}
	o := &projection{config: config, name: name, picks: picks}
	if o.patterns, o.inside, err = splitPaths(name, all); err != nil {
		return nil, err
	}
	columns := slices.Clone(o.patterns)
	for _, r := range o.inside {
		if columns = append(columns, r.Column); picks {
			return nil, fault.Usage("pick takes whole columns, and %s is a path; a name with a slash goes in double quotes", r)
		}
	}
	if o.kept, err = transform.ParsePatterns(name, config.Call.Flags.StringSlice("keep")); err != nil {
		return nil, err
	}
	effect := format.Stage{Name: name, Identity: config.ArgsDigest()}
	return &transform.Planner{Config: config, Effect: effect, Columns: columns, Plan: o.plan}, config.RequirePaths(name, all)
}

type projection struct {
	config   transform.Config
	name     string
	patterns transform.Patterns
	inside   []transform.Target
	// kept are the columns that may stay although they are made from hidden ones.
	kept transform.Patterns
	// picks says that the patterns choose what stays.
	picks bool
}

func (o *projection) plan(in transform.Shape, p *transform.Plan) error {
	if err := o.planPaths(in, p); err != nil {
		return err
	}
	hidden := o.choose(in, p.Changed)
	if err := o.checkCopies(in, hidden); err != nil || len(hidden) == 0 {
		return err
	}
	if len(hidden) == len(in.Fields) {
		return fault.Usage("%s leaves no column of %s: limit it with -t, or leave the table out with the reader's --exclude", o.name, in.Table)
	}
	isHidden := func(column string) bool { return slices.Contains(hidden, column) }
	lostKey := slices.IndexFunc(in.Key, isHidden)
	if lostKey >= 0 {
		if h := o.config.Header; h.Follows || h.Pipeline != "" {
			return fault.Usage("%s: %s.%s is part of the key, by which changes and resumed copies find their rows: keep it, mask it, or first choose another with key",
				o.name, in.Table, in.Key[lostKey])
		}
		p.Out.Key = nil
		p.Reorigin("no key")
	}
	p.Out.Fields = slices.DeleteFunc(p.Out.Fields, func(f format.Field) bool { return isHidden(f.Name) })
	kept := make([]int, len(p.Out.Fields))
	for i, f := range p.Out.Fields {
		kept[i] = in.Index(f.Name)
	}
	edit := p.Batch
	p.Batch = func(b *format.Batch, emit transform.Emit) error {
		if lostKey >= 0 && slices.ContainsFunc(b.Ops, transform.FindsRow) {
			return fmt.Errorf("%s: the stream has an update or a delete of %s, which needs the key: keep %s", o.name, in.Table, in.Key[lostKey])
		}
		if edit == nil {
			return emit(only(b, p.Out, kept))
		}
		return edit(b, func(edited format.Frame) error { return emit(only(edited.(*format.Batch), p.Out, kept)) })
	}
	o.config.Note("%s: leaving out %s", in.Table, strings.Join(hidden, ", "))
	return nil
}

// only returns a batch of the columns at some places.
func only(b *format.Batch, t *format.Table, places []int) *format.Batch {
	out := transform.Borrow(b, t, make([]format.Column, 0, len(places)), nil)
	for _, place := range places {
		if out.Columns = append(out.Columns, b.Columns[place]); len(b.Old) > 0 {
			out.Old = append(out.Old, b.Old[place])
		}
	}
	return out
}

// choose returns the names of the columns to leave out. edited are those that lose only some of their values.
func (o *projection) choose(in transform.Shape, edited []string) (hidden []string) {
	for i := range in.Fields {
		if f := &in.Fields[i]; in.Selects(o.patterns, f) != o.picks || wasHidden(in, f) {
			hidden = append(hidden, f.Name)
		}
	}
	for secret := slices.Concat(hidden, edited); len(secret) > 0; secret = secret[1:] {
		for _, f := range in.Fields {
			if !slices.Contains(f.DependsOn, secret[0]) || slices.Contains(hidden, f.Name) {
				continue
			}
			if hidden, secret = append(hidden, f.Name), append(secret, f.Name); o.picks {
				o.config.Warn("%s.%s is left out in spite of pick, since it is generated from %s", in.Table, f.Name, secret[0])
			}
		}
	}
	return hidden
}

// wasHidden reports whether the table's last shape had the column and lost it, under whatever name.
func wasHidden(in transform.Shape, f *format.Field) bool {
	same := func(other format.Field) bool { return other.ID == f.ID }
	last := in.Previous
	return last != nil && last.In.ID == in.ID && f.ID != 0 && slices.ContainsFunc(last.In.Fields, same) && !slices.ContainsFunc(last.Out.Fields, same)
}
