package docpath

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/trpipe/trpipe/format"
)

// Value is a document or a value inside one.
type Value struct {
	// Type is JSON, or else the value's type in BSON.
	Type bsoncore.Type
	Raw  []byte
}

// JSON is the Type of every value that is JSON text.
const JSON bsoncore.Type = 0

const (
	deepestBSON = 1000
	whitespace  = " \t\r\n"
)

// The errors quote nothing, since the document may be about to be masked.
var (
	errJSON = errors.New("the value is not valid JSON")
	errBSON = errors.New("the value is not a valid document, or nests too deep")
)

var anyJSON = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Open checks a value of a JSON or a Document column. All else in this package relies on that.
func Open(kind format.Kind, value []byte) (Value, error) {
	if kind == format.Document {
		if !validBSON(value, deepestBSON) {
			return Value{}, errBSON
		}
		return Value{Type: bsoncore.TypeEmbeddedDocument, Raw: value}, nil
	}
	if !jsontext.Value(value).IsValid(anyJSON) {
		return Value{}, errJSON
	}
	return Value{Raw: bytes.Trim(value, whitespace)}, nil
}

func validBSON(document []byte, depth int) bool {
	if depth == 0 || len(document) < 5 || int(binary.LittleEndian.Uint32(document)) != len(document) || document[len(document)-1] != 0 {
		return false
	}
	for rest := document[4 : len(document)-1]; len(rest) > 0; {
		_, v, size := nextElement(rest)
		if size == 0 || v.IsContainer() && !validBSON(v.Raw, depth-1) {
			return false
		}
		rest = rest[size:]
	}
	return true
}

// nextElement returns the first of some BSON elements and its size, which is 0 if it is damaged.
func nextElement(elements []byte) (name []byte, v Value, size int) {
	name, rest, found := bytes.Cut(elements[1:], []byte{0})
	v.Type = bsoncore.Type(elements[0])
	least := -1
	switch v.Type {
	case bsoncore.TypeString, bsoncore.TypeJavaScript, bsoncore.TypeSymbol, bsoncore.TypeDBPointer:
		least = 1
	case bsoncore.TypeBinary, bsoncore.TypeEmbeddedDocument, bsoncore.TypeArray, bsoncore.TypeCodeWithScope:
		least = 0
	}
	// The library trusts a stated length.
	if length, _, ok := bsoncore.ReadLength(rest); !found || least >= 0 && (!ok || int(length) < least || int(length) > len(rest)) {
		return nil, v, 0
	}
	value, rest, ok := bsoncore.ReadValue(rest, v.Type)
	if !ok {
		return nil, v, 0
	}
	v.Raw = value.Data
	return name, v, len(elements) - len(rest)
}

// IsObject reports whether the value has named members.
func (v Value) IsObject() bool { return v.is(bsoncore.TypeEmbeddedDocument, '{') }

// IsArray reports whether the value has elements.
func (v Value) IsArray() bool { return v.is(bsoncore.TypeArray, '[') }

// IsContainer reports whether the value is an object or an array.
func (v Value) IsContainer() bool { return v.IsObject() || v.IsArray() }

// IsNull reports whether the value is null.
func (v Value) IsNull() bool { return v.is(bsoncore.TypeNull, 'n') }

// IsString reports whether the value is a string.
func (v Value) IsString() bool { return v.is(bsoncore.TypeString, '"') }

func (v Value) is(t bsoncore.Type, first byte) bool {
	return v.Type == t || v.Type == JSON && v.Raw[0] == first
}

// Text returns the text of a string, in scratch if it has escapes. Half of a surrogate pair becomes U+FFFD.
func (v Value) Text(scratch *[]byte) []byte {
	switch {
	case v.Type != JSON:
		return v.Raw[4 : len(v.Raw)-1]
	case bytes.IndexByte(v.Raw, '\\') < 0:
		return v.Raw[1 : len(v.Raw)-1]
	}
	*scratch, _ = jsontext.AppendUnquote((*scratch)[:0], v.Raw) // it goes on past what it reports
	return *scratch
}

// Members walks an object's members or an array's elements, repeated names included.
type Members struct {
	Value Value

	of    Value
	index int
	// name is as the document spells it.
	name []byte
	// The member is of.Raw[start:end]; in JSON, with the space around it. Its value starts at valueAt.
	start, valueAt, end int
}

// Members starts a walk of a container.
func (v Value) Members() Members {
	if v.Type == JSON {
		return Members{of: v, index: -1}
	}
	return Members{of: v, index: -1, end: 4}
}

// Next moves to the next member, and reports whether there is one.
func (m *Members) Next() bool {
	raw := m.of.Raw
	if m.index++; m.end >= len(raw)-1 {
		return false
	}
	if m.of.Type != JSON {
		var size int
		m.name, m.Value, size = nextElement(raw[m.end : len(raw)-1])
		m.start, m.end = m.end, m.end+size
		m.valueAt = m.end - len(m.Value.Raw)
		return true
	}
	at := skipSpace(raw, m.end+1)
	if at == len(raw)-1 {
		return false
	}
	if raw[0] == '{' {
		m.name = raw[at:skipString(raw, at)]
		at = skipSpace(raw, skipSpace(raw, at+len(m.name))+1)
	}
	m.Value.Raw = raw[at:skipValue(raw, at)]
	m.start, m.valueAt, m.end = m.end+1, at, skipSpace(raw, at+len(m.Value.Raw))
	return true
}

// Name returns the member's name or the element's index, which may be in scratch.
func (m *Members) Name(scratch *[]byte) []byte {
	switch {
	case m.of.IsArray():
		*scratch = strconv.AppendInt((*scratch)[:0], int64(m.index), 10)
		return *scratch
	case m.of.Type == JSON:
		return Value{Raw: m.name}.Text(scratch)
	}
	return m.name
}

func skipSpace(text []byte, at int) int {
	for text[at] <= ' ' {
		at++
	}
	return at
}

func skipString(text []byte, at int) int {
	for at++; text[at] != '"'; at++ {
		if text[at] == '\\' {
			at++
		}
	}
	return at + 1
}

// skipValue is for a value inside a container, so something always follows it.
func skipValue(text []byte, at int) int {
	for depth := 0; ; at++ {
		switch c := text[at]; {
		case c == '"':
			at = skipString(text, at) - 1
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == ',' || c == '}' || c == ']' || c <= ' '):
			return at
		case c == '}' || c == ']':
			depth--
		}
	}
}
