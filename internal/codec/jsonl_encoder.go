package codec

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/trpipe/trpipe/format"
)

// The members of a JSON row that are not columns.
const (
	changeMember = "_change"
	tableMember  = "_table"
)

type jsonlEncoder struct {
	speller *format.RowSpeller
	names   [][]byte // each as a JSON string
	label   []byte   // "_table":"name", or nothing
	key     []byte   // ,"key":[...] or nothing
	// clashes says that a column has the name of the member that describes a change.
	clashes bool
}

func newJSONLEncoder(t *format.Table, label string) (RowEncoder, error) {
	speller, err := format.NewRowSpeller(t, format.Plain)
	if err != nil {
		return nil, err
	}
	e := &jsonlEncoder{speller: speller, clashes: t.Index(changeMember) >= 0}
	for _, f := range t.Fields {
		e.names = append(e.names, marshal(f.Name))
	}
	if len(t.Key) > 0 {
		e.key = fmt.Appendf(nil, `,"key":%s`, marshal(t.Key))
	}
	if label != "" {
		if t.Index(tableMember) >= 0 {
			return nil, fmt.Errorf("table %s has a column %s, which here must name each row's table: write to a folder, or use --format text", t, tableMember)
		}
		e.label = fmt.Appendf(nil, `%q:%s,`, tableMember, marshal(label))
	}
	return e, nil
}

func marshal[T string | []string](names T) []byte {
	text, _ := json.Marshal(names) // strings always can be
	return text
}

func (e *jsonlEncoder) Append(dst []byte, b *format.Batch, row int) (_ []byte, err error) {
	if b.IsCopy() && e.label == nil {
		dst, err = e.speller.Append(dst, b, b.Columns, row)
		return append(dst, '\n'), err
	}
	dst = append(append(dst, '{'), e.label...)
	columns := b.Columns
	if !b.IsCopy() {
		if dst, err = e.appendChange(dst, b, row); err != nil {
			return nil, err
		}
		if b.Ops[row] == format.Delete && len(b.Old) > 0 {
			columns = b.Old
		}
	}
	// The row's own brace lands on the last comma, and gives way to it.
	comma := len(dst) - 1
	if dst, err = e.speller.Append(dst[:comma], b, columns, row); err != nil {
		return nil, err
	}
	if len(dst) == comma+len("{}") {
		return append(dst[:comma], "}\n"...), nil
	}
	dst[comma] = ','
	return append(dst, '\n'), nil
}

// appendChange spells what a change has beside its row, and a comma.
func (e *jsonlEncoder) appendChange(dst []byte, b *format.Batch, row int) (_ []byte, err error) {
	if e.clashes {
		return nil, fmt.Errorf("table %s has a column %s, which in JSONL must describe each change: leave it out, or use --format text", b.Table, changeMember)
	}
	change := b.Change(row)
	dst = append(append(append(dst, `"`+changeMember+`":{"op":"`...), format.OpName(change.Op)...), '"')
	dst = append(dst, e.key...)
	if change.Op == format.Update {
		const opening = `,"old":`
		start := len(dst)
		if dst, err = e.speller.Append(append(dst, opening...), b, b.Old, row); err != nil {
			return nil, err
		}
		if len(dst) == start+len(opening+"{}") {
			dst = dst[:start]
		}
		dst = e.appendUnchanged(dst, b, row)
	}
	if !change.Position.IsZero() {
		dst, _ = change.Position.AppendText(append(dst, `,"position":"`...)) // never fails
		dst = append(dst, '"')
	}
	if change.Time != 0 {
		var value [12]byte
		at := format.MomentOfMicros(change.Time).Append(value[:0])
		if dst, err = format.AppendJSON(append(dst, `,"time":`...), commitTime, at, format.Plain); err != nil {
			return nil, err
		}
	}
	if change.Tx != 0 {
		dst = strconv.AppendUint(append(dst, `,"tx":`...), change.Tx, 10)
	}
	return append(dst, "},"...), nil
}

var commitTime = format.Type{Kind: format.TimestampTZ, Scale: 6}

func (e *jsonlEncoder) appendUnchanged(dst []byte, b *format.Batch, row int) []byte {
	separator := `,"unchanged":[`
	for i := range b.Columns {
		if b.Columns[i].Mark(row) == format.Unchanged {
			dst, separator = append(append(dst, separator...), e.names[i]...), ","
		}
	}
	if separator == "," {
		dst = append(dst, ']')
	}
	return dst
}
