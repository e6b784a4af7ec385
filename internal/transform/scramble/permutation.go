// Package scramble turns values into others of the same shape, under a secret.
// Each type's mapping is a permutation, so different values never meet.
package scramble

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/bits"
)

// Scrambler is for one goroutine. It allocates nothing for a value.
type Scrambler struct {
	block cipher.Block
	// digits is the value being permuted, and shape all that is not to change about it.
	digits []digit
	shape  []byte

	message       []byte
	state, stream [aes.BlockSize]byte
}

// digit is a number under a radix of at most 2^32.
type digit struct{ value, radix uint64 }

const rounds = 10

// New returns a Scrambler.
func New(secret []byte) (*Scrambler, error) {
	// With a salt, the key is not the hash that mask gives to any value.
	key, err := hkdf.Key(sha256.New, secret, []byte("trpipe mask"), "shape", 16)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	return &Scrambler{block: block}, err
}

// begin starts a value of one of the families that must not share permutations.
func (s *Scrambler) begin(family byte, context uint64) {
	s.digits, s.shape = s.digits[:0], binary.AppendUvarint(append(s.shape[:0], family), context)
}

func (s *Scrambler) add(value, radix uint64) { s.digits = append(s.digits, digit{value, radix}) }

// permute is a Feistel network: each round adds to one half of the digits a keyed
// function of the other. That can be undone whatever the function, so it is a permutation.
func (s *Scrambler) permute() {
	s.message = append(binary.AppendUvarint(s.message[:0], uint64(len(s.shape))), s.shape...)
	s.state = [aes.BlockSize]byte{}
	s.absorb()
	start := s.state
	from, to := s.digits[:len(s.digits)/2], s.digits[len(s.digits)/2:]
	for round := range byte(rounds) {
		s.state, s.message = start, append(s.message[:0], round)
		for _, d := range from {
			// The shape fixes the radices, and so the length of this message.
			for rest, value := d.radix-1, d.value; rest > 0; rest, value = rest>>8, value>>8 {
				s.message = append(s.message, byte(value))
			}
		}
		s.absorb()
		s.shift(to)
		from, to = to, from
	}
}

// absorb takes the message into a CBC-MAC.
func (s *Scrambler) absorb() {
	for rest := s.message; len(rest) > 0; rest = rest[min(len(rest), aes.BlockSize):] {
		for i, b := range rest[:min(len(rest), aes.BlockSize)] {
			s.state[i] ^= b
		}
		s.block.Encrypt(s.state[:], s.state[:])
	}
}

// shift adds to each digit a number drawn from the state.
func (s *Scrambler) shift(digits []digit) {
	const wordBits = 48 // what is left of 64 keeps the draws even
	s.stream = s.state
	word, words, spent := binary.LittleEndian.Uint64(s.stream[:]), uint64(1), 0
	for i := range digits {
		d := &digits[i]
		need := bits.Len64(d.radix)
		if spent += need; spent > wordBits {
			if words%2 == 0 {
				s.stream = s.state
				binary.LittleEndian.PutUint64(s.stream[:], binary.LittleEndian.Uint64(s.state[:])^words)
				s.block.Encrypt(s.stream[:], s.stream[:])
			}
			word, words, spent = binary.LittleEndian.Uint64(s.stream[words%2*8:]), words+1, need
		}
		var draw uint64
		draw, word = bits.Mul64(word, d.radix)
		if d.value += draw; d.value >= d.radix {
			d.value -= d.radix
		}
	}
}

// within permutes the numbers from low to high, which span at most 2^63.
func (s *Scrambler) within(family byte, context, n, low, high uint64) uint64 {
	s.begin(family, context)
	s.shape = binary.AppendUvarint(s.shape, low)
	side := uint64(math.Sqrt(float64(high-low))) + 1
	s.add((n-low)/side, (high-low)/side+1)
	s.add((n-low)%side, side)
	for {
		// The two digits span a little more than the range. Following the cycle back into it keeps a permutation.
		s.permute()
		if offset := s.digits[0].value*side + s.digits[1].value; offset <= high-low {
			return low + offset
		}
	}
}
