package diff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/names"
)

// options are the flags that say what to compare.
type options struct {
	selection names.Selection
	keys      names.Option
	dryRun    bool
}

// pair is a table and its counterpart. One of them may be nil.
type pair struct {
	number int
	tables [2]*format.Table
	// untyped marks a side that is a file, which spells bytes in base64.
	untyped [2]bool
	// columns are those compared. The first keyLength of them are the key.
	columns   []string
	keyLength int
	// lone has the columns that only one side has.
	lone [2][]string
	rows [2]int64
	// found has the rows that are amiss, by verdict.
	found [verdicts]tally
}

func (p *pair) String() string { return cmp.Or(p.tables[sideA], p.tables[sideB]).String() }
func (p *pair) matched() bool  { return p.tables[sideA] != nil && p.tables[sideB] != nil }
func (p *pair) key() []string  { return p.columns[:p.keyLength] }

// inBase64 reports whether a side's values of one type stand for the other side's bytes.
func (p *pair) inBase64(side int, own, other format.Type) bool {
	return p.untyped[side] && own.Kind == format.Text && other.Kind == format.Bytes
}

func (p *pair) rowsDiffer() bool {
	return p.found[missing].count+p.found[extra].count+p.found[different].count > 0
}

func (p *pair) differs() bool {
	return !p.matched() || len(p.lone[sideA])+len(p.lone[sideB]) > 0 || p.rowsDiffer()
}

// plan says what is compared with what.
type plan struct {
	pairs  []*pair
	byName [2]map[string]*pair
}

func newPlan(sides [2]*side, o options) (*plan, error) {
	p := &plan{byName: [2]map[string]*pair{{}, {}}}
	wanted, kept := map[*format.Table]bool{nil: false}, map[*format.Table]bool{nil: true}
	every := func(*format.Table) bool { return true }
	for _, s := range sides {
		for _, t := range o.selection.Choose(s.tables, s.header.Source.Schema, every) {
			wanted[t] = true
		}
		for _, t := range (&names.Selection{Exclude: o.selection.Exclude}).Choose(s.tables, s.header.Source.Schema, every) {
			kept[t] = true
		}
	}
	var chosen []*format.Table
	for _, tables := range match(sides) {
		if a, b := tables[sideA], tables[sideB]; !wanted[a] && !wanted[b] || !kept[a] || !kept[b] {
			continue
		}
		next := &pair{number: len(p.pairs), tables: tables, untyped: [2]bool{sides[sideA].untyped(), sides[sideB].untyped()}}
		p.pairs = append(p.pairs, next)
		for i, t := range tables {
			if t != nil {
				p.byName[i][t.String()], chosen = next, append(chosen, t)
			}
		}
	}
	if err := cmp.Or(o.selection.Check(slices.Concat(sides[sideA].tables, sides[sideB].tables), chosen), o.keys.Check(chosen)); err != nil {
		return nil, err
	}
	for _, next := range p.pairs {
		if err := next.chooseColumns(o); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// match pairs tables that a writer would give one name: first with their schemas, then as in a flat target.
func match(sides [2]*side) (pairs [][2]*format.Table) {
	a, b := sides[sideA], sides[sideB]
	partner, taken := map[*format.Table]*format.Table{}, map[*format.Table]bool{}
	for _, way := range []struct{ flat, sharedDefaults bool }{{}, {sharedDefaults: true}, {flat: true}} {
		name := func(t *format.Table, from, to *side) string {
			var target format.Endpoint
			if way.sharedDefaults {
				target = to.header.Source
			}
			return format.QualifiedName(names.InTarget(t, from.header.Source, target, way.flat))
		}
		free := map[string]*format.Table{}
		for _, t := range b.tables {
			if !taken[t] {
				free[name(t, b, a)] = t
			}
		}
		for _, t := range a.tables {
			// Only a table without a schema can be in a flat target.
			if other := free[name(t, a, b)]; other != nil && partner[t] == nil && !taken[other] && (!way.flat || t.Schema == "" || other.Schema == "" ||
				t.Schema == a.header.Source.Schema || other.Schema == b.header.Source.Schema) {
				partner[t], taken[other] = other, true
			}
		}
	}
	for _, t := range a.tables {
		pairs = append(pairs, [2]*format.Table{t, partner[t]})
	}
	for _, t := range b.tables {
		if !taken[t] {
			pairs = append(pairs, [2]*format.Table{nil, t})
		}
	}
	return pairs
}

func (p *pair) chooseColumns(o options) error {
	if !p.matched() {
		return nil
	}
	for i, t := range p.tables {
		// A file without rows names no columns, and so lacks none.
		if p.untyped[i] && len(t.Fields) == 0 {
			p.tables[i] = t.Clone()
			p.tables[i].Fields = p.tables[1-i].Clone().Fields
		}
	}
	a, b := p.tables[sideA], p.tables[sideB]
	lacking := func(name string) bool { return a.Index(name) < 0 || b.Index(name) < 0 }
	key := names.List(cmp.Or(o.keys.One(a), o.keys.One(b)))
	for i, t := range p.tables {
		if err := names.SetKey(t.Clone(), key); err != nil {
			return fmt.Errorf("%s: %w", sideNames[i], err)
		}
	}
	for _, t := range p.tables {
		if len(key) == 0 && !slices.ContainsFunc(t.Key, lacking) {
			key = t.Key
		}
	}
	p.columns, p.keyLength = slices.Clone(key), len(key)
	globs := names.List(strings.Join(slices.Concat(o.selection.Columns.All(a), o.selection.Columns.All(b)), ","))
	for i, t := range p.tables {
		for _, name := range t.Names() {
			switch {
			case len(globs) > 0 && !slices.ContainsFunc(globs, func(glob string) bool { return names.Match(glob, name) }):
			case lacking(name):
				p.lone[i] = append(p.lone[i], name)
			case i == sideA && !slices.Contains(key, name):
				p.columns = append(p.columns, name)
			}
		}
	}
	if len(globs) > 0 && len(p.columns)+len(p.lone[sideA])+len(p.lone[sideB]) == 0 {
		return fmt.Errorf("--columns leaves %s with no columns: name its table, as in --columns TABLE:a,b", p)
	}
	return nil
}
