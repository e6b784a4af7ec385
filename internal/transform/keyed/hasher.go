// Package keyed computes the HMAC-SHA256 of very many short values, as hex.
package keyed

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"
)

// Digits is the length of a digest in hex.
const Digits = 2 * sha256.Size

// Hasher computes digests under one secret, without allocating. It is not safe for concurrent use.
type Hasher interface {
	// Queue fills dst with the first digits of value's digest, by the time that
	// Flush returns. The caller may reuse value at once.
	Queue(dst, value []byte)
	Flush()
}

// portable is the standard library's HMAC, which keeps its inner and outer states across Reset.
type portable struct {
	mac    hash.Hash
	sum    [sha256.Size]byte
	digits [Digits]byte
}

func newPortable(secret []byte) Hasher { return &portable{mac: hmac.New(sha256.New, secret)} }

func (p *portable) Queue(dst, value []byte) {
	p.mac.Reset()
	p.mac.Write(value)
	hex.Encode(p.digits[:], p.mac.Sum(p.sum[:0]))
	copy(dst, p.digits[:])
}

func (*portable) Flush() {}
