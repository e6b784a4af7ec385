//go:build !purego

package keyed

import (
	"crypto/sha256"
	"encoding/binary"

	"golang.org/x/sys/cpu"
)

// New returns the fastest Hasher that the processor can run.
func New(secret []byte) Hasher {
	// AVX2 implies SSSE3, and the CPUID leaf that tells of SHA.
	if cpu.X86.HasAVX2 && hasSHA() {
		return newPaired(secret)
	}
	return newPortable(secret)
}

const blockSize = sha256.BlockSize

// state is SHA-256's eight words, in the order that the instructions take them: FEBA, HGDC.
type state [8]uint32

// lane is a value hashed up to its last block.
type lane struct {
	state  state
	block  [blockSize]byte
	digits [Digits]byte
}

// paired finishes two values at a time. Each SHA instruction waits for the one
// before it, so a second value runs in the gaps of the first.
type paired struct {
	inner, outer state
	lanes        [2]lane
	// waiting is where the first lane's digits go, or nil if it is free.
	waiting []byte
}

func newPaired(secret []byte) Hasher {
	if len(secret) > blockSize {
		sum := sha256.Sum256(secret)
		secret = sum[:]
	}
	return &paired{inner: afterKey(secret, 0x36), outer: afterKey(secret, 0x5c)}
}

func afterKey(key []byte, pad byte) state {
	var block [blockSize]byte
	copy(block[:], key)
	for i := range block {
		block[i] ^= pad
	}
	s := initialState
	absorb(&s, block[:])
	return s
}

func (p *paired) Queue(dst, value []byte) {
	if p.waiting == nil {
		p.load(&p.lanes[0], value)
		p.waiting = dst
		return
	}
	p.load(&p.lanes[1], value)
	p.Flush()
	copy(dst, p.lanes[1].digits[:])
}

func (p *paired) Flush() {
	if p.waiting != nil {
		finishPair(&p.lanes, &p.outer)
		copy(p.waiting, p.lanes[0].digits[:])
		p.waiting = nil
	}
}

// load absorbs all but the last block of the padded value.
func (p *paired) load(l *lane, value []byte) {
	const lengthAt = blockSize - 8
	l.state, l.block = p.inner, [blockSize]byte{}
	whole := len(value) &^ (blockSize - 1)
	if whole > 0 {
		absorb(&l.state, value[:whole])
	}
	rest := copy(l.block[:], value[whole:])
	if l.block[rest] = 0x80; rest >= lengthAt {
		absorb(&l.state, l.block[:])
		l.block = [blockSize]byte{}
	}
	binary.BigEndian.PutUint64(l.block[lengthAt:], 8*uint64(blockSize+len(value)))
}

func hasSHA() bool

// absorb hashes one or more whole blocks.
//
//go:noescape
func absorb(s *state, blocks []byte)

// finishPair hashes each lane's last block, hashes the result from the outer state, and spells that in hex.
//
//go:noescape
func finishPair(lanes *[2]lane, outer *state)

var initialState = state{0x9b05688c, 0x510e527f, 0xbb67ae85, 0x6a09e667, 0x5be0cd19, 0x1f83d9ab, 0xa54ff53a, 0x3c6ef372}
