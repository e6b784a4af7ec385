package format

import (
	"encoding/json"
	"fmt"
	"io"
)

type textEncoder struct {
	w   io.Writer
	out []byte
	// The speller of the last batch's table.
	table   *Table
	name    []byte
	speller *RowSpeller
}

// NewTextEncoder returns an encoder of the text form: one JSON object to a line.
func NewTextEncoder(w io.Writer) Encoder { return &textEncoder{w: w} }

func (e *textEncoder) Encode(frame Frame) error {
	if b, ok := frame.(*Batch); ok {
		return e.encodeBatch(b)
	}
	fields, err := json.Marshal(frame)
	if err != nil {
		return err
	}
	line := fmt.Appendf(e.out, `{"frame":%q`, frame.frameKind())
	if len(fields) > len("{}") {
		line = append(line, ',')
	}
	return e.endLine(append(line, fields[1:]...))
}

func (e *textEncoder) encodeBatch(b *Batch) error {
	if b.Size() > MaxValue {
		if err := b.validate(); err != nil {
			return err
		}
	}
	if e.table != b.Table {
		speller, err := NewRowSpeller(b.Table, Lossless)
		if err != nil {
			return err
		}
		name, err := AppendJSONString(nil, []byte(b.Table.String()))
		if err != nil {
			return err
		}
		e.table, e.name, e.speller = b.Table, name, speller
	}
	for row := range b.Rows {
		line, err := e.speller.AppendChange(e.out, e.name, b, row)
		if err == nil {
			err = e.endLine(line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// endLine accepts the buffer with one more line in it.
func (e *textEncoder) endLine(out []byte) error {
	if size := len(out) - len(e.out); size > MaxFrame {
		return frameTooLarge(size)
	}
	out = append(out, '\n')
	if e.out = out; len(out) >= flushSize {
		return e.Flush()
	}
	return nil
}

func (e *textEncoder) Flush() error {
	if len(e.out) == 0 {
		return nil
	}
	_, err := e.w.Write(e.out)
	e.out = e.out[:0]
	return err
}
