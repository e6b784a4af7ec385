package source

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pglogrepl"
)

// shape is a followed table as it was at the stream's place in the log. The
// catalog shows only the present, so the sidecar keeps the shape, and comparing
// the two shows what happened in between. An error from these comparisons is
// the reason why the table must be copied again.
type shape struct {
	OID uint32 `json:"oid"`
	// Selection is a digest of --where and --columns.
	Selection string `json:"selection,omitempty"`
	// Membership changes if the table leaves the publication and joins it again.
	Membership uint32        `json:"membership,omitempty"`
	Columns    []shapeColumn `json:"columns"`
	Key        []int16       `json:"key,omitempty"`
	LastColumn int16         `json:"last_column"`
	// Retired are the names of dropped columns, which the target still has.
	Retired []string `json:"retired,omitempty"`
	// Labels has those of each enum column.
	Labels map[int16][]string `json:"labels,omitempty"`
	// Files has the file of each leaf. A rewrite or a truncate gives a new one.
	Files map[uint32]uint32 `json:"files"`
	// Sparse says that the log has left a value out.
	Sparse bool `json:"sparse,omitempty"`
	// TruncatedBy is the last transaction that the log showed truncating the table.
	TruncatedBy uint32 `json:"truncated_by,omitempty"`
}

type shapeColumn struct {
	number int16
	name   string
	typeID
	version             uint32
	nullable, generated bool
}

// One line to a column keeps the sidecar of a large database small.
const shapeColumnLayout = "%d %q type %d %d version %d nullable %t generated %t"

func (c shapeColumn) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, shapeColumnLayout, c.number, c.name, c.oid, c.typmod, c.version, c.nullable, c.generated), nil
}

func (c *shapeColumn) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), shapeColumnLayout, &c.number, &c.name, &c.oid, &c.typmod, &c.version, &c.nullable, &c.generated)
	return err
}

func shapeColumnOf(c *column) shapeColumn {
	return shapeColumn{number: c.number, name: c.field.Name, typeID: c.typeID, version: c.version, nullable: c.field.Nullable, generated: c.generated != 0}
}

func shapeOf(r *relation, selection string, membership uint32) shape {
	s := shape{OID: r.oid, Selection: selection, Membership: membership, LastColumn: r.lastColumn, Files: map[uint32]uint32{}, Labels: map[int16][]string{}}
	for _, c := range r.columns {
		if s.Columns = append(s.Columns, shapeColumnOf(c)); c.enum != nil {
			s.Labels[c.number] = c.enum.Labels
		}
	}
	if index := r.keyIndex(true); index != nil {
		for _, name := range index.columns {
			s.Key = append(s.Key, r.columnNamed(name).number)
		}
	}
	for _, l := range r.leaves {
		s.Files[l.oid] = l.file
	}
	return s
}

func (s shape) index(number int16) int {
	return slices.IndexFunc(s.Columns, func(c shapeColumn) bool { return c.number == number })
}

// rewritten reports whether any file that the table had has been replaced.
func (s shape) rewritten(now *relation) bool {
	return slices.ContainsFunc(now.leaves, func(l leaf) bool { file, had := s.Files[l.oid]; return had && file != l.file })
}

// places returns the shape's index of each column that the log sends, or nil if the log describes another shape.
func (s shape) places(m *pglogrepl.RelationMessage) []int {
	places := []int{}
	for i, c := range s.Columns {
		if n := len(places); n < len(m.Columns) && m.Columns[n].Name == c.name && (typeID{m.Columns[n].DataType, m.Columns[n].TypeModifier}) == c.typeID {
			places = append(places, i)
		} else if !c.generated {
			return nil
		}
	}
	if len(places) < len(m.Columns) {
		return nil
	}
	return places
}

// checkIdentity makes sure that the old rows in the log will identify rows as the target does.
func (s shape) checkIdentity(m *pglogrepl.RelationMessage, places []int) error {
	var identity []int16
	for i, c := range m.Columns {
		if c.Flags&1 != 0 {
			identity = append(identity, s.Columns[places[i]].number)
		}
	}
	if m.ReplicaIdentity != 'f' && (len(identity) == 0 || !slices.Equal(identity, slices.Sorted(slices.Values(s.Key)))) {
		return errors.New("its key changed")
	}
	return nil
}

// numbered works out which columns the log means. It names them, in order, but does not number them.
func (s shape) numbered(m *pglogrepl.RelationMessage, now *relation) ([]shapeColumn, error) {
	errUnclear := errors.New("its columns changed more than once between two looks")
	var columns []shapeColumn
	rest := m.Columns
	take := func(c shapeColumn) {
		c.name, c.typeID = rest[0].Name, typeID{rest[0].DataType, rest[0].TypeModifier}
		columns, rest = append(columns, c), rest[1:]
	}
	for _, c := range s.Columns {
		switch current := now.column(c.number); {
		case len(rest) > 0 && (rest[0].Name == c.name || current != nil && rest[0].Name == current.field.Name):
			take(c)
		case current == nil:
		case c.generated:
			columns = append(columns, c)
		default:
			return nil, errUnclear
		}
	}
	for len(rest) > 0 {
		added := now.columnNamed(rest[0].Name)
		if added == nil || added.number <= s.LastColumn {
			return nil, errUnclear
		}
		take(shapeColumnOf(added))
	}
	return columns, nil
}

