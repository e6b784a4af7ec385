package scramble

import (
	"bytes"
	"errors"
	"slices"
	"unicode/utf8"
)

// alphabet is a set of characters that turn into one another, as pairs of a first and a last.
// All in one have the same length in UTF-8. They are spelt out, since Unicode's own tables grow with each release.
type alphabet []rune

// alphabets starts with those of ASCII.
var alphabets = []alphabet{
	{'0', '9'}, {'a', 'z'},
	{0xC0, 0xD6, 0xD8, 0xF6, 0xF8, 0x17F},      // Latin
	{0x391, 0x3A1, 0x3A3, 0x3A9, 0x3AC, 0x3CE}, // Greek
	{0x400, 0x45F},                   // Cyrillic
	{0x5D0, 0x5EA},                   // Hebrew
	{0x621, 0x64A},                   // Arabic
	{0x904, 0x939},                   // Devanagari
	{0xE01, 0xE2E},                   // Thai
	{0x1E00, 0x1EFF},                 // more Latin
	{0x3041, 0x3096, 0x30A1, 0x30FA}, // kana
	{0x4E00, 0x9FA5},                 // Han
	{0xAC00, 0xD7A3},                 // Hangul
}

// The rest of Unicode makes three more alphabets, one for each length.
func init() {
	letters := alphabets
	for _, rest := range []alphabet{{0x80, 0x7FF}, {0x800, 0xD7FF, 0xE000, 0xFFFF}, {0x10000, utf8.MaxRune}} {
		for _, taken := range letters {
			rest = rest.without(taken)
		}
		alphabets = append(alphabets, rest)
	}
}

// without relies on each range of other lying strictly inside one of a's, or outside them all.
func (a alphabet) without(other alphabet) alphabet {
	for ; len(other) > 0; other = other[2:] {
		for i := 0; i < len(a); i += 2 {
			if a[i] < other[0] && other[1] < a[i+1] {
				a = slices.Insert(a, i+1, other[0]-1, other[1]+1)
			}
		}
	}
	return a
}

// place returns where a character is in the alphabet, or -1, and the alphabet's size.
func (a alphabet) place(r rune) (place, size rune) {
	for place = -1; len(a) > 0; a = a[2:] {
		if r >= a[0] && r <= a[1] {
			place = size + r - a[0]
		}
		size += a[1] - a[0] + 1
	}
	return place, size
}

func (a alphabet) at(place rune) rune {
	for ; place > a[1]-a[0]; a = a[2:] {
		place -= a[1] - a[0] + 1
	}
	return a[0] + place
}

// In a text's shape, ASCII punctuation stands for itself, and firstAlphabet+i for a character of alphabets[i].
const firstAlphabet = utf8.RuneSelf

// text treats a capital as its small letter, and leaves spaces at the end out of
// account: values that a database takes for equal stay equal, and others different.
func (s *Scrambler) text(dst, value []byte) ([]byte, error) {
	if !utf8.Valid(value) {
		return nil, errors.New("the text is not valid UTF-8")
	}
	s.begin('t', 0)
	start, body := len(s.shape), bytes.TrimRight(value, " ")
	for rest := body; len(rest) > 0; {
		r, size := utf8.DecodeRune(rest)
		s.addCharacter(r)
		rest = rest[size:]
	}
	s.permute()
	digits, at := s.digits, len(dst)
	for _, class := range s.shape[start:] {
		if class < firstAlphabet {
			dst = append(dst, class)
			continue
		}
		r := alphabets[class-firstAlphabet].at(rune(digits[0].value))
		if isCapital(rune(value[len(dst)-at])) {
			r -= 'a' - 'A'
		}
		dst, digits = utf8.AppendRune(dst, r), digits[1:]
	}
	return append(dst, value[len(body):]...), nil
}

func isCapital(r rune) bool { return r >= 'A' && r <= 'Z' }

func (s *Scrambler) addCharacter(r rune) {
	if isCapital(r) {
		r += 'a' - 'A'
	}
	candidates := alphabets
	if r < utf8.RuneSelf {
		candidates = alphabets[:2]
	}
	for i, a := range candidates {
		if place, size := a.place(r); place >= 0 {
			s.shape = append(s.shape, firstAlphabet+byte(i))
			s.add(uint64(place), uint64(size))
			return
		}
	}
	s.shape = append(s.shape, byte(r))
}
