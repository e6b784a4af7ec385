package source

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/trpipe/trpipe/format"
)

// rowMessage is an insert, update or delete. pglogrepl would allocate for each of its values.
type rowMessage struct {
	op       format.Op
	relation uint32
	// old is empty if none was sent. oldIsKey says that only its key has meaning.
	old, new []loggedValue
	oldIsKey bool
}

// loggedValue is one value, whose text is part of the message.
type loggedValue struct {
	mark format.Mark
	text []byte
}

var errBadMessage = errors.New("the server sent a malformed change")

// parse reads a message whose first byte is I, U or D, and reuses the memory of the last.
func (m *rowMessage) parse(data []byte) (err error) {
	if len(data) < 6 {
		return errBadMessage
	}
	m.op, m.relation = data[0]|0x20, binary.BigEndian.Uint32(data[1:])
	m.old, m.new, m.oldIsKey, data = m.old[:0], m.new[:0], data[5] == 'K', data[5:]
	if data[0] == 'K' || data[0] == 'O' {
		if m.old, data, err = parseTuple(m.old, data[1:]); err != nil {
			return err
		}
	}
	if m.op != format.Delete {
		if len(data) == 0 || data[0] != 'N' {
			return errBadMessage
		}
		if m.new, data, err = parseTuple(m.new, data[1:]); err != nil {
			return err
		}
	}
	if len(data) > 0 {
		return errBadMessage
	}
	return nil
}

// leavesOut reports whether the new row lacks a value that no whole old row makes up for.
func (m *rowMessage) leavesOut() bool {
	return (len(m.old) == 0 || m.oldIsKey) && slices.ContainsFunc(m.new, func(v loggedValue) bool { return v.mark == format.Unchanged })
}

func parseTuple(values []loggedValue, data []byte) (_ []loggedValue, rest []byte, err error) {
	if len(data) < 2 {
		return nil, nil, errBadMessage
	}
	count := binary.BigEndian.Uint16(data)
	data = data[2:]
	for range count {
		switch {
		case len(data) >= 5 && data[0] == 't' && int(binary.BigEndian.Uint32(data[1:])) <= len(data)-5:
			end := 5 + int(binary.BigEndian.Uint32(data[1:]))
			values, data = append(values, loggedValue{text: data[5:end]}), data[end:]
		case len(data) > 0 && data[0] == 'n':
			values, data = append(values, loggedValue{mark: format.Null}), data[1:]
		case len(data) > 0 && data[0] == 'u':
			values, data = append(values, loggedValue{mark: format.Unchanged}), data[1:]
		default:
			return nil, nil, errBadMessage
		}
	}
	return values, data, nil
}