// withColumns returns the shape with other columns, if the rows that the target has can follow.
func (s shape) withColumns(columns []shapeColumn, now *relation, typeOf func(typeID) *valueType) (shape, error) {
	next := s
	next.Columns, next.Retired, next.Labels = slices.Clone(columns), slices.Clone(s.Retired), map[int16][]string{}
	for _, c := range s.Columns {
		if next.index(c.number) < 0 {
			next.Retired = append(next.Retired, c.name)
		}
	}
	for i := range next.Columns {
		c := &next.Columns[i]
		current, old := now.column(c.number), s.index(c.number)
		var err error
		switch {
		case slices.Contains(next.Retired, c.name):
			err = errors.New("took the name of a dropped one")
		case old < 0:
			err = s.checkAdded(c, current, now)
		default:
			err = s.checkChanged(c, s.Columns[old], now, typeOf)
		}
		if err == nil {
			next.Labels[c.number], err = grownLabels(s.Labels[c.number], current)
		}
		if err != nil {
			return s, fmt.Errorf("column %q %w", c.name, err)
		}
		next.LastColumn = max(next.LastColumn, c.number)
	}
	maps.DeleteFunc(next.Labels, func(_ int16, labels []string) bool { return labels == nil })
	if slices.ContainsFunc(s.Key, func(number int16) bool { return next.index(number) < 0 }) {
		return s, errors.New("its key changed")
	}
	return next, nil
}

func (s shape) checkAdded(c *shapeColumn, current *column, now *relation) error {
	// The catalog keeps what old rows got only until the table is next rewritten.
	if c.generated || c.typeID != current.typeID || current.missing == nil && s.rewritten(now) {
		return errors.New("was added with values that are not in the log")
	}
	c.nullable = c.nullable || current.missing == nil
	return nil
}

func (s shape) checkChanged(c *shapeColumn, old shapeColumn, now *relation, typeOf func(typeID) *valueType) error {
	// Rows still to come may have NULLs that a later SET NOT NULL has not seen.
	c.nullable = c.nullable || old.nullable
	if c.name != old.name && slices.ContainsFunc(s.Columns, func(other shapeColumn) bool { return other.name == c.name }) {
		return errors.New("took the name of another")
	}
	if c.typeID == old.typeID {
		return nil
	}
	// Without a rewrite the stored values are the same, and the type can only have widened.
	current, before := now.column(c.number), typeOf(old.typeID)
	if s.rewritten(now) || current == nil || current.typeID != c.typeID || !before.binary || !current.binary ||
		before.enum != nil || current.enum != nil || before.stream.Kind != current.stream.Kind || before.stream.Base().Kind != current.stream.Base().Kind {
		return errors.New("changed its type")
	}
	return nil
}

// grownLabels returns an enum column's labels as they are now, if they only grew.
func grownLabels(before []string, current *column) ([]string, error) {
	if current == nil || current.enum == nil {
		return before, nil
	}
	kept := slices.DeleteFunc(slices.Clone(current.enum.Labels), func(label string) bool { return !slices.Contains(before, label) })
	if !slices.Equal(kept, before) {
		return nil, errors.New("had a label renamed")
	}
	return current.enum.Labels, nil
}

// caughtUp returns the shape once the stream has reached the moment at which the catalog showed now, whose own shape is present.
// It also returns the new partitions, which are explained only if they began empty.
func (s shape) caughtUp(present shape, now *relation, typeOf func(typeID) *valueType) (next shape, fresh []leaf, err error) {
	switch {
	case s.OID != present.OID:
		return s, nil, errors.New("another table took its name")
	case s.Membership != present.Membership:
		return s, nil, errors.New("it was out of the publication for a while")
	case !slices.Equal(s.Key, present.Key):
		return s, nil, errors.New("its key changed")
	}
	redefined := slices.ContainsFunc(s.Columns, func(c shapeColumn) bool {
		current := now.column(c.number)
		return current != nil && current.version != c.version
	})
	for _, l := range now.leaves {
		switch file, had := s.Files[l.oid]; {
		case !had && !l.bornAttached:
			return s, nil, fmt.Errorf("partition %s was attached", l.name)
		case !had:
			fresh = append(fresh, l)
		case file != l.file && redefined:
			return s, nil, errors.New("it was rewritten, which may have changed its values")
		case file != l.file && now.kind == partitionedTable && l.version != s.TruncatedBy:
			return s, nil, fmt.Errorf("partition %s was truncated or rewritten", l.name)
		}
	}
	if len(now.leaves)-len(fresh) < len(s.Files) {
		return s, nil, errors.New("a partition was detached or dropped")
	}
	next, err = s.withColumns(present.Columns, now, typeOf)
	next.Files, next.LastColumn = present.Files, present.LastColumn
	return next, fresh, err
}
