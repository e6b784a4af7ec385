package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/trpipe/trpipe/adaptors/pg/codec"
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/names"
	"github.com/trpipe/trpipe/internal/sidecar"
)

// follower is one table of a tail.
type follower struct {
	// relation is the table as the catalog last showed it, and shape as it is at our place in the log.
	relation *relation
	shape    shape
	state    sidecar.Table
	layout

	// announced is the table as the writer last heard of it, and interrupted says that its copy broke off since.
	announced   *format.Table
	interrupted bool
	// bounds are the keys at which the rest of its copy is split.
	bounds [][]string

	// described is the log's description for which places, the index in wide of each column that the log sends, was made.
	described *pglogrepl.RelationMessage
	places    []int
	// batch has the changes not yet sent, in wide's columns.
	batch *format.Batch
	// spool keeps its changes while its own copy must come first.
	spool *spool
	// sent is the last change sent from it.
	sent format.Position
}

// layout is what follows from a shape.
type layout struct {
	// wide has every column, since a condition may read some that stream leaves out.
	wide, stream *format.Table
	types        []*valueType
	isKey        []bool
	// labels has the set of an enum column's labels.
	labels []map[string]bool
	// projected has the index in wide of each of stream's columns.
	projected []int
	condition string
}

// active reports whether the target has rows of the table, so that its changes matter.
func (f *follower) active() bool {
	return f.state.Phase != sidecar.Waiting && f.state.Phase != sidecar.Skipped || f.spool != nil
}

func (f *follower) needsRows() bool {
	return f.state.Phase == sidecar.Waiting || f.state.Phase == sidecar.Copying
}

// layOut builds the table that a shape stands for.
func (t *tail) layOut(r *relation, s shape) (l layout, err error) {
	l.wide = r.table(true)
	l.wide.Fields, l.wide.Key, l.wide.FullOld = nil, nil, r.identity == 'f'
	toasted := s.Sparse || slices.ContainsFunc(r.leaves, func(l leaf) bool { return l.toasted })
	l.wide.Sparse = toasted && !t.wholeRows && (s.Sparse || !l.wide.FullOld)
	for _, c := range s.Columns {
		v := t.types[c.typeID]
		f := v.field(c.name, c.number, c.nullable)
		if current := r.column(c.number); current != nil && current.typeID == c.typeID {
			v, f = current.valueType, current.field
			f.Name, f.Nullable = c.name, c.nullable
			if f.Backfill, err = backfill(current); err != nil {
				return l, fmt.Errorf("%s.%s: %w", r, c.name, err)
			}
		}
		var labels map[string]bool
		if f.Enum != nil {
			f.Enum, labels = &format.Enum{Schema: f.Enum.Schema, Name: f.Enum.Name, Labels: s.Labels[c.number]}, map[string]bool{}
			for _, label := range f.Enum.Labels {
				labels[label] = true
			}
		}
		l.wide.Fields, l.types = append(l.wide.Fields, f), append(l.types, v)
		l.isKey, l.labels = append(l.isKey, slices.Contains(s.Key, c.number)), append(l.labels, labels)
	}
	for _, number := range s.Key {
		l.wide.Key = append(l.wide.Key, s.Columns[s.index(number)].name)
	}
	l.wide.Definitions = slices.DeleteFunc(l.wide.Definitions, func(d format.Definition) bool {
		return slices.ContainsFunc(d.Columns, func(name string) bool { return l.wide.Index(name) < 0 })
	})
	l.condition = t.config.Selection.Condition(l.wide)
	l.wide.Origin = origin(t.source, r.from(), l.condition)
	if l.stream, err = t.config.Selection.Project(l.wide); err != nil {
		return l, err
	}
	if len(l.stream.Key) != len(l.wide.Key) {
		return l, fmt.Errorf("--columns leaves out part of the key of %s, without which its changes cannot be applied", r)
	}
	for _, f := range l.stream.Fields {
		l.projected = append(l.projected, l.wide.Index(f.Name))
	}
	return l, nil
}

