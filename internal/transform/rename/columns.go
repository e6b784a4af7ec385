// Package rename has the operations that rename columns and tables.
package rename

import (
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/transform"
)

// Columns describes the operation rename.
func Columns() transform.Definition {
	return transform.Definition{
		Part: command.Part{
			Names: []string{"rename"}, Args: "[TABLE.]COLUMN=NEW ...",
			Summary:   "rename columns",
			Guarantee: "Keys and foreign keys follow. Two columns never get one name.",
			Examples:  []string{"tr-read pg | tr-map rename orders.note=comment | tr-write ch"},
		},
		Open: openColumns,
	}
}

func openColumns(config transform.Config) (transform.Operation, error) {
	rules, err := config.Assignments("rename", "[TABLE.]COLUMN=NEW")
	if err != nil {
		return nil, err
	}
	plan := func(in transform.Shape, p *transform.Plan) error {
		p.Renamed = map[string]string{}
		for i, f := range in.Fields {
			rule, err := in.Assigned(rules, i)
			if err != nil {
				return err
			}
			if rule >= 0 {
				name := transform.Unquote(rules[rule].Value)
				p.Renamed[f.Name], p.Out.Fields[i].Name = name, name
				config.Note("%s: %s becomes %s", in.Table, f.Name, name)
			}
		}
		for i, column := range in.KeyIndexes() {
			p.Out.Key[i] = p.Out.Fields[column].Name
		}
		return nil
	}
	return &transform.Planner{Config: config, Effect: format.Stage{Name: "rename"}, Columns: transform.Targets(rules), Plan: plan}, nil
}
