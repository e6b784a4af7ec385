package format

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// generator makes streams. It builds values from their bytes, without the parsers under test.
type generator struct{ *rand.Rand }

func newGenerator(seed uint64) generator { return generator{rand.New(rand.NewPCG(seed, 1))} }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) text() string {
	text := ""
	for range pick(g, 0, 1, 3, 8, 30) {
		text += pick(g, "a", "plain words", "0", " ", `"`, `\`, ".", "\n", "\r", "\x00", "\x1f", "\x7f", "é", "\u2028", "\uFFFD", "😀", "<", "null")
	}
	return text
}

func (g generator) bytes(n int) []byte {
	value := make([]byte, n)
	for i := range value {
		value[i] = byte(g.Uint32())
	}
	return value
}

func (g generator) integer() int64 {
	return pick(g, 0, -1, math.MaxInt64, math.MinInt64, 1<<53, 1<<53+1, -1<<53-1, int64(g.Uint64()), int64(g.Uint64())>>g.IntN(64))
}

func (g generator) typeOf(kind Kind, depth int) Type {
	switch kind {
	case Array:
		elem := Kind(1 + g.IntN(int(Document)))
		if elem == Array && depth == 2 {
			elem = Text
		}
		return ArrayOf(g.typeOf(elem, depth+1))
	case Decimal:
		return pick(g, Type{Kind: kind}, Type{Kind: kind, Size: 90, Scale: 40})
	case Text, Bytes:
		return Type{Kind: kind, Size: pick(g, 0, 500)}
	case Time, Timestamp, TimestampTZ:
		return Type{Kind: kind, Scale: 9}
	}
	return Type{Kind: kind}
}

func (g generator) value(t Type) []byte {
	le := binary.LittleEndian
	switch t.Kind {
	case Bool:
		return []byte{byte(g.IntN(2))}
	case Float32:
		bits := pick(g, 0, 1, 1<<31, 0x7F800000, 0xFF800000, 0x7FC00000, g.Uint32()&^(1<<23), math.Float32bits(g.Float32()))
		return le.AppendUint32(nil, bits)
	case Float64:
		bits := pick(g, 0, 1, 1<<63, 0x7FF<<52, 0xFFF<<52, 0x7FF8<<48, g.Uint64()&^(1<<52), math.Float64bits(float64(g.integer())/100))
		return le.AppendUint64(nil, bits)
	case Decimal:
		return []byte(pick(g, "NaN", "Infinity", "-Infinity", "0", "1.50", fmt.Sprintf("%d.%d%d0", g.integer(), g.Uint64(), g.Uint64())))
	case Text:
		return []byte(g.text())
	case Bytes:
		return g.bytes(g.IntN(9))
	case UUID:
		return g.bytes(16)
	case Date:
		return AppendInt(nil, pick(g, math.MaxInt32, math.MinInt32, -719162, -719163, g.integer()), 4)
	case Time:
		return AppendInt(nil, pick(g, 0, 86400e9, g.Int64N(86400e9), g.Int64N(86400e3)*1e6), 8)
	case Timestamp, TimestampTZ:
		finite := Moment{Seconds: g.integer() >> 10, Nanos: pick(g, 0, 1, 5e8, g.Uint32N(1e9))}
		return pick(g, Moment{Seconds: math.MaxInt64}, Moment{Seconds: math.MinInt64}, finite, finite).Append(nil)
	case Interval:
		return pick(g, infiniteSpan, minusInfiniteSpan, Span{Months: math.MinInt32}, Span{int32(g.integer()), int32(g.integer()), g.integer()}).Append(nil)
	case JSON:
		return []byte(pick(g, "null", `"x"`, "1.50", "[1, [2]]", "{\"a\": 1,\n \"a\": 1e999}", ` "\ud800" `, strconv.FormatUint(g.Uint64(), 10)))
	case Array:
		return g.array(*t.Elem)
	case Document:
		fields := bson.D{{Key: "n", Value: g.integer()}, {Key: pick(g, "n", "$date", "s"), Value: g.text()}, {Key: "a", Value: bson.A{int32(1), g.Float64(), nil}}}
		document, _ := bson.Marshal(fields[:g.IntN(4)]) // plain data
		return document
	}
	return AppendInt(nil, g.integer(), t.Kind.Width())
}

func (g generator) array(elem Type) []byte {
	dimensions := make([]Dimension, g.IntN(4))
	count := min(len(dimensions), 1)
	for i := range dimensions {
		dimensions[i] = Dimension{Length: 1 + g.Int32N(2), Lower: pick[int32](g, 1, 1, 1, 0, -5)}
		count *= int(dimensions[i].Length)
	}
	value := AppendArrayHeader(nil, dimensions...)
	for range count {
		if g.IntN(5) == 0 {
			value = AppendNullElement(value)
		} else {
			value, _ = AppendElement(value, func(dst []byte) ([]byte, error) { return append(dst, g.value(elem)...), nil })
		}
	}
	return value
}

func (g generator) position() Position {
	return pick(g, Position{}, Position{g.Uint32(), g.Uint64(), g.Uint32()})
}

func (g generator) table(number int) *Table {
	t := &Table{Schema: g.text(), Name: fmt.Sprint(g.text(), number), Rows: g.Int64N(1e9), Sparse: true, Copy: pick(g, nil, &Copy{ID: "c1"})}
	for _, kind := range g.Perm(int(Document))[:pick(g, 0, 1, 5, int(Document))] {
		field := Field{Name: fmt.Sprint(g.text(), "#", kind), Type: g.typeOf(Kind(kind+1), 0), Nullable: true, Native: g.text()}
		field.Sequence = pick(g, nil, &Sequence{Increment: g.integer(), Last: new(g.integer())})
		field.Backfill = pick(g, nil, new(g.text()))
		t.Fields = append(t.Fields, field)
	}
	return t
}

func (g generator) fill(columns []Column, t *Table, marks ...Mark) {
	for i := range columns {
		if g.IntN(4) == 0 {
			columns[i].AppendMark(pick(g, marks...))
		} else {
			columns[i].Append(g.value(t.Fields[i].Type))
		}
	}
}

func (g generator) batch(t *Table) *Batch {
	b, copied := NewBatch(t), g.IntN(2) == 0
	for range 1 + g.IntN(12) {
		if copied {
			b.Snapshot, b.Part = g.position(), g.IntN(3)
			g.fill(b.Columns, t, Null, Absent)
			b.EndRow()
			continue
		}
		op := pick(g, Insert, Update, Delete, Truncate)
		switch op {
		case Insert:
			g.fill(b.Columns, t, Null, Absent)
		case Update:
			g.fill(b.Columns, t, Null, Absent, Unchanged)
		}
		if op == Delete || op == Update && g.IntN(2) == 0 {
			g.fill(b.OldColumns(), t, Null, Absent, Unchanged)
		}
		b.EndChange(Change{Op: op, Position: g.position(), Time: g.integer(), Tx: uint64(g.integer())})
	}
	return b
}

func (g generator) stream() []Frame {
	tables := []*Table{g.table(0), g.table(1)}
	frames := []Frame{
		&Header{Version: Version, Source: Endpoint{System: "pg", Database: g.text()}, Start: g.position(), Stages: []Stage{{Name: g.text()}}},
		&Schema{Tables: []*Table{tables[0], tables[1]}},
	}
	for number := range int64(12) {
		t := pick(g, tables...)
		switch g.IntN(4) {
		case 0:
			frames = append(frames, pick[Frame](g,
				&Checkpoint{Number: number, Position: g.position()}, &Heartbeat{Time: g.Int64N(2e15)}, &TableDone{Table: t.String()}, &Consistent{}))
		case 1:
			changed := g.table(0)
			changed.Schema, changed.Name = tables[0].Schema, tables[0].Name
			tables[0], frames = changed, append(frames, &Schema{Tables: []*Table{changed}})
		default:
			frames = append(frames, g.batch(t))
		}
	}
	return append(frames, pick[Frame](g, &End{Complete: true, Number: 12}, &End{}, &Failure{Code: 75, Stage: "tr-read"}))
}
