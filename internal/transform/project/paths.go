package project

import (
	"slices"
	"strings"

	"github.com/trpipe/trpipe/internal/docpath"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/transform"
	"github.com/trpipe/trpipe/internal/transform/rewrite"
)

// inner is an argument that names values inside a column.
type inner struct {
	transform.Target
	// found has, for each editor that looks for it, whether that has met it.
	found []func() bool
}

// splitPaths sorts the arguments into whole columns and values inside them.
func splitPaths(operation string, all []transform.Target) (whole transform.Patterns, inside []*inner, err error) {
	for _, target := range all {
		switch {
		case target.Setting != "":
			return nil, nil, fault.Usage("%s %s: a name with = goes in double quotes", operation, target)
		case len(target.Path) == 0:
			whole = append(whole, target.Column)
		default:
			inside = append(inside, &inner{Target: target})
		}
	}
	return whole, inside, nil
}

// planPaths has p take the values at the paths out of their columns.
func (o *projection) planPaths(in transform.Shape, p *transform.Plan) error {
	var columns []rewrite.Column
	for i, f := range in.Fields {
		rules := slices.DeleteFunc(slices.Clone(o.inside), func(r *inner) bool {
			isGlob := strings.ContainsAny(string(r.Column), "*?")
			return !in.Selects(transform.Patterns{r.Column}, &f) || isGlob && !docpath.Holds(f.Type)
		})
		switch {
		case len(rules) == 0:
			continue
		case !docpath.Holds(f.Type):
			return fault.Usage("hide: %s.%s is %s, and only JSON and documents have paths", in.Table, f.Name, f.Type)
		case slices.Contains(in.Key, f.Name):
			return fault.Usage("hide: %s.%s is part of the key, and two rows could get the same one: first choose another with key", in.Table, f.Name)
		}
		editor := newRemover(rules)
		remove := func(dst, value []byte) ([]byte, error) { return editor.Append(dst, f.Type, value) }
		columns = append(columns, rewrite.Column{Place: i, To: f.Type, New: remove, Old: remove})
	}
	return rewrite.Plan(o.config, p, columns)
}

func newRemover(rules []*inner) *docpath.Editor {
	paths := make([]docpath.Path, len(rules))
	for i, r := range rules {
		paths[i] = r.Path
	}
	editor := docpath.NewRemover(paths)
	for i, r := range rules {
		r.found = append(r.found, func() bool { return editor.Found(i) })
	}
	return editor
}

// warnOfUnmetPaths is the only check that a path can get, since no schema lists them.
func (o *projection) warnOfUnmetPaths() {
	for _, r := range o.inside {
		if !o.config.DryRun && !slices.ContainsFunc(r.found, func(found func() bool) bool { return found() }) {
			o.config.Warn("hide: no row had a value at %s", r)
		}
	}
}
