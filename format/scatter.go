package format

import (
	"encoding/binary"
	"hash/crc32"
)

// PiecesWriter is an io.Writer that can also write several buffers in one call, and may change the list.
// An encoder hands it a large batch's columns where they lie, instead of copying them first.
type PiecesWriter interface {
	WritePieces(pieces [][]byte) error
}

// leastLent is the size below which a buffer is cheaper to copy than to list.
const leastLent = 1024

// lentBuffer belongs at an offset in the encoder's output.
type lentBuffer struct {
	at   int
	data []byte
}

// writeScattered writes a batch at once, after whatever has been gathered.
func (e *binaryEncoder) writeScattered(w PiecesWriter, b *Batch) error {
	start := e.out.Len()
	e.out.Write(zeroes[:prefixSize])
	e.lending, e.lent = true, e.lent[:0]
	err := e.encodeBatch(b)
	if e.lending = false; err != nil {
		e.out.Truncate(start)
		return err
	}
	own, from := e.out.Bytes(), start+prefixSize
	e.pieces = append(e.pieces[:0], own[:from])
	for _, lent := range e.lent {
		e.pieces, from = append(e.pieces, own[from:lent.at], lent.data), lent.at
	}
	e.pieces = append(e.pieces, own[from:])
	size, sum := 0, uint32(0)
	for _, piece := range e.pieces[1:] {
		size, sum = size+len(piece), crc32.Update(sum, castagnoli, piece)
	}
	binary.LittleEndian.PutUint32(own[start:], uint32(size))
	binary.LittleEndian.PutUint32(own[start+4:], sum)
	err = w.WritePieces(e.pieces)
	// The batch's memory must not outlive it here.
	clear(e.pieces)
	clear(e.lent)
	e.out.Reset()
	return err
}
