package diff

import (
	"encoding/binary"
	"io"
	"os"

	"github.com/trpipe/trpipe/internal/tempfile"
)

// limits bound the memory of a comparison.
type limits struct {
	// buffer is the bytes that a share of a spill holds before it goes to a file.
	buffer int
	// keys and groups are how many different hashes of a share are looked at together, alone and with their rows.
	keys, groups int
}

var usualLimits = limits{buffer: 64 << 10, keys: 1 << 18, groups: 1 << 16}

const shareBits = 6

// spill holds records of one width that each start with a 64-bit hash, shared out by some bits of that.
type spill struct {
	width, buffer int
	// depth counts the spills that this one is a share of.
	depth  int
	shares [1 << shareBits]share
	err    error
}

type share struct {
	spill   *spill
	pending []byte
	file    *os.File
	count   int
}

func (s *spill) add(record []byte) {
	part := &s.shares[binary.LittleEndian.Uint64(record)>>(s.depth*shareBits)%(1<<shareBits)]
	if len(part.pending)+s.width > s.buffer {
		if part.file == nil && s.err == nil {
			part.file, s.err = tempfile.New()
		}
		if s.err == nil {
			_, s.err = part.file.Write(part.pending)
		}
		part.pending = part.pending[:0]
	}
	part.pending = append(part.pending, record...)
	part.count++
}

// drain hands each share to look, which reports false if it has too many different hashes. It then gets it in smaller shares.
func (s *spill) drain(look func(*share) bool) error {
	for i := range s.shares {
		part := &s.shares[i]
		if part.spill = s; s.err == nil && part.count > 0 && !look(part) {
			finer := &spill{width: s.width, buffer: s.buffer, depth: s.depth + 1}
			part.each(func(record []byte) bool { finer.add(record); return true })
			if s.err == nil {
				s.err = finer.drain(look)
			}
		}
		if part.file != nil {
			_ = part.file.Close() // it is never read again
		}
		*part = share{}
	}
	return s.err
}

// each visits records until visit returns false, and reports whether it got through them all.
func (part *share) each(visit func(record []byte) bool) bool {
	width := part.spill.width
	all := func(records []byte) bool {
		for ; len(records) > 0; records = records[width:] {
			if !visit(records[:width]) {
				return false
			}
		}
		return true
	}
	if stored := part.count*width - len(part.pending); stored > 0 {
		in, chunk := io.NewSectionReader(part.file, 0, int64(stored)), make([]byte, 1024*width)
		for ; stored > 0; stored -= len(chunk) {
			chunk = chunk[:min(len(chunk), stored)]
			if _, err := io.ReadFull(in, chunk); err != nil {
				part.spill.err = err
				return false
			}
			if !all(chunk) {
				return false
			}
		}
	}
	return all(part.pending)
}
