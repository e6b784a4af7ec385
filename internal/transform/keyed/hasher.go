// Package keyed computes the HMAC-SHA256 of very many short values, as hex.
package keyed

import (
	"crypto/sha256"
	"encoding"
	"encoding/binary"
	"encoding/hex"
	"hash"
)

// Digits is the length of a digest in hex.
const Digits = 2 * sha256.Size

// resumable is crypto/sha256's hash, whose state can be saved and restored.
type resumable interface {
	hash.Hash
	encoding.BinaryAppender
	encoding.BinaryUnmarshaler
}

// Hasher computes digests under one secret, without allocating. It is not safe for concurrent use.
//
// It pads each message itself and reads the digest from the saved state, which
// spares the copies that Sum makes: those are a third of the time for a short value.
type Hasher struct {
	sha resumable
	// inner and outer are the states after the secret's block.
	inner, outer []byte
	state        []byte
	padded       [2 * sha256.BlockSize]byte
	digits       [Digits]byte
}

// New returns a Hasher.
func New(secret []byte) *Hasher {
	if len(secret) > sha256.BlockSize {
		sum := sha256.Sum256(secret)
		secret = sum[:]
	}
	h := &Hasher{sha: sha256.New().(resumable)}
	h.inner, h.outer = h.stateAfter(secret, 0x36), h.stateAfter(secret, 0x5c)
	return h
}

func (h *Hasher) stateAfter(secret []byte, pad byte) []byte {
	var block [sha256.BlockSize]byte
	copy(block[:], secret)
	for i := range block {
		block[i] ^= pad
	}
	h.sha.Reset()
	h.sha.Write(block[:])
	state, _ := h.sha.AppendBinary(nil) // SHA-256's never fails
	return state
}

// Fill fills dst with the first digits of value's digest.
func (h *Hasher) Fill(dst, value []byte) {
	hex.Encode(h.digits[:], h.digest(h.outer, h.digest(h.inner, value)))
	copy(dst, h.digits[:])
}

// digest hashes a message after the secret's block. The result lasts until the next call, which may take it as its message.
func (h *Hasher) digest(start, message []byte) []byte {
	const lengthSize, magicSize = 8, 4
	_ = h.sha.UnmarshalBinary(start) // its own state
	whole := len(message) - len(message)%sha256.BlockSize
	if whole > 0 {
		h.sha.Write(message[:whole])
	}
	last := h.padded[:sha256.BlockSize]
	if len(message)-whole >= sha256.BlockSize-lengthSize {
		last = h.padded[:]
	}
	clear(last)
	last[copy(last, message[whole:])] = 0x80
	binary.BigEndian.PutUint64(last[len(last)-lengthSize:], 8*uint64(sha256.BlockSize+len(message)))
	h.sha.Write(last)
	// A saved state is a magic number, then the eight words. Go keeps that layout, and a test holds it to crypto/hmac.
	h.state, _ = h.sha.AppendBinary(h.state[:0])
	return h.state[magicSize:][:sha256.Size]
}
