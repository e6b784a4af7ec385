package function

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/trpipe/trpipe/format"
)

// Wire spells messages as JSON, and reads the results, for a function outside the process.
// Append and Read may run at the same time. The zero value is ready.
type Wire struct {
	layout   *Layout
	ns       []byte
	openings [][]byte

	envelope, fields format.ObjectReader
	differ           Differ
}

// Append spells a message. seq is its place among those that Read will be given.
func (w *Wire) Append(dst []byte, m *Source, seq int) (_ []byte, err error) {
	if w.layout != m.Layout {
		if err := w.prepare(m.Layout); err != nil {
			return nil, err
		}
	}
	dst = strconv.AppendInt(append(dst, `{"seq":`...), int64(seq), 10)
	dst = append(append(dst, `,"ns":`...), w.ns...)
	dst = append(append(dst, `,"op":"`...), format.OpName(m.Op)...)
	dst = strconv.AppendInt(append(dst, `","ts":`...), m.Seconds(), 10)
	if m.Before {
		dst = append(dst, `,"before":true`...)
	}
	dst = append(dst, `,"data":{`...)
	for i, opening := range w.openings {
		switch value, mark := m.Value(i); mark {
		case format.Null:
			dst = append(append(dst, opening...), "null,"...)
		case format.Present:
			if dst, err = Spell(append(dst, opening...), m.Table.Fields[i].Type, value); err != nil {
				return nil, m.Fault(i, err)
			}
			dst = append(dst, ',')
		}
	}
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, "}}"...), nil
}

func (w *Wire) prepare(l *Layout) (err error) {
	w.layout, w.openings = l, w.openings[:0]
	for _, f := range l.Table.Fields {
		name, err := format.AppendJSONString(nil, []byte(f.Name))
		if err != nil {
			return err
		}
		w.openings = append(w.openings, append(name, ':'))
	}
	w.ns, err = format.AppendJSONString(nil, []byte(l.NS))
	return err
}

// ErrBroken wraps a failure to read results, as against a fault in them.
var ErrBroken = errors.New("the results broke off")

var errTooLong = errors.New("the results are longer than --max-response allows")

// Allowance is how many more bytes of results may come. Each byte of the messages adds one.
type Allowance struct{ atomic.Int64 }

// NewAllowance starts with how much longer than the messages the results may be.
func NewAllowance(growth int64) *Allowance {
	a := &Allowance{}
	a.Store(growth)
	return a
}

// Read answers messages from results, and from lists of them, in any order. It returns the length of
// the input.
func (w *Wire) Read(r io.Reader, messages []Message, allowance *Allowance) (int64, error) {
	for i := range messages {
		messages[i].Answer = Answer{Blind: messages[i].Partial}
	}
	in := &boundedReader{r: r, left: allowance}
	decoder := jsontext.NewDecoder(in, anyJSON...)
	for count := 1; ; {
		var raw jsontext.Value
		var err error
		if kind := decoder.PeekKind(); kind == '[' || kind == ']' || kind == 'n' {
			_, err = decoder.ReadToken()
		} else {
			raw, err = decoder.ReadValue()
		}
		switch {
		case in.err != nil:
			return 0, in.err
		case errors.Is(err, io.EOF):
			return decoder.InputOffset(), nil
		case err != nil:
			// Not wrapped: an EOF within a value is rubbish, not a cut stream.
			return 0, fmt.Errorf("result %d is %w: %s", count, format.ErrNotJSON, err.Error())
		case raw != nil:
			if err := w.take(raw, messages); err != nil {
				return 0, fmt.Errorf("result %d: %w", count, err)
			}
			count++
		}
	}
}

func (w *Wire) take(result []byte, messages []Message) error {
	seq := -1
	var op, ns, data []byte
	err := w.envelope.Each(result, func(name, raw []byte) error {
		switch string(name) {
		case "seq":
			if n, err := strconv.Atoi(string(raw)); err == nil {
				seq = n
			}
		case "op":
			op = raw
		case "ns":
			ns = raw
		case "data":
			data = raw
		}
		return nil
	})
	if err != nil {
		return err
	}
	if seq < 0 || seq >= len(messages) {
		return errors.New("it lacks the seq of the message that it answers: give back the whole message")
	}
	if m := &messages[seq]; m.Err == nil {
		m.Err = w.answer(m, op, ns, data)
	}
	return nil
}

func (w *Wire) answer(m *Message, rawOp, rawNS, data []byte) error {
	op, err := unquote(rawOp, format.OpName(m.Op))
	if err != nil {
		return errors.New("a result's op is not a string")
	}
	ns, err := unquote(rawNS, m.NS)
	if err != nil || ns == "" {
		return errors.New("a result's ns is not a table's name")
	}
	if isRow, err := m.Takes(op); !isRow {
		return err
	}
	if len(data) == 0 || data[0] != '{' {
		return ErrNoData
	}
	w.differ.Begin(m)
	next := 0
	err = w.fields.Each(data, func(name, raw []byte) error {
		// Most programs keep the order, which saves a search and a string.
		if fields := m.Table.Fields; next < len(fields) && fields[next].Name == string(name) {
			w.differ.Set(fields[next].Name, next, raw)
			next++
		} else if place := m.Place(string(name)); place >= 0 {
			w.differ.Set(fields[place].Name, place, raw)
			next = place + 1
		} else {
			w.differ.Set(string(name), -1, raw)
		}
		return nil
	})
	w.differ.DeleteRest()
	m.Add(Result{NS: ns, Edits: w.differ.Edits()})
	return err
}

// unquote reads a JSON string, which is most often the usual one, and is that too if it is missing.
func unquote(raw []byte, usual string) (string, error) {
	if raw == nil || raw[0] == '"' && string(raw[1:len(raw)-1]) == usual {
		return usual, nil
	}
	text, err := jsontext.AppendUnquote(nil, raw)
	return string(text), err
}

// FailUnanswered gives an error to each message for which Read found nothing.
func FailUnanswered(messages []Message, err error) {
	for i := range messages {
		if m := &messages[i]; !m.answered && m.Err == nil {
			m.Err = err
		}
	}
}

// boundedReader remembers why it failed, which the decoder would pass off as bad JSON.
type boundedReader struct {
	r    io.Reader
	left *Allowance
	err  error
}

func (b *boundedReader) Read(p []byte) (int, error) {
	n, err := b.r.Read(p)
	if b.left.Add(-int64(n)) < 0 {
		b.err = errTooLong
		return 0, b.err
	}
	if err != nil && !errors.Is(err, io.EOF) {
		b.err = fmt.Errorf("%w: %w", ErrBroken, err)
	}
	return n, err
}
