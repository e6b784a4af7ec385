package target

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/adaptors/ch/chtype"
	"github.com/trpipe/trpipe/adaptors/ch/session"
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/names"
)

// options are the adaptor's flags.
type options struct {
	orderBy, partitionBy, engine, types names.Option
	// spelt has each type that --type names, as the server spells it. It is nil until check.
	spelt map[string]chtype.Type
}

// design is what the flags say of how one table is stored.
type design struct {
	OrderBy     string `json:"order_by,omitempty"`
	PartitionBy string `json:"partition_by,omitempty"`
	Engine      string `json:"engine,omitempty"`
}

var (
	engineShape = regexp.MustCompile(`(?s)^(Replicated|Shared)?(Replacing)?MergeTree(?:\((.*?)\))?(?:\s+(?i:SETTINGS)\s+(.+))?$`)
	// An enum's labels have = in them, but only after a bracket.
	typeShape = regexp.MustCompile(`(?s)^(.+?)=\s*(\w[\w ]*(?:\(.*\))?)\s*$`)
)

func readOptions(call command.Call) (options, error) {
	o := options{orderBy: call.Option("order-by"), partitionBy: call.Option("partition-by"), engine: call.Option("engine"), types: call.Option("type")}
	for _, s := range o.engine.Settings {
		if m := engineShape.FindStringSubmatch(s.Value); m == nil || m[1] == "" && m[3] != "" {
			return o, fault.Usage("--engine takes MergeTree or ReplacingMergeTree, which gets its version columns from trpipe, "+
				"or their Replicated forms; for %s, create the table yourself", s.Value)
		}
	}
	for _, s := range o.types.Settings {
		if !typeShape.MatchString(s.Value) {
			return o, fault.Usage("--type takes [TABLE:]COLUMN=TYPE, not %q", s.Value)
		}
	}
	return o, nil
}

func splitType(setting string) (column, typeName string) {
	m := typeShape.FindStringSubmatch(setting)
	return m[1], m[2]
}

// check refuses a flag that names no table, column or type.
func (o *options) check(ctx context.Context, pool *session.Pool, plans []*adaptors.Table) error {
	var tables []*format.Table
	for _, plan := range plans {
		tables = append(tables, plan.Stream)
	}
	for _, option := range []names.Option{o.orderBy, o.partitionBy, o.engine, o.types} {
		if err := option.Check(tables); err != nil {
			return err
		}
	}
	o.spelt = map[string]chtype.Type{}
	for _, s := range o.types.Settings {
		column, typeName := splitType(s.Value)
		var columns []string
		for _, t := range tables {
			if s.Covers(t) {
				columns = append(columns, t.Names()...)
			}
		}
		if !slices.ContainsFunc(columns, func(name string) bool { return names.Match(column, name) }) {
			return fault.Usage("--type: no column matches %q%s", column, names.Nearest(column, columns))
		}
		spelling, err := pool.Value(ctx, "SELECT toTypeName(defaultValueOfTypeName("+session.Text(typeName)+"))")
		if err != nil {
			return blameFlag("--type "+s.Value, err)
		}
		o.spelt[typeName] = chtype.Parse(spelling)
	}
	return nil
}

func blameFlag(flag string, err error) error {
	if fault.Passing(err) {
		return err
	}
	return fault.Usage("%s: %w", flag, err)
}

// typeOf returns the type that --type gives a column. One given for its table beats one given for all.
func (o *options) typeOf(t *format.Table, column string) (chtype.Type, bool) {
	var matching names.Option
	for _, s := range o.types.Settings {
		if glob, typeName := splitType(s.Value); names.Match(glob, column) {
			matching.Settings = append(matching.Settings, names.Setting{Table: s.Table, Value: typeName})
		}
	}
	chosen, given := o.spelt[matching.One(t)]
	return chosen, given
}

func (o *options) design(t *format.Table) design {
	return design{OrderBy: o.orderBy.One(t), PartitionBy: o.partitionBy.One(t), Engine: o.engine.One(t)}
}

// allowsFolding reports whether the engine may be a ReplacingMergeTree.
func (d design) allowsFolding() bool {
	return d.Engine == "" || engineShape.FindStringSubmatch(d.Engine)[2] != ""
}

// expressions lists what OrderBy has, with or without brackets around it all.
func (d design) expressions() []string {
	list := chtype.Split(d.OrderBy)
	if len(list) != 1 {
		return list
	}
	if inner, bracketed := strings.CutPrefix(strings.TrimPrefix(list[0], "tuple"), "("); bracketed && strings.HasSuffix(inner, ")") {
		if items := chtype.Split(inner); len(items) != 1 {
			return items
		}
	}
	return list
}
