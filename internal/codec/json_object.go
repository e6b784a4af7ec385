package codec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/trpipe/trpipe/format"
)

// jsonObject is one JSON row taken apart. Its slices are part of the text that it came from.
type jsonObject struct {
	reader   format.ObjectReader
	row, old []member
	// change has no Op for a plain row.
	change  format.Change
	details changeDetails
}

type member struct{ name, raw []byte }

// changeDetails is the value of changeMember. A position is left out: a file may repeat changes, and a stream must not go back.
type changeDetails struct {
	Op        string         `json:"op"`
	Key       []string       `json:"key"`
	Old       jsontext.Value `json:"old"`
	Unchanged []string       `json:"unchanged"`
	Time      string         `json:"time"`
	Tx        uint64         `json:"tx"`
}

func (o *jsonObject) parse(text []byte) error {
	o.row, o.old, o.change = o.row[:0], o.old[:0], format.Change{}
	if !utf8.Valid(text) {
		return explainEncoding(text)
	}
	var details []byte
	err := o.reader.Each(text, func(name, raw []byte) error {
		if string(name) == changeMember && raw[0] == '{' && bytes.Contains(raw, []byte(`"op"`)) {
			details = raw
		} else {
			o.row = append(o.row, member{name, raw})
		}
		return nil
	})
	if err != nil {
		return explainSyntax(text, err)
	}
	if details == nil {
		return nil
	}
	return o.parseChange(details)
}

func (o *jsonObject) parseChange(details []byte) error {
	o.details = changeDetails{Key: o.details.Key[:0], Old: o.details.Old[:0], Unchanged: o.details.Unchanged[:0]}
	if err := json.Unmarshal(details, &o.details, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		return fmt.Errorf("%s does not describe a change: %s", changeMember, err.Error())
	}
	o.change.Tx = o.details.Tx
	if o.details.Time != "" {
		value, err := format.ParseText(nil, commitTime, []byte(o.details.Time))
		if err != nil {
			return fmt.Errorf("the time of %s: %w", changeMember, err)
		}
		at := format.ReadMoment(value)
		o.change.Time = at.Seconds*1e6 + int64(at.Nanos/1000)
	}
	for _, op := range []format.Op{format.Insert, format.Update, format.Delete, format.Truncate} {
		if o.details.Op == format.OpName(op) {
			o.change.Op = op
		}
	}
	switch {
	case o.change.Op == 0:
		return fmt.Errorf("the op of %s is %.40q, not insert, update, delete or truncate", changeMember, o.details.Op)
	case o.change.Op == format.Truncate:
		o.row = o.row[:0]
	case o.change.Op == format.Delete:
		o.row, o.old = o.old, o.row
	case o.change.Op == format.Update && len(o.details.Old) > 0:
		return o.reader.Each(o.details.Old, func(name, raw []byte) error {
			o.old = append(o.old, member{name, raw})
			return nil
		})
	}
	return nil
}

// unchanged names the columns that an update left out.
func (o *jsonObject) unchanged() []string {
	if o.change.Op != format.Update {
		return nil
	}
	return o.details.Unchanged
}

// columnError is a fault at a place in a line, counted in characters from 1.
type columnError struct {
	column int
	error
}

func faultAt(text []byte, offset int, message string) error {
	return &columnError{column: utf8.RuneCount(text[:min(offset, len(text))]) + 1, error: errors.New(message)}
}

func explainEncoding(text []byte) error {
	offset := 0
	for {
		r, size := utf8.DecodeRune(text[offset:])
		if r == utf8.RuneError && size <= 1 {
			return faultAt(text, offset, "not UTF-8 text: decompress the input, or convert it with iconv")
		}
		offset += size
	}
}

// explainSyntax finds where a line stops being one JSON object, and the likely cause.
func explainSyntax(text []byte, cause error) error {
	const oneToALine = "JSONL has one whole object on each line"
	switch start := len(text) - len(bytes.TrimLeft(text, " \t")); text[start] {
	case '{':
	case '[':
		return faultAt(text, start, "a JSON array, where "+oneToALine+": convert it with jq -c '.[]'")
	default:
		return faultAt(text, start, "not a JSON object: "+oneToALine)
	}
	decoder := jsontext.NewDecoder(bytes.NewReader(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	_, err := decoder.ReadValue()
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return faultAt(text, len(text), "the object is cut short: "+oneToALine+", as jq -c prints it")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return faultAt(text, int(syntax.ByteOffset), "not valid JSON: "+syntax.Err.Error())
	}
	if end := int(decoder.InputOffset()); len(bytes.TrimSpace(text[end:])) > 0 {
		return faultAt(text, end, "more follows the object: "+oneToALine+", ended by a line feed and no comma")
	}
	return fmt.Errorf("a name is not valid text: %s", cause.Error())
}
