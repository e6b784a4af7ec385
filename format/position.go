package format

import (
	"cmp"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"
)

// Position orders the changes of a pipeline, and is the same when a change is
// replayed. The zero Position means that the source has none.
type Position struct {
	Epoch   uint32 // grows when the source's log starts afresh
	Commit  uint64 // where the transaction committed in that log
	Ordinal uint32 // the change within its transaction, from 1
}

// Compare returns -1, 0 or 1 as p is before, at or after other.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Epoch, other.Epoch), cmp.Compare(p.Commit, other.Commit), cmp.Compare(p.Ordinal, other.Ordinal))
}

// After reports whether p comes after other.
func (p Position) After(other Position) bool { return p.Compare(other) > 0 }

// IsZero reports whether p is no position.
func (p Position) IsZero() bool { return p == Position{} }

// String spells the position so that strings sort as positions do.
func (p Position) String() string {
	return fmt.Sprintf("%08X-%016X-%08X", p.Epoch, p.Commit, p.Ordinal)
}

// MarshalText implements encoding.TextMarshaler.
func (p Position) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Position) UnmarshalText(text []byte) error {
	if _, err := fmt.Sscanf(string(text), "%8X-%16X-%8X", &p.Epoch, &p.Commit, &p.Ordinal); err != nil || len(text) != 34 {
		return fmt.Errorf("%.60q is not a position", text)
	}
	return nil
}

// EncodeMsgpack writes the position as a str, where the library would write a bin.
func (p Position) EncodeMsgpack(e *msgpack.Encoder) error { return e.EncodeString(p.String()) }
