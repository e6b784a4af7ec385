package js

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/transform"
	"github.com/trpipe/trpipe/internal/transform/function"
	"github.com/trpipe/trpipe/internal/transform/rowwise"
)

//go:embed prelude.js
var prelude string

const (
	preludeName = "prelude"
	deepestCall = 2000
	// findTransform also takes the form of Transporter's older scripts.
	findTransform = `typeof transform === "function" ? transform : module.exports.transform ?? module.exports`
)

// script is the user's file, loaded into a runtime of its own.
type script struct {
	vm                           *goja.Runtime
	path                         string
	transform                    goja.Callable
	parse, parseExact, stringify goja.Callable
	watchdog                     *watchdog
	differ                       function.Differ
	text                         []byte
}

func newScript(config transform.Config, path string, program *goja.Program) (*script, error) {
	s := &script{vm: goja.New(), path: path}
	s.vm.SetMaxCallStackSize(deepestCall)
	s.vm.SetParserOptions(parser.WithDisableSourceMaps)
	s.watchdog = newWatchdog(config, s.vm)
	if err := s.loadPrelude(); err != nil {
		return nil, err
	}
	if _, err := s.watchdog.watch(func() error { return s.load(program) }); errors.Is(err, errSignalled) {
		return nil, err
	} else if err != nil {
		return nil, fault.Usage("js: %w", err)
	}
	return s, nil
}

func (s *script) load(program *goja.Program) error {
	if _, err := s.vm.RunProgram(program); err != nil {
		return s.explain(err)
	}
	found, err := s.vm.RunString(findTransform)
	if s.transform, _ = goja.AssertFunction(found); err != nil || s.transform == nil {
		return fmt.Errorf("%s defines no function transform(msg)", s.path)
	}
	return nil
}

func (s *script) loadPrelude() error {
	value, err := s.vm.RunScript(preludeName, prelude)
	if err != nil {
		return err
	}
	start, _ := goja.AssertFunction(value)
	printLine := func(line string) { fmt.Fprintln(os.Stderr, line) }
	if value, err = start(goja.Undefined(), s.vm.ToValue(printLine), s.vm.ToValue(function.ExactMember)); err != nil {
		return err
	}
	for name, helper := range map[string]*goja.Callable{"parse": &s.parse, "parseExact": &s.parseExact, "stringify": &s.stringify} {
		*helper, _ = goja.AssertFunction(value.ToObject(s.vm).Get(name))
	}
	return nil
}

// Call implements function.Function.
func (s *script) Call(_ context.Context, messages []function.Message) error {
	abandoned, err := s.watchdog.watch(func() error { return s.answer(messages) })
	if abandoned {
		return messages[s.watchdog.row.Load()].Fault(-1, fmt.Errorf("%s: %w", s.path, err))
	}
	return err
}

func (s *script) answer(messages []function.Message) error {
	for i := range messages {
		m := &messages[i]
		s.watchdog.row.Store(int64(i))
		r := newRow(s, m)
		err := s.run(r)
		if err != nil {
			err = s.explain(err)
		}
		switch {
		case r.needed >= 0:
			return m.Fault(r.needed, rowwise.ErrUnchanged)
		case errors.Is(err, errSignalled):
			return err
		case errors.Is(err, errTimedOut):
			// The script may have been anywhere, so its state is not to be trusted with more rows.
			return m.Fault(-1, err)
		case err != nil:
			m.Err = err
		}
		m.Watched, m.Blind = true, r.missed
		// What drops a change without a look at its row speaks of the change, not of the row.
		m.Ignored = m.Ignored || !r.read && len(m.Results) == 0 && !m.Deletes
	}
	return nil
}

func (s *script) run(r *row) error {
	returned, err := s.transform(goja.Undefined(), r.envelope.object)
	if err != nil {
		return err
	}
	return s.guard(func() error { return s.take(r, returned, true) })
}

// guard is for reading the script's values, which can run its getters, and throw or be interrupted there.
func (s *script) guard(read func() error) (err error) {
	defer func() {
		if thrown := recover(); thrown != nil {
			var isError bool
			if err, isError = thrown.(error); !isError {
				panic(thrown)
			}
		}
	}()
	if exception := s.vm.Try(func() { err = read() }); exception != nil {
		return exception
	}
	return err
}

