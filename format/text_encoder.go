package format

import (
	"encoding/json"
	"io"
	"strconv"
)

// RowSpeller spells the rows of one table as JSON objects.
type RowSpeller struct {
	style Style
	names [][]byte // each as "name":
}

// NewRowSpeller prepares the names of a table's columns.
func NewRowSpeller(t *Table, style Style) (*RowSpeller, error) {
	s := &RowSpeller{style: style}
	for _, f := range t.Fields {
		name, err := AppendJSONString(nil, []byte(f.Name))
		if err != nil {
			return nil, &ValueError{Table: t.String(), Column: f.Name, Err: err}
		}
		s.names = append(s.names, append(name, ':'))
	}
	return s, nil
}

// Append spells one row of b.Columns or b.Old. Absent and Unchanged values are left out.
func (s *RowSpeller) Append(dst []byte, b *Batch, columns []Column, row int) (_ []byte, err error) {
	separator := byte('{')
	for i := range columns {
		c := &columns[i]
		mark := c.Mark(row)
		if mark > Null {
			continue
		}
		dst, separator = append(append(dst, separator), s.names[i]...), ','
		if mark == Null {
			dst = append(dst, "null"...)
		} else if dst, err = AppendJSON(dst, b.Table.Fields[i].Type, c.Value(row), s.style); err != nil {
			return nil, b.Fault(row, i, err)
		}
	}
	if separator == '{' {
		dst = append(dst, '{')
	}
	return append(dst, '}'), nil
}

// AppendChange spells a row as the text form does, without the line's end. table is a JSON string.
func (s *RowSpeller) AppendChange(dst, table []byte, b *Batch, row int) (_ []byte, err error) {
	change := b.Change(row)
	dst = append(append(append(append(dst, `{"op":"`...), OpName(change.Op)...), `","table":`...), table...)
	for _, side := range [...]struct {
		key, unchangedKey string
		columns           []Column
		always            bool
	}{
		{`,"row":`, `,"unchanged":[`, b.Columns, change.Op == Insert || change.Op == Update},
		{`,"old":`, `,"old_unchanged":[`, b.Old, false},
	} {
		start := len(dst)
		if dst, err = s.Append(append(dst, side.key...), b, side.columns, row); err != nil {
			return nil, err
		}
		if len(dst) == start+len(side.key+"{}") && !side.always {
			dst = dst[:start]
		}
		dst = s.appendUnchanged(dst, side.unchangedKey, side.columns, row)
	}
	if b.IsCopy() {
		dst = append(dst, `,"copy":true`...)
	}
	if b.Part != 0 {
		dst = strconv.AppendInt(append(dst, `,"part":`...), int64(b.Part), 10)
	}
	if !change.Position.IsZero() {
		dst = append(append(append(dst, `,"position":"`...), change.Position.String()...), '"')
	}
	if change.Time != 0 {
		// Any count of microseconds is within the range of a timestamp.
		dst, _ = appendMomentText(append(dst, `,"time":"`...), MomentOfMicros(change.Time), true)
		dst = append(dst, '"')
	}
	if change.Tx != 0 {
		dst = append(strconv.AppendUint(append(dst, `,"tx":"`...), change.Tx, 10), '"')
	}
	return append(dst, '}'), nil
}

func (s *RowSpeller) appendUnchanged(dst []byte, opening string, columns []Column, row int) []byte {
	for i := range columns {
		if columns[i].Mark(row) == Unchanged {
			dst, opening = append(append(dst, opening...), s.names[i][:len(s.names[i])-1]...), ","
		}
	}
	if opening == "," {
		dst = append(dst, ']')
	}
	return dst
}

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
	line := append(e.out, `{"frame":"`+frame.frameKind()+`"`...)
	if len(fields) > len("{}") {
		line = append(line, ',')
	}
	return e.endLine(append(line, fields[1:]...))
}

func (e *textEncoder) encodeBatch(b *Batch) error {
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
	if e.out = append(out, '\n'); len(e.out) >= flushSize {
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
