package source

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/trpipe/trpipe/format"
)

func appendTuple(data []byte, kind byte, values []loggedValue) []byte {
	data = binary.BigEndian.AppendUint16(append(data, kind), uint16(len(values)))
	for _, v := range values {
		switch v.mark {
		case format.Null:
			data = append(data, 'n')
		case format.Unchanged:
			data = append(data, 'u')
		default:
			data = append(binary.BigEndian.AppendUint32(append(data, 't'), uint32(len(v.text))), v.text...)
		}
	}
	return data
}

// Whatever is accepted must spell the same message again, with nothing left of the one before.
func FuzzRowMessage(f *testing.F) {
	const update = "U\x00\x00\x40\x00K\x00\x02t\x00\x00\x00\x011nN\x00\x02t\x00\x00\x00\x012u"
	for _, seed := range []string{update, update[:20], "I\x00\x00\x40\x00N\x00\x01t\x00\x00\x00\x00", "D\x00\x00\x40\x00O\x00\x01n", "I\x00\x00\x40\x00N\x00\x01t\xff\xff\xff\xff"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var m rowMessage
		if err := m.parse([]byte(update)); err != nil {
			t.Fatal(err)
		}
		if len(data) > 0 && !bytes.ContainsAny(data[:1], "IUD") || m.parse(data) != nil {
			return
		}
		again := binary.BigEndian.AppendUint32([]byte{m.op &^ 0x20}, m.relation)
		if m.oldIsKey {
			again = appendTuple(again, 'K', m.old)
		} else if len(m.old) > 0 || data[5] == 'O' {
			again = appendTuple(again, 'O', m.old)
		}
		if len(m.new) > 0 || m.op != format.Delete {
			again = appendTuple(again, 'N', m.new)
		}
		if !bytes.Equal(again, data) {
			t.Fatalf("%q was read as %q", data, again)
		}
	})
}