// take reads what the function returned: a message, nothing, or at the top a list of these.
func (s *script) take(r *row, returned goja.Value, top bool) error {
	object, isObject := returned.(*goja.Object)
	switch {
	case object == r.envelope.object:
		return s.takeResult(r, r.envelope.changed)
	case returned == nil || goja.IsUndefined(returned):
		return errors.New("transform returned nothing: return the message, or null to drop it")
	case goja.IsNull(returned) || returned.StrictEquals(s.vm.ToValue(false)):
		return nil
	case !isObject:
		return errors.New("transform returned something other than a message, a list of them or null")
	case object.ClassName() != "Array" || !top:
		return s.takeResult(r, object.Get)
	}
	for i := range object.Get("length").ToInteger() {
		if err := s.take(r, object.Get(strconv.FormatInt(i, 10)), false); err != nil {
			return err
		}
	}
	return nil
}

func (s *script) takeResult(r *row, member func(string) goja.Value) error {
	m := r.message
	op, err := textOf(member("op"), "op")
	if err != nil {
		return err
	}
	if isRow, err := m.Takes(op); !isRow {
		return err
	}
	ns, err := textOf(member("ns"), "ns")
	if err != nil {
		return err
	}
	data, isObject := member("data").(*goja.Object)
	if !isObject || data != r.object && data.ClassName() != "Object" {
		return function.ErrNoData
	}
	s.differ.Begin(m)
	if data == r.object {
		err = s.diffInPlace(r)
	} else {
		err = s.diffWhole(m, data)
	}
	if err == nil {
		m.Add(function.Result{NS: ns, Edits: s.differ.Edits()})
	}
	return err
}

// textOf reads a member that may be left out.
func textOf(value goja.Value, name string) (string, error) {
	if value == nil || goja.IsUndefined(value) {
		return "", nil
	}
	if text, isString := value.(goja.String); isString && text.Length() > 0 {
		return text.String(), nil
	}
	return "", fmt.Errorf("a result's %s is empty, or is not a string", name)
}

// diffInPlace looks only at the fields that the script has set, or could have changed inside.
func (s *script) diffInPlace(r *row) error {
	for _, f := range r.fields {
		if set, err := s.set(r.message, f.name, f.place, f.value); err != nil {
			return err
		} else if !set && f.place >= 0 {
			s.differ.Delete(f.place)
		}
	}
	return nil
}

func (s *script) diffWhole(m *function.Message, data *goja.Object) error {
	for _, name := range data.Keys() {
		if _, err := s.set(m, name, m.Place(name), data.Get(name)); err != nil {
			return err
		}
	}
	s.differ.DeleteRest()
	return nil
}

// set gives the differ a field, unless its value is one that JSON leaves out.
func (s *script) set(m *function.Message, name string, place int, value goja.Value) (bool, error) {
	var kind format.Kind
	if place >= 0 {
		kind = m.Table.Fields[place].Type.Kind
	}
	if kind == format.Decimal && value != nil && goja.IsNumber(value) {
		// A decimal may be NaN at the source, but one that becomes it is a slip in arithmetic.
		if was, _ := m.Value(place); len(was) > 0 && was[len(was)-1] > '9' && string(was) == value.String() {
			value = s.vm.ToValue(string(was))
		}
	}
	raw, err := s.toJSON(value, kind)
	if err != nil {
		return false, fmt.Errorf("field %q: %w", name, err)
	}
	if raw != nil {
		s.differ.Set(name, place, raw)
	}
	return raw != nil, nil
}

// explain gives what was thrown, and the innermost place in the user's file.
func (s *script) explain(err error) error {
	var stack []goja.StackFrame
	if interrupted, ok := errors.AsType[*goja.InterruptedError](err); ok {
		stack, err = interrupted.Stack(), interrupted.Unwrap()
	} else if overflow, ok := errors.AsType[*goja.StackOverflowError](err); ok {
		stack, err = overflow.Stack(), fmt.Errorf("calls are nested past the limit of %d", deepestCall)
	} else if exception, ok := err.(*goja.Exception); ok { //nolint:errorlint // one that is wrapped has its place already
		stack, err = exception.Stack(), errors.New("an exception")
		failure := s.guard(func() error { err = errors.New(exception.Value().String()); return nil })
		if interrupted, ok := errors.AsType[*goja.InterruptedError](failure); ok {
			err = interrupted.Unwrap()
		}
	}
	for _, frame := range stack {
		if frame.SrcName() == s.path {
			return fmt.Errorf("%s: %w", frame.Position(), err)
		}
	}
	return fmt.Errorf("%s: %w", s.path, err)
}
