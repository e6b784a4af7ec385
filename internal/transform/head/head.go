// Package head is the operation that ends a stream after its first rows.
package head

import (
	"slices"
	"strconv"
	"strings"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/transform"
)

// Definition describes the operation.
func Definition() transform.Definition {
	return transform.Definition{
		Part: command.Part{
			Names: []string{"head"}, Args: "N",
			Summary:   "end the stream after N rows",
			Guarantee: "The pipeline ends quietly, with exit 0. No writer after it acknowledges anything or replaces a table.",
			Examples:  []string{"tr-read pg -t orders | tr-map head 5 --text"},
		},
		Open: open,
	}
}

type operation struct {
	config transform.Config
	// left is how many more rows may pass.
	left int
	// checkpoint is the number of the last one.
	checkpoint int64
}

func open(config transform.Config) (transform.Operation, error) {
	given := strings.Join(config.Call.Args, " ")
	n, err := strconv.Atoi(given)
	if err != nil || n < 0 {
		return nil, fault.Usage("head takes a number of rows, not %q", given)
	}
	return &operation{config: config, left: n}, nil
}

func (o *operation) Stage() format.Stage {
	return format.Stage{Name: "head", DropsRows: true, Partial: true}
}

func (o *operation) Apply(frame format.Frame, emit transform.Emit) error {
	switch f := frame.(type) {
	case *format.End:
		return emit(f)
	case *format.Checkpoint:
		o.checkpoint = f.Number
	case *format.Schema:
		frame = withoutForeignKeys(f)
	case *format.Batch:
		if o.config.Covers(f.Table) {
			if f.Rows > o.left {
				frame = f.Select(func(row int) bool { return row < o.left })
			}
			o.left = max(o.left-f.Rows, 0)
		}
	}
	if err := emit(frame); err != nil || o.left > 0 {
		return err
	}
	return emit(&format.End{Complete: true, Number: o.checkpoint + 1})
}

// withoutForeignKeys lets a target take rows whose parents never come.
func withoutForeignKeys(schema *format.Schema) *format.Schema {
	out := &format.Schema{}
	for _, t := range schema.Tables {
		t = t.Clone()
		t.Definitions = slices.DeleteFunc(t.Definitions, func(d format.Definition) bool { return d.References != nil })
		out.Tables = append(out.Tables, t)
	}
	return out
}
