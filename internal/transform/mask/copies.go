package mask

import (
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/docpath"
	"github.com/trpipe/trpipe/internal/transform"
)

// addOriginals masks a value inside its document too, where flatten has made a masked column of it.
func (o *operation) addOriginals(p *plan) (err error) {
	for i, r := range slices.Clone(p.recipes) {
		for _, s := range p.in.Fields[i].Sources {
			at := p.in.Index(s.Column)
			if r == nil || len(s.Path) == 0 || at < 0 || o.rules.keeps(p.aliases, &p.in.Fields[at]) {
				continue
			}
			var c choice
			if p.recipes[at] != nil {
				c = p.recipes[at].choice
			}
			if c.whole.name != "" {
				continue
			}
			c.paths = slices.Clone(c.paths)
			for _, inner := range r.inside() {
				c.paths = append(c.paths, pathStyle{slices.Concat(docpath.Of(s.Path), inner.path), inner.style})
			}
			if !docpath.Holds(p.in.Fields[at].Type) {
				c = hashed
			}
			if p.recipes[at], err = o.newRecipe(p.in, &p.in.Fields[at], c); err != nil {
				return err
			}
		}
	}
	return nil
}

// copiesMasked reports whether an earlier operation made the column of something that is masked, and no rule speaks for it.
func (o *operation) copiesMasked(p *plan, f *format.Field) bool {
	return !o.rules.keeps(p.aliases, f) && slices.ContainsFunc(f.Sources, func(s format.Source) bool {
		r := p.recipe(s.Column)
		return r != nil && slices.ContainsFunc(r.inside(), func(inner pathStyle) bool {
			return transform.Shows(f, s, inner.path) && !p.masksAlready(f, s, inner.path)
		})
	})
}

// masksAlready reports whether a path of the source is one that the column has itself, as after addOriginals.
func (p *plan) masksAlready(f *format.Field, s format.Source, path docpath.Path) bool {
	r := p.recipe(f.Name)
	return r != nil && len(s.Path) > 0 && slices.ContainsFunc(r.paths, func(own pathStyle) bool {
		return slices.Equal(slices.Concat(docpath.Of(s.Path), own.path), path)
	})
}
