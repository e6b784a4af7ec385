package format

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// textDecoder gathers neighbouring lines of one table into a batch.
type textDecoder struct {
	lines *bufio.Scanner
	count int
	grammar
	objects ObjectReader

	// line is the next line, already taken apart, if held is set.
	line textLine
	held bool
	// lineReady says that another line can be had without waiting.
	lineReady bool

	table   *Table
	indexes map[string]int
	key     []int
}

// textLine is the raw members of one line.
type textLine struct {
	whole, frame, op, table, row, old, unchanged, oldUnchanged, copied, part, position, time, tx []byte
}

// LineError is a fault in one line of the text form.
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

func (e *LineError) Unwrap() error { return e.Err }

func newTextDecoder(in io.Reader) *textDecoder {
	d := &textDecoder{lines: bufio.NewScanner(in)}
	d.lines.Buffer(make([]byte, 256<<10), MaxFrame+1)
	searched := 0
	d.lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		end := bytes.IndexByte(data[searched:], '\n')
		if end < 0 {
			// What cannot be a line of ours is refused without waiting for its end.
			if start := trimLine(data); len(start) > len(byteOrderMark) && start[0] != '{' {
				searched, d.lineReady = 0, false
				return len(data), data, nil
			}
			if searched = len(data); atEOF && len(data) > 0 {
				// A last line without its end is whole only if it is valid.
				if searched, d.lineReady = 0, false; !jsontext.Value(data).IsValid(anyJSON) && len(bytes.TrimSpace(data)) > 0 && data[0] == '{' {
					return 0, nil, ErrCut
				}
				return len(data), data, nil
			}
			return 0, nil, nil
		}
		end, searched = end+searched, 0
		d.lineReady = bytes.IndexByte(data[end+1:], '\n') >= 0
		return end + 1, data[:end], nil
	})
	return d
}

const byteOrderMark = "\uFEFF"

func trimLine(line []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(line, []byte(byteOrderMark)))
}

func (d *textDecoder) Decode() (Frame, error) {
	frame, err := d.decode()
	if err != nil && !errors.Is(err, ErrCut) && !errors.Is(err, ErrTrailing) && (!d.ended || !errors.Is(err, io.EOF)) {
		return nil, &LineError{Line: d.count, Err: err}
	}
	return frame, err
}

func (d *textDecoder) decode() (Frame, error) {
	if err := d.hold(); err != nil {
		return nil, err
	}
	if d.line.op != nil {
		return d.decodeBatch()
	}
	d.held = false
	frame, err := newControlFrame(unquote(d.line.frame))
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(d.line.whole, frame); err != nil {
		return nil, err
	}
	return frame, d.accept(frame)
}

// hold reads the next line that is not blank, unless one is held.
func (d *textDecoder) hold() error {
	for !d.held {
		if !d.lines.Scan() {
			switch err := d.lines.Err(); {
			case errors.Is(err, bufio.ErrTooLong):
				d.count++
				return fmt.Errorf("it is past the limit of %d MiB", MaxFrame>>20)
			case err != nil:
				return err
			case d.ended:
				return io.EOF
			}
			return ErrCut
		}
		d.count++
		whole := trimLine(d.lines.Bytes())
		if len(whole) == 0 {
			continue
		}
		if d.ended {
			return ErrTrailing
		}
		d.line = textLine{whole: whole}
		if err := d.objects.Each(whole, d.line.set); err != nil {
			return fmt.Errorf("%w; a stream is binary frames or one JSON object to a line, as from jq -c", err)
		}
		if d.line.op == nil && d.line.frame == nil {
			return errors.New(`it has neither "op" nor "frame"; tr-read file turns plain rows into a stream`)
		}
		d.held = true
	}
	return nil
}

func (l *textLine) set(name, raw []byte) error {
	if raw[0] == 'n' {
		return nil
	}
	switch string(name) {
	case "frame":
		l.frame = raw
	case "op":
		l.op = raw
	case "table":
		l.table = raw
	case "row":
		l.row = raw
	case "old":
		l.old = raw
	case "unchanged":
		l.unchanged = raw
	case "old_unchanged":
		l.oldUnchanged = raw
	case "copy":
		l.copied = raw
	case "part":
		l.part = raw
	case "position":
		l.position = raw
	case "time":
		l.time = raw
	case "tx":
		l.tx = raw
	}
	return nil
}

// unquote returns the text of a JSON string, and any other value as it is spelt.
func unquote(raw []byte) string {
	if text, err := jsontext.AppendUnquote(nil, raw); len(raw) > 0 && raw[0] == '"' && err == nil {
		return string(text)
	}
	return string(raw)
}

