package js

import (
	"slices"

	"github.com/dop251/goja"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/transform/function"
	"github.com/trpipe/trpipe/internal/transform/rowwise"
)

// field is a member that the script has set or deleted, or holds as an object that it may change.
type field struct {
	name string
	// place is its column's, or -1.
	place int
	// value is nil once it is deleted.
	value goja.Value
}

// overlay is the members that differ from what lies beneath, in the order that they were set.
type overlay []field

func (o overlay) find(name string) *field {
	for i := range o {
		if o[i].name == name {
			return &o[i]
		}
	}
	return nil
}

func (o *overlay) put(f field) bool {
	if earlier := o.find(f.name); earlier != nil {
		*earlier = f
	} else {
		*o = append(*o, f)
	}
	return true
}

// over returns the names beneath, without those deleted and with those added.
func (o overlay) over(names []string) []string {
	for _, f := range o {
		if at := slices.Index(names, f.name); at < 0 && f.value != nil {
			names = append(names, f.name)
		} else if at >= 0 && f.value == nil {
			names = slices.Delete(names, at, at+1)
		}
	}
	return names
}

// row is msg.data. It makes a value only when the script asks for it, and notes what was asked.
type row struct {
	script *script
	// message takes the answer. sent is a copy, which stays right if the script keeps the row for later.
	message  *function.Message
	sent     function.Source
	object   *goja.Object
	envelope envelope
	fields   overlay
	// read says that the script looked at the row, and missed that it looked for what a delete lacks.
	read, missed bool
	// needed is an Unchanged column that it read, or -1.
	needed int
}

func newRow(s *script, m *function.Message) *row {
	r := &row{script: s, message: m, sent: m.Source, needed: -1}
	r.object, r.envelope.row = s.vm.NewDynamicObject(r), r
	r.envelope.object = s.vm.NewDynamicObject(&r.envelope)
	return r
}

// look returns a column's value and mark, or Absent for a name that is not a column's.
func (r *row) look(place int) ([]byte, format.Mark) {
	if r.read = true; place < 0 {
		return nil, format.Absent
	}
	value, mark := r.sent.Value(place)
	r.missed = r.missed || r.sent.Partial && mark > format.Null
	return value, mark
}

func (r *row) Get(name string) goja.Value {
	if f := r.fields.find(name); f != nil {
		return f.value
	}
	place := r.sent.Place(name)
	raw, mark := r.look(place)
	switch {
	case mark == format.Null:
		return goja.Null()
	case mark == format.Unchanged && !r.sent.Partial:
		r.needed = place
		panic(r.script.vm.NewGoError(rowwise.ErrUnchanged))
	case mark != format.Present:
		return nil
	}
	value := r.script.fromColumn(r.sent.Table.Fields[place].Type, raw)
	if _, mutable := value.(*goja.Object); mutable {
		r.Set(name, value)
	}
	return value
}

func (r *row) Set(name string, value goja.Value) bool {
	return r.fields.put(field{name: name, place: r.sent.Place(name), value: value})
}

func (r *row) Delete(name string) bool { return r.Set(name, nil) }

func (r *row) Has(name string) bool {
	if f := r.fields.find(name); f != nil {
		return f.value != nil
	}
	_, mark := r.look(r.sent.Place(name))
	return mark != format.Absent
}

func (r *row) Keys() []string {
	names := make([]string, 0, len(r.sent.Table.Fields)+len(r.fields))
	for place := range r.sent.Table.Fields {
		if _, mark := r.look(place); mark != format.Absent {
			names = append(names, r.sent.Table.Fields[place].Name)
		}
	}
	return r.fields.over(names)
}

// envelope is msg.
type envelope struct {
	row     *row
	object  *goja.Object
	members overlay
}

func (e *envelope) Get(name string) goja.Value {
	if f := e.members.find(name); f != nil {
		return f.value
	}
	switch r, vm := e.row, e.row.script.vm; {
	case name == "data":
		return r.object
	case name == "ns":
		return vm.ToValue(r.sent.NS)
	case name == "op":
		return vm.ToValue(format.OpName(r.sent.Op))
	case name == "ts":
		return vm.ToValue(r.sent.Seconds())
	case name == "before" && r.sent.Before:
		return vm.ToValue(true)
	}
	return nil
}

// changed returns a member as the script has left it, where ns and op are nil if they are as they came.
func (e *envelope) changed(name string) goja.Value {
	if name != "data" && e.members.find(name) == nil {
		return nil
	}
	return e.Get(name)
}

func (e *envelope) Set(name string, value goja.Value) bool {
	return e.members.put(field{name: name, value: value})
}

func (e *envelope) Delete(name string) bool { return e.Set(name, nil) }

func (e *envelope) Has(name string) bool { return e.Get(name) != nil }

func (e *envelope) Keys() []string {
	names := []string{"ns", "op", "ts", "data"}
	if e.row.sent.Before {
		names = append(names, "before")
	}
	return e.members.over(names)
}
