package format

import (
	"encoding/binary"
	"strconv"
)

// RowSpeller spells the rows of one table as JSON objects.
type RowSpeller struct {
	columns []columnSpeller
}

type columnSpeller struct {
	opening []byte // ,"name":
	spell   func(dst, value []byte) ([]byte, error)
}

func (c *columnSpeller) name() []byte { return c.opening[1 : len(c.opening)-1] }

// NewRowSpeller prepares the names of a table's columns.
func NewRowSpeller(t *Table, style Style) (*RowSpeller, error) {
	s := &RowSpeller{}
	for _, f := range t.Fields {
		opening, err := AppendJSONString([]byte{','}, []byte(f.Name))
		if err != nil {
			return nil, &ValueError{Table: t.String(), Column: f.Name, Err: err}
		}
		s.columns = append(s.columns, columnSpeller{opening: append(opening, ':'), spell: spellerOf(f.Type, style)})
	}
	return s, nil
}

// spellerOf is AppendJSON with the choices made once, for the commonest types.
func spellerOf(t Type, style Style) func(dst, value []byte) ([]byte, error) {
	switch kind := t.Kind; {
	case kind == Text:
		return AppendJSONString
	case kind.Signed() && (kind != Int64 || style == Plain):
		return func(dst, value []byte) ([]byte, error) { return strconv.AppendInt(dst, Int(value), 10), nil }
	case kind == Bool:
		return func(dst, value []byte) ([]byte, error) { return strconv.AppendBool(dst, value[0] != 0), nil }
	case kind == UUID:
		return func(dst, value []byte) ([]byte, error) {
			return append(appendUUIDText(append(dst, '"'), value), '"'), nil
		}
	case kind == Date:
		return func(dst, value []byte) ([]byte, error) {
			return append(appendDateText(append(dst, '"'), Int(value)), '"'), nil
		}
	case kind == Timestamp || kind == TimestampTZ:
		return func(dst, value []byte) ([]byte, error) {
			dst, err := appendMomentText(append(dst, '"'), ReadMoment(value), kind == TimestampTZ)
			return append(dst, '"'), err
		}
	}
	return func(dst, value []byte) ([]byte, error) { return AppendJSON(dst, t, value, style) }
}

// needsNoEscape reports whether text is ASCII that a JSON string can hold as it is. It looks at eight bytes at a time.
func needsNoEscape(text []byte) bool {
	if len(text) < 8 {
		for _, c := range text {
			if c < ' ' || c >= 0x80 || c == '"' || c == '\\' {
				return false
			}
		}
		return true
	}
	found := specialBytes(binary.LittleEndian.Uint64(text[len(text)-8:]))
	for ; len(text) > 8 && found == 0; text = text[8:] {
		found = specialBytes(binary.LittleEndian.Uint64(text))
	}
	return found == 0
}

// specialBytes is zero unless one of eight bytes is a control, a quote, a backslash or past ASCII.
// Each subtraction borrows, and so sets a byte's top bit, only where it meets such a byte.
func specialBytes(word uint64) uint64 {
	const each = 0x0101010101010101
	return (word | (word - ' '*each) | ((word ^ '"'*each) - each) | ((word ^ '\\'*each) - each)) & (0x80 * each)
}

// Append spells one row of b.Columns or b.Old. Absent and Unchanged values are left out.
func (s *RowSpeller) Append(dst []byte, b *Batch, columns []Column, row int) (_ []byte, err error) {
	start := len(dst)
	for i := range columns {
		switch c, speller := &columns[i], &s.columns[i]; c.Mark(row) {
		case Present:
			if dst, err = speller.spell(append(dst, speller.opening...), c.Value(row)); err != nil {
				return nil, b.Fault(row, i, err)
			}
		case Null:
			dst = append(append(dst, speller.opening...), "null"...)
		}
	}
	if len(dst) == start {
		return append(dst, "{}"...), nil
	}
	dst[start] = '{' // in place of the first comma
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
	if b.IsCopy() && b.Part != 0 {
		dst = strconv.AppendInt(append(dst, `,"part":`...), int64(b.Part), 10)
	}
	if !change.Position.IsZero() {
		dst = append(change.Position.appendText(append(dst, `,"position":"`...)), '"')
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
			dst, opening = append(append(dst, opening...), s.columns[i].name()...), ","
		}
	}
	if opening == "," {
		dst = append(dst, ']')
	}
	return dst
}