func (d *textDecoder) decodeBatch() (Frame, error) {
	if !d.opened {
		return nil, fmt.Errorf(`%w: a filter must keep the lines without "op"`, errNoHeader)
	}
	if d.line.table == nil {
		return nil, errors.New(`a change needs a "table"`)
	}
	table, err := d.tables.lookup(unquote(d.line.table))
	if err != nil {
		return nil, err
	}
	if table != d.table {
		d.table, d.key, d.indexes = table, table.KeyIndexes(), make(map[string]int, len(table.Fields))
		for i, f := range table.Fields {
			d.indexes[f.Name] = i
		}
	}
	b, first := NewBatch(table), d.line.batchKey(nil)
	var key []byte
	for {
		if err := d.appendLine(b); err != nil {
			return nil, err
		}
		// Rows must not wait for input that may be slow to come.
		if d.held = false; !d.lineReady || b.Full() {
			break
		}
		if err := d.hold(); err != nil {
			return nil, err
		}
		if key = d.line.batchKey(key[:0]); d.line.op == nil || !bytes.Equal(key, first) {
			break
		}
	}
	return b, b.validate()
}

func (l *textLine) isCopy() bool { return string(l.copied) == "true" && string(l.op) == `"insert"` }

// batchKey is equal for lines that can share a batch.
func (l *textLine) batchKey(dst []byte) []byte {
	if dst = append(dst, l.table...); l.isCopy() {
		dst = append(append(append(dst, '|'), l.part...), l.position...)
	}
	return dst
}

func (l *textLine) change() (c Change, err error) {
	for op, name := range opNames {
		if len(l.op) == len(name)+2 && string(l.op[1:len(l.op)-1]) == name {
			c.Op = op
		}
	}
	if c.Op == 0 {
		return c, fmt.Errorf("op %.40s is not insert, update, delete or truncate", l.op)
	}
	if l.position != nil {
		if err := c.Position.UnmarshalText([]byte(unquote(l.position))); err != nil {
			return c, err
		}
	}
	if l.time != nil {
		value, err := ParseJSON(nil, Type{Kind: TimestampTZ, Scale: 6}, l.time, Lossless)
		if err != nil {
			return c, err
		}
		at := ReadMoment(value)
		if c.Time = at.Seconds*1e6 + int64(at.Nanos/1000); MomentOfMicros(c.Time).Seconds != at.Seconds {
			return c, fmt.Errorf("time %.60s is out of range", l.time)
		}
	}
	if l.tx != nil {
		if c.Tx, err = strconv.ParseUint(unquote(l.tx), 10, 64); err != nil {
			return c, fmt.Errorf("tx %.40s is not a whole number", l.tx)
		}
	}
	return c, nil
}

func (d *textDecoder) appendLine(b *Batch) error {
	l := &d.line
	change, err := l.change()
	if err != nil {
		return err
	}
	if err := d.appendValues(b, b.Columns, l.row, l.unchanged); err != nil {
		return err
	}
	if l.isCopy() {
		b.Snapshot = change.Position
		if l.part != nil {
			if b.Part, err = strconv.Atoi(string(l.part)); err != nil {
				return fmt.Errorf("part %.40s is not a whole number", l.part)
			}
		}
		b.EndRow()
		return d.checkRow(b, change.Op)
	}
	if l.old != nil || l.oldUnchanged != nil {
		if err := d.appendValues(b, b.OldColumns(), l.old, l.oldUnchanged); err != nil {
			return err
		}
	}
	b.EndChange(change)
	return d.checkRow(b, change.Op)
}

// checkRow refuses the edits after which no writer could place the last row.
func (d *textDecoder) checkRow(b *Batch, op Op) error {
	row := b.Rows - 1
	switch {
	case op == Truncate:
		return nil
	case op != Delete && d.line.row == nil:
		return fmt.Errorf(`an %s needs a "row"`, OpName(op))
	case op == Insert && d.line.unchanged != nil:
		return errors.New(`an insert cannot leave columns "unchanged"`)
	}
	for _, i := range d.key {
		c := b.After(i, row)
		if op == Delete {
			c = b.Before(i, row)
		}
		if mark := c.Mark(row); mark == Null || mark == Absent {
			return b.Fault(row, i, errors.New("a column of the key is null or missing: keep it, or take the key out of the schema line"))
		}
	}
	return nil
}

func (d *textDecoder) appendValues(b *Batch, columns []Column, object, unchanged []byte) error {
	find := func(name []byte) (int, error) {
		i, known := d.indexes[string(name)]
		if !known {
			return 0, fmt.Errorf("table %s has no column %.100q: a new column must be in the schema line too", b.Table, name)
		}
		if columns[i].Len() > b.Rows {
			return 0, fmt.Errorf("table %s: column %q comes twice", b.Table, name)
		}
		return i, nil
	}
	if object != nil {
		err := d.objects.Each(object, func(name, raw []byte) error {
			i, err := find(name)
			if err != nil {
				return err
			}
			if raw[0] == 'n' {
				columns[i].AppendMark(Null)
				return nil
			}
			data, err := ParseJSON(columns[i].Data, b.Table.Fields[i].Type, raw, Lossless)
			if err != nil {
				return b.Fault(b.Rows, i, err)
			}
			columns[i].Data = data
			columns[i].End()
			return nil
		})
		if err != nil {
			return err
		}
	}
	if unchanged == nil {
		return nil
	}
	var names []string
	if err := json.Unmarshal(unchanged, &names); err != nil {
		return fmt.Errorf("the unchanged columns must be a list of names: %w", err)
	}
	for _, name := range names {
		i, err := find([]byte(name))
		if err != nil {
			return err
		}
		columns[i].AppendMark(Unchanged)
	}
	return nil
}