// backfill spells the value that rows older than a column have in it, or is nil for NULL.
func backfill(c *column) (*string, error) {
	if c.missing == nil {
		return nil, nil
	}
	// The catalog keeps it in an array of one, whose element is spelt as any value of the type is.
	texts := format.ArrayOf(format.Type{Kind: format.Text})
	array, err := codec.ArrayOf(codec.Text, 0).DecodeText(nil, &texts, []byte(*c.missing))
	if err != nil {
		return nil, err
	}
	elements, err := format.OpenArray(array, format.Text)
	if err != nil {
		return nil, err
	}
	for text := range elements.Elements() {
		value, err := c.codec.DecodeText(nil, &c.stream, text)
		if err != nil {
			return nil, err
		}
		spelt, err := format.AppendText(nil, c.stream, value)
		return new(string(spelt)), err
	}
	return nil, errors.New("the catalog has no value for its old rows")
}

// adopt gives a follower a shape, and notes it for the sidecar. Its batch must be empty.
func (t *tail) adopt(f *follower, r *relation, s shape) error {
	for _, c := range r.columns {
		t.types[c.typeID] = c.valueType
	}
	l, err := t.layOut(r, s)
	if err != nil {
		return err
	}
	f.relation, f.shape, f.layout, f.described = r, s, l, nil
	if f.state.Shape, err = json.Marshal(s); err != nil {
		return err
	}
	t.tablesChanged = true
	return nil
}

// reshape moves an active follower to its next shape and tells the writer, or has it copied again.
func (t *tail) reshape(f *follower, r *relation, next shape, reason error) error {
	if reason != nil {
		t.copyAgain(f, reason)
		return nil
	}
	before := f.layout
	if err := t.adopt(f, r, next); err != nil {
		return err
	}
	for _, field := range f.stream.Fields {
		same := func(old format.Field) bool { return old.ID == field.ID }
		if slices.ContainsFunc(before.wide.Fields, same) && !slices.ContainsFunc(before.stream.Fields, same) {
			t.copyAgain(f, fmt.Errorf("column %q is now among those selected", field.Name))
			return nil
		}
	}
	if sameRows(f.announced, f.stream) {
		return nil
	}
	return t.announce(f)
}

// sameRows reports whether two descriptions differ in nothing that a writer must act on.
func sameRows(a, b *format.Table) bool {
	return a.FullOld == b.FullOld && a.Sparse == b.Sparse && slices.Equal(a.Key, b.Key) && slices.EqualFunc(a.Fields, b.Fields, func(x, y format.Field) bool {
		x.Sequence, y.Sequence, x.Backfill, y.Backfill = nil, nil, nil, nil
		return reflect.DeepEqual(x, y)
	})
}

// copyAgain stops following a table until a new copy has been made.
func (t *tail) copyAgain(f *follower, reason error) {
	if reason != nil {
		t.config.Warn("copying %s again, because %v", f.relation, reason)
	}
	f.dropSpool()
	f.state, f.bounds, f.interrupted = sidecar.Table{Phase: sidecar.Waiting}, nil, false
	t.tablesChanged, t.fallenBehind = true, true
}

// announceRecopies tells the writer which tables no longer keep up, before it commits changes to those that refer to them.
func (t *tail) announceRecopies() error {
	if !t.fallenBehind {
		return nil
	}
	t.fallenBehind = false
	stalled := t.where(func(f *follower) bool { return !f.active() && f.announced != nil && f.state.Copy == "" })
	for _, f := range stalled {
		f.state.Copy = names.NewID()
	}
	if err := t.saveWaiting(); err != nil {
		return err
	}
	return t.announce(stalled...)
}

// announce describes followers to the writer.
func (t *tail) announce(followers ...*follower) error {
	if len(followers) == 0 {
		return nil
	}
	tables := make([]*format.Table, len(followers))
	for i, f := range followers {
		table := f.stream.Clone()
		if f.state.Phase != sidecar.Following {
			table.Copy = &format.Copy{ID: f.state.Copy, Resumed: f.active()}
		}
		f.announced, f.interrupted, tables[i] = table, false, table
	}
	return t.out.Schema(tables...)
}
