package transform

import (
	"errors"

	"github.com/trpipe/trpipe/format"
)

var errConcealed = errors.New("a value is not valid for its column; it and its row's key are not shown, since they may be masked")

// withoutValues keeps where an error arose, and drops what it quotes from the rows.
func withoutValues(err error) error {
	var plain error
	if value, ok := errors.AsType[*format.ValueError](err); ok {
		plain = &format.ValueError{Table: value.Table, Column: value.Column, Err: errConcealed}
	} else if errors.Is(err, format.ErrNotJSON) {
		plain = errors.New("not valid JSON; a stream is binary frames or one JSON object to a line, as from jq -c")
	} else {
		return err
	}
	if line, ok := errors.AsType[*format.LineError](err); ok {
		return &format.LineError{Line: line.Line, Err: plain}
	}
	return plain
}
