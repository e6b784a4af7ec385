package mask

import (
	"slices"

	"github.com/trpipe/trpipe/format"
)

// pruneDefinitions drops the indexes and constraints that could quote a masked value or would no longer hold.
func (o *operation) pruneDefinitions(p *plan) (err error) {
	p.out.Definitions = nil
	for _, d := range p.in.Definitions {
		holds := !slices.ContainsFunc(d.Columns, p.masks)
		if d.References != nil {
			if holds, err = o.foreignKeyHolds(p, d); err != nil {
				return err
			}
		}
		if holds {
			p.out.Definitions = append(p.out.Definitions, d)
		} else {
			o.config.Note("%s: leaving out the %s %s", p.in, d.Kind, d.Name)
		}
	}
	return nil
}

func (o *operation) foreignKeyHolds(near *plan, d format.Definition) (bool, error) {
	role, targets := "the foreign key "+d.Name, d.References.Columns
	if err := near.checkIdentifying(d.Columns, role); err != nil {
		return false, err
	}
	nearIsMasked := slices.ContainsFunc(d.Columns, near.masks)
	far := o.plans[format.QualifiedName(d.References.Schema, d.References.Table)]
	if far == nil {
		return !nearIsMasked, nil
	}
	if err := far.checkIdentifying(targets, role); err != nil {
		return false, err
	}
	if !nearIsMasked && !slices.ContainsFunc(targets, far.masks) {
		return far.staysUnique(targets), nil
	}
	if len(d.Columns) != len(targets) {
		return false, nil
	}
	for i, column := range d.Columns {
		from, to := near.recipe(column), far.recipe(targets[i])
		switch {
		case (from == nil) != (to == nil):
			o.config.Warn("%s.%s no longer joins %s.%s, since only one of them is masked", near.in, column, far.in, targets[i])
			return false, nil
		case from != nil && from.whole != to.whole:
			o.config.Warn("%s.%s no longer joins %s.%s, since they are masked in different styles", near.in, column, far.in, targets[i])
			return false, nil
		case from != nil && from.digits != to.digits:
			o.config.Warn("%s.%s no longer joins %s.%s, since they differ in length; --length %d cuts both alike",
				near.in, column, far.in, targets[i], min(from.digits, to.digits))
			return false, nil
		}
	}
	return far.staysUnique(targets), nil
}

// staysUnique reports whether the key or index that a foreign key to these columns needs is sure to be passed on.
func (p *plan) staysUnique(columns []string) bool {
	containsAll := func(list []string) bool {
		return !slices.ContainsFunc(columns, func(name string) bool { return !slices.Contains(list, name) })
	}
	if len(p.in.Key) == len(columns) && containsAll(p.in.Key) {
		return true
	}
	return !slices.ContainsFunc(columns, p.masks) && !slices.ContainsFunc(p.in.Definitions, func(d format.Definition) bool {
		mayBeUnique := d.Kind == format.DefinesUniqueIndex || d.Kind == format.DefinesConstraint
		return mayBeUnique && containsAll(d.Columns) && slices.ContainsFunc(d.Columns, p.masks)
	})
}
