package diff

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/trpipe/trpipe/format"
)

// digest stands for a key, a row, or as a sum for a bag of rows.
type digest = xxh3.Uint128

func plus(a, b digest) digest { return digest{Hi: a.Hi + b.Hi, Lo: a.Lo + b.Lo} }

// digester hashes the rows of one shape of one side's table. Each row becomes a
// line with a slot for each column, filled column by column and hashed whole.
type digester struct {
	pair    *pair
	columns []slot
	// keyWidth is the part of a line that is the key, or without a key all of it.
	keyWidth, width int
}

type slot struct {
	// field is the column's place in the shape, or -1 before the column appeared.
	field int
	// spell is nil where the stream's bytes serve as they are.
	spell speller
	// width is that of values which go in as they are, or hashedWidth.
	width int
}

const (
	// A line starts with the pair's number, so that tables share no digests.
	numberWidth = 4
	hashedWidth = 16
)

// Each slot starts with one of these, or with tagShort plus the length of a value that fits the slot.
const (
	tagNull = iota
	tagValue
	tagUnlike
	tagShort
)

// newDigester prepares for a shape. With hasty, values of one type on both sides
// are taken as they are, so that equal rows may get different digests; keys never do.
// reshaped says that a batch's types may not be the pair's.
func newDigester(p *pair, side int, shape *format.Table, hasty, reshaped bool) *digester {
	d := &digester{pair: p, width: numberWidth}
	for i, name := range p.columns {
		own, other := &p.tables[side].Fields[p.tables[side].Index(name)], &p.tables[1-side].Fields[p.tables[1-side].Index(name)]
		s := slot{field: shape.Index(name), width: hashedWidth}
		kind := own.Type.Kind
		alike := kind == other.Type.Kind && (kind != format.Array || own.Type.Equal(other.Type))
		oneSpelling := kind == format.Text || kind == format.Bytes || kind.Width() > 0 && !kind.Float()
		switch {
		case alike && !reshaped && (oneSpelling || hasty && i >= p.keyLength):
			s.width = cmp.Or(kind.Width(), hashedWidth)
		case s.field >= 0 && p.inBase64(side, shape.Fields[s.field].Type, other.Type):
			s.spell = fromBase64
		case s.field >= 0:
			meeting := meetingType(own.Type, other.Type, !keepsSpelling(own) || !keepsSpelling(other))
			s.spell = spellerFor(shape.Fields[s.field].Type, other.Type, meeting)
		}
		if d.width += 1 + s.width; i == p.keyLength-1 {
			d.keyWidth = d.width
		}
		d.columns = append(d.columns, s)
	}
	if p.keyLength == 0 {
		d.keyWidth = d.width
	}
	return d
}

// keyOnly returns a digester whose lines stop after the key.
func (d *digester) keyOnly() *digester {
	short := *d
	if d.pair.keyLength > 0 {
		short.columns, short.width = d.columns[:d.pair.keyLength], d.keyWidth
	}
	return &short
}

// scratch is the memory that one side's digesters share.
type scratch struct{ lines, spelt []byte }

// linesSize keeps the lines in a core's first cache.
const linesSize = 24 << 10

// each gives the line of each row.
func (d *digester) each(b *format.Batch, s *scratch, visit func(row int, line []byte)) {
	step := max(linesSize/d.width, 1)
	for first := 0; first < b.Rows; first += step {
		rows := min(step, b.Rows-first)
		s.lines = slices.Grow(s.lines[:0], rows*d.width)[:rows*d.width]
		clear(s.lines)
		at := numberWidth
		for _, c := range d.columns {
			if c.field >= 0 {
				c.fill(s, at, d.width, &b.Columns[c.field], first, rows)
			}
			at += 1 + c.width
		}
		for i := range rows {
			line := s.lines[i*d.width:][:d.width]
			binary.LittleEndian.PutUint32(line, uint32(d.pair.number))
			visit(first+i, line)
		}
	}
}

// digests returns those of a line's key and of all of it.
func (d *digester) digests(line []byte) (key, row digest) {
	if row = xxh3.Hash128(line); d.keyWidth == len(line) {
		return row, row
	}
	return xxh3.Hash128(line[:d.keyWidth]), row
}

func (c slot) fill(s *scratch, at, stride int, column *format.Column, first, rows int) {
	lines := s.lines
	if c.spell == nil && column.Width > 0 {
		fillFixed(lines[at:], stride, column, first, rows)
		return
	}
	for row := first; row < first+rows; row, at = row+1, at+stride {
		if column.Mark(row) != format.Present {
			continue
		}
		value, tag := column.Value(row), byte(tagValue)
		if c.spell != nil {
			if spelt, err := c.spell(s.spelt[:0], value); err == nil {
				value, s.spelt = spelt, spelt
			} else {
				tag = tagUnlike
			}
		}
		place := lines[at:][:1+hashedWidth]
		if len(value) <= hashedWidth && tag == tagValue {
			place[0] = tagShort + byte(copy(place[1:], value))
			continue
		}
		hash := xxh3.Hash128(value)
		place[0] = tag
		binary.LittleEndian.PutUint64(place[1:], hash.Lo)
		binary.LittleEndian.PutUint64(place[9:], hash.Hi)
	}
}

func fillFixed(lines []byte, stride int, column *format.Column, first, rows int) {
	width := column.Width
	data := column.Data[first*width:]
	for i := range rows {
		if column.Mark(first+i) != format.Present {
			continue
		}
		place, value := lines[i*stride:], data[i*width:]
		place[0] = tagValue
		// Moving a fixed size needs no call.
		switch width {
		case 1:
			place[1] = value[0]
		case 4:
			*(*[4]byte)(place[1:]) = [4]byte(value)
		case 8:
			*(*[8]byte)(place[1:]) = [8]byte(value)
		case 12:
			*(*[12]byte)(place[1:]) = [12]byte(value)
		case 16:
			*(*[16]byte)(place[1:]) = [16]byte(value)
		default:
			copy(place[1:], value[:width])
		}
	}
}
