// Package flatten is the operation that makes columns of the values in JSON and documents.
package flatten

import (
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/transform"
)

// Definition describes the operation.
func Definition() transform.Definition {
	return transform.Definition{
		Part: command.Part{
			Names: []string{"flatten"}, Args: "COLUMN[/PATH][=TYPE] ...",
			Summary: "make columns of the values in JSON or documents",
			Guarantee: "A column named alone is replaced by all that it holds, with types that widen as the values require.\n" +
				"A path adds columns beside it. A missing value is NULL, and one that does not fit its type stops the run.\n" +
				"A stream with a sidecar needs each path and its type, since tr-map remembers nothing between runs.",
			Examples: []string{
				"tr-read pg | tr-map flatten attrs -v | tr-write ch",
				"tr-tail pg --state shop.state | tr-map flatten attrs/color=text attrs/size/cm=int32 | tr-write ch",
			},
			Flags: []cli.Flag{
				&cli.IntFlag{Name: "depth", Usage: "open `N` levels of objects, and leave deeper ones as JSON", DefaultText: "all"},
				&cli.StringFlag{Name: "separator", Value: "_", Usage: "join the steps of a path with `TEXT` to name its column"},
				&cli.IntFlag{Name: "max-columns", Value: 1000, Usage: "stop if a table would get more than `N` new columns"},
			},
		},
		Rejects: true,
		Open:    open,
	}
}

type operation struct {
	transform.Planner
	requests   []request
	depth      int
	separator  string
	maxColumns int

	tables []*table
	// planned finds a table by its latest plan.
	planned map[*transform.Plan]*table
}

// request is one argument.
type request struct {
	transform.Target
	steps []string
	// typ has no Kind where types are to be inferred.
	typ format.Type
}

func open(config transform.Config) (transform.Operation, error) {
	flags := config.Call.Flags
	o := &operation{depth: format.MaxColumns, separator: flags.String("separator"), maxColumns: flags.Int("max-columns"), planned: map[*transform.Plan]*table{}}
	if flags.IsSet("depth") {
		o.depth = flags.Int("depth")
	}
	targets, err := transform.ParseTargets("flatten", config.Call.Args)
	switch {
	case err != nil:
		return nil, err
	case len(targets) == 0:
		return nil, fault.Usage("flatten: name a column, or paths such as attrs/size=int32")
	case o.depth < 1 || o.maxColumns < 1 || o.maxColumns > format.MaxColumns:
		return nil, fault.Usage("flatten: --depth takes a number from 1, and --max-columns one from 1 to %d", format.MaxColumns)
	}
	o.Planner = transform.Planner{Config: config, Plan: o.plan, Finish: o.report}
	for _, target := range targets {
		r, err := parseRequest(target)
		if err != nil {
			return nil, err
		}
		if r.typ.Kind == 0 && config.Header.Pipeline != "" {
			return nil, needsTypes(r, "a later run of this pipeline")
		}
		o.requests, o.Columns = append(o.requests, r), append(o.Columns, r.Column)
	}
	// A path that joined a pipeline later would be NULL in the rows that went before.
	o.Effect = format.Stage{Name: "flatten", Identity: config.ArgsDigest(o.separator)}
	return o, nil
}

func parseRequest(target transform.Target) (r request, err error) {
	r.Target = target
	var exact bool
	if r.steps, exact = target.Path.Names(); !exact {
		return r, fault.Usage("flatten %s: a column takes one value, so its path can have no wildcard", target)
	}
	if target.Setting == "" {
		return r, nil
	}
	if r.typ, err = format.ParseType(target.Setting); err != nil {
		return r, fault.Usage("flatten %s: %w", target, err)
	}
	return r, nil
}

func needsTypes(r request, who string) error {
	return fault.Usage("flatten %s: %s cannot know which columns its target has already: name each path with its type, as in %s/size=int64; "+
		"tr-read SOURCE | tr-map flatten %[1]s -v | tr-write null lists them", r, who, r.Column)
}

func (o *operation) plan(in transform.Shape, p *transform.Plan) error {
	t := o.planned[in.Previous]
	delete(o.planned, in.Previous)
	if t == nil {
		t = &table{op: o}
		o.tables = append(o.tables, t)
	}
	o.planned[p] = t
	return t.replan(in, p)
}

// report spells what was inferred as the arguments that would name it, and tells of paths that led nowhere.
func (o *operation) report() {
	found := make([]bool, len(o.requests))
	for _, t := range o.tables {
		var inferred []string
		for _, c := range t.columns {
			if !c.declared {
				inferred = append(inferred, shellWord(c.node.String()+"="+c.typ.String()))
			}
		}
		if len(inferred) > 0 {
			o.Config.Note("%s: flatten %s", t.plan.In, strings.Join(inferred, " "))
		}
		for _, s := range t.sources {
			for request, n := range s.requested {
				found[request] = found[request] || n.visit > 0
			}
		}
	}
	for i, r := range o.requests {
		if !found[i] && len(r.Path) > 0 && !o.Config.DryRun && !o.Config.Header.Follows {
			o.Config.Warn("flatten: no row had %s", strconv.Quote(r.String()))
		}
	}
}

func shellWord(word string) string {
	if strings.Trim(strings.ToLower(word), "abcdefghijklmnopqrstuvwxyz0123456789_-./=") == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
