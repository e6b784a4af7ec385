package transform

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trpipe/trpipe/format"
)

// Copied stands beside the kinds of change for a row of a copy.
const Copied format.Op = 'c'

// Changes are the kinds of change.
var Changes = []format.Op{format.Insert, format.Update, format.Delete, format.Truncate}

// KindName is format.OpName, or copy.
func KindName(kind format.Op) string {
	if kind == Copied {
		return "copy"
	}
	return format.OpName(kind)
}

// Counts has a number of rows for each kind of change, and for Copied.
type Counts [256]int64

// String lists the counts that are not zero.
func (c *Counts) String() string {
	var parts []string
	for _, kind := range append([]format.Op{Copied}, Changes...) {
		if c[kind] > 0 {
			parts = append(parts, fmt.Sprintf("%s %d", KindName(kind), c[kind]))
		}
	}
	if len(parts) == 0 {
		return "no rows"
	}
	return strings.Join(parts, ", ")
}

// Tally has Counts by table name.
type Tally map[string]*Counts

// Of returns a table's counts, which start at zero.
func (t Tally) Of(table *format.Table) *Counts {
	name := table.String()
	if t[name] == nil {
		t[name] = &Counts{}
	}
	return t[name]
}

// Tables returns the names in order.
func (t Tally) Tables() []string { return slices.Sorted(maps.Keys(t)) }
