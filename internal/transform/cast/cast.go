// Package cast is the operation that changes the types of columns.
package cast

import (
	"maps"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/transform"
	"github.com/trpipe/trpipe/internal/transform/rewrite"
)

// Definition describes the operation.
func Definition() transform.Definition {
	return transform.Definition{
		Part: command.Part{
			Names: []string{"cast"}, Args: "[TABLE.]COLUMN=TYPE ...",
			Summary:   "change the types of columns",
			Guarantee: "Each value converts exactly, or fails at its row. A cast that could merge keys is refused.",
			Examples:  []string{"tr-read pg | tr-map cast 'orders.amount=decimal(18,4)' customer_id=int64 | tr-write ch"},
			Flags: []cli.Flag{
				&cli.BoolFlag{Name: "lossy", Usage: "round numbers, and cut text and times, to fit; a closing warning counts them"},
			},
		},
		Rejects: true, QuotesOneColumn: true,
		Open: open,
	}
}

type operation struct {
	config transform.Config
	rules  []transform.Assignment
	// types has each rule's type.
	types []format.Type
	lossy bool
	// losses counts the values that --lossy has changed, by table and column.
	losses map[string]*int64
}

func open(config transform.Config) (_ transform.Operation, err error) {
	o := &operation{config: config, lossy: config.Call.Flags.Bool("lossy"), losses: map[string]*int64{}}
	if o.rules, err = config.Assignments("cast", "[TABLE.]COLUMN=TYPE"); err != nil {
		return nil, err
	}
	for _, rule := range o.rules {
		t, err := format.ParseType(rule.Value)
		if err != nil {
			return nil, fault.Usage("cast %s: %w", rule.Name, err)
		}
		o.types = append(o.types, t)
	}
	effect := format.Stage{Name: "cast", Identity: config.ArgsDigest(strconv.FormatBool(o.lossy))}
	return &transform.Planner{Config: config, Effect: effect, Columns: transform.Targets(o.rules), Plan: o.plan, Finish: o.warnOfLosses}, nil
}

func (o *operation) plan(in transform.Shape, p *transform.Plan) error {
	var columns []rewrite.Column
	for i, f := range in.Fields {
		rule, err := in.Assigned(o.rules, i)
		if err != nil {
			return err
		}
		// The same type is still a cast where the source's own type or labels would make the target pick another.
		if rule < 0 || f.Type.Equal(o.types[rule]) && f.Native == "" && f.Enum == nil {
			continue
		}
		column, err := o.planColumn(p, i, o.types[rule])
		if err != nil {
			return err
		}
		columns = append(columns, column)
	}
	return rewrite.Plan(o.config, p, columns)
}

func (o *operation) planColumn(p *transform.Plan, place int, to format.Type) (rewrite.Column, error) {
	f, c := p.In.Fields[place], rewrite.Column{Place: place, To: to}
	name := p.In.String() + "." + f.Name
	var lost, lostAgain *int64
	if o.lossy {
		if o.losses[name] == nil {
			o.losses[name] = new(int64)
		}
		lost, lostAgain = o.losses[name], new(int64)
	}
	if c.New, c.Old = conversion(f.Type, to, lost), conversion(f.Type, to, lostAgain); c.New == nil {
		return c, fault.Usage("cast: %s is %s, which does not convert to %s; a cast to text and then another may do", name, f.Type, to)
	}
	if slices.Contains(p.In.Key, f.Name) {
		if o.lossy || parses(f.Type, to) {
			return c, fault.Usage("cast: %s is part of the key, and different values could become the same %s: first choose another with key", name, to)
		}
		p.Reorigin(f.Name, to.String())
	}
	o.config.Note("%s: %s becomes %s", name, f.Type, to)
	return c, nil
}

// parses reports whether a cast reads text as something that has several spellings, as 01 and 1 are.
func parses(from, to format.Type) bool {
	if from.Kind == format.Array && to.Kind == format.Array {
		return parses(*from.Elem, *to.Elem)
	}
	return from.Kind == format.Text && to.Kind != format.Text && to.Kind != format.Bytes
}

func (o *operation) warnOfLosses() {
	for _, name := range slices.Sorted(maps.Keys(o.losses)) {
		if count := *o.losses[name]; count > 0 {
			o.config.Warn("cast --lossy rounded or cut %d of the values of %s", count, name)
		}
	}
}
