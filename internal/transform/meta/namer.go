package meta

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strconv"

	"github.com/trpipe/trpipe/format"
)

// namer gives each event of one table a name that is its own, and the same when it comes again.
type namer struct {
	run string
	// unnamed counts the rows that have neither a position nor a key.
	unnamed int64
	// last is the latest change's position, and sharing counts the events that have it beside the first.
	last    format.Position
	sharing int64
	scratch []byte
}

func (n *namer) appendChange(dst []byte, at format.Position) []byte {
	if at.IsZero() {
		return n.appendUnnamed(dst)
	}
	dst, _ = at.AppendText(dst) // never fails
	if at != n.last {
		n.last, n.sharing = at, 0
		return dst
	}
	n.sharing++
	return strconv.AppendInt(append(dst, '+'), n.sharing, 10)
}

// appendCopied names a row by its copy and key: a resumed copy brings some rows again, at a later position.
func (n *namer) appendCopied(dst []byte, b *format.Batch, key []int, row int) []byte {
	if len(key) == 0 || b.Table.Copy == nil {
		return n.appendUnnamed(dst)
	}
	n.scratch = n.scratch[:0]
	for _, i := range key {
		value := b.Columns[i].Value(row)
		n.scratch = append(binary.AppendUvarint(n.scratch, uint64(len(value))), value...)
	}
	sum := sha256.Sum256(n.scratch)
	return hex.AppendEncode(append(append(dst, b.Table.Copy.ID...), ':'), sum[:16])
}

func (n *namer) appendUnnamed(dst []byte) []byte {
	n.unnamed++
	return strconv.AppendInt(append(append(dst, n.run...), '#'), n.unnamed, 10)
}
