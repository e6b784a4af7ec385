package format

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
)

// Dimension is one dimension of an array.
type Dimension struct {
	Length int32
	Lower  int32 // the index of its first element, usually 1
}

const nullElement = 0xFFFFFFFF

// AppendArrayHeader starts an Array value. Its elements follow, the last
// dimension varying fastest. An empty array has no dimensions.
func AppendArrayHeader(dst []byte, dimensions ...Dimension) []byte {
	dst = append(dst, byte(len(dimensions)))
	for _, d := range dimensions {
		dst = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(dst, uint32(d.Length)), uint32(d.Lower))
	}
	return dst
}

// AppendNullElement adds a NULL to an array.
func AppendNullElement(dst []byte) []byte { return binary.LittleEndian.AppendUint32(dst, nullElement) }

// AppendElement adds to an array the value that fill appends.
func AppendElement(dst []byte, fill func(dst []byte) ([]byte, error)) ([]byte, error) {
	start := len(dst)
	dst, err := fill(append(dst, 0, 0, 0, 0))
	if err != nil {
		return nil, err
	}
	binary.LittleEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst, nil
}

// ArrayValue reads an Array value.
type ArrayValue struct {
	header, elements []byte
	// Count is the number of elements in all dimensions together.
	Count int
}

var errBadArray = errors.New("a malformed array")

// OpenArray checks an Array value whose elements are of a kind.
func OpenArray(value []byte, elem Kind) (ArrayValue, error) {
	if len(value) == 0 || len(value) < 1+8*int(value[0]) {
		return ArrayValue{}, errBadArray
	}
	if value[0] > MaxNesting {
		return ArrayValue{}, errTooManyDimensions
	}
	end := 1 + 8*int(value[0])
	a := ArrayValue{header: value[:end], elements: value[end:], Count: min(int(value[0]), 1)}
	for i := range a.Rank() {
		if a.Count *= int(a.Dimension(i).Length); a.Count <= 0 || a.Count > len(value) {
			return ArrayValue{}, errBadArray
		}
	}
	rest := a.elements
	for range a.Count {
		if len(rest) < 4 {
			return ArrayValue{}, errBadArray
		}
		size := binary.LittleEndian.Uint32(rest)
		if rest = rest[4:]; size == nullElement {
			continue
		}
		if int(size) > len(rest) || elem.Width() > 0 && int(size) != elem.Width() {
			return ArrayValue{}, errBadArray
		}
		rest = rest[size:]
	}
	if len(rest) > 0 {
		return ArrayValue{}, errBadArray
	}
	return a, nil
}

var errTooManyDimensions = fmt.Errorf("an array has more than the limit of %d dimensions", MaxNesting)

// Header returns the bytes before the elements, to start another array of the same shape.
func (a *ArrayValue) Header() []byte { return a.header }

// Rank returns the number of dimensions.
func (a *ArrayValue) Rank() int { return int(a.header[0]) }

// Dimension returns one dimension.
func (a *ArrayValue) Dimension(i int) Dimension {
	d := a.header[1+8*i:]
	return Dimension{Length: int32(binary.LittleEndian.Uint32(d)), Lower: int32(binary.LittleEndian.Uint32(d[4:]))}
}

// OneBased reports whether every dimension starts at 1.
func (a *ArrayValue) OneBased() bool {
	for i := range a.Rank() {
		if a.Dimension(i).Lower != 1 {
			return false
		}
	}
	return true
}

// Elements yields each element and whether it is present, rather than NULL.
func (a *ArrayValue) Elements() iter.Seq2[[]byte, bool] {
	return func(yield func([]byte, bool) bool) {
		for rest := a.elements; len(rest) > 0; {
			size := binary.LittleEndian.Uint32(rest)
			present := size != nullElement
			if !present {
				size = 0
			}
			if !yield(rest[4:4+size], present) {
				return
			}
			rest = rest[4+size:]
		}
	}
}

// AppendNested spells the array with a pair of brackets around each dimension
// and a separator between neighbours. element spells one element.
func (a *ArrayValue) AppendNested(dst []byte, opening, separator, closing byte, element func(dst, value []byte, present bool) ([]byte, error)) (_ []byte, err error) {
	if a.Count == 0 {
		return append(dst, opening, closing), nil
	}
	// boundaries appends a bracket for each dimension that starts or ends before element i.
	boundaries := func(dst []byte, i int, bracket byte) []byte {
		for d, stride := a.Rank()-1, 1; d >= 0; d-- {
			if stride *= int(a.Dimension(d).Length); i%stride != 0 {
				break
			}
			dst = append(dst, bracket)
		}
		return dst
	}
	i := 0
	for value, present := range a.Elements() {
		if i > 0 {
			dst = append(dst, separator)
		}
		if dst, err = element(boundaries(dst, i, opening), value, present); err != nil {
			return nil, err
		}
		i++
		dst = boundaries(dst, i, closing)
	}
	return dst, nil
}

// ArrayBuilder makes an Array value from nested lists, finding their dimensions as it goes.
type ArrayBuilder struct {
	// Elements takes the elements, through AppendElement and AppendNullElement, each after a call of Element.
	Elements   []byte
	dimensions [MaxNesting]Dimension
	counts     [MaxNesting]int32
	rank       int
	depth      int
}

var errRagged = errors.New("an array's inner lists differ in length or depth")

// Depth returns how many lists are open.
func (b *ArrayBuilder) Depth() int { return b.depth }

// Open starts a list.
func (b *ArrayBuilder) Open() error {
	if b.depth == MaxNesting {
		return errTooManyDimensions
	}
	if b.depth > 0 {
		b.counts[b.depth-1]++
	}
	b.counts[b.depth] = 0
	b.depth++
	return nil
}

// Element counts an element in the open list.
func (b *ArrayBuilder) Element() error {
	if b.rank == 0 {
		b.rank = b.depth
	}
	if b.depth == 0 || b.depth != b.rank {
		return errRagged
	}
	b.counts[b.depth-1]++
	return nil
}

// Close ends a list.
func (b *ArrayBuilder) Close() error {
	if b.depth == 0 {
		return errBadArray
	}
	b.depth--
	count, d := b.counts[b.depth], &b.dimensions[b.depth]
	if count == 0 && b.depth > 0 || d.Length != 0 && d.Length != count || b.rank > 0 && b.depth >= b.rank {
		return errRagged
	}
	*d = Dimension{Length: count, Lower: 1}
	return nil
}

// Finish appends the value. lower has the lower bound of each dimension, or is empty if all are 1.
func (b *ArrayBuilder) Finish(dst []byte, lower []int32) ([]byte, error) {
	if b.depth != 0 || len(lower) > 0 && len(lower) != b.rank {
		return nil, errBadArray
	}
	for i, bound := range lower {
		b.dimensions[i].Lower = bound
	}
	return append(AppendArrayHeader(dst, b.dimensions[:b.rank]...), b.Elements...), nil
}

// MapArray appends an array of the same shape, with what each appends in the place of each element that is not NULL.
func MapArray(dst []byte, elem Type, value []byte, each func(dst []byte, elem Type, value []byte) ([]byte, error)) ([]byte, error) {
	array, err := OpenArray(value, elem.Kind)
	if err != nil {
		return nil, err
	}
	dst = append(dst, array.Header()...)
	for element, present := range array.Elements() {
		if !present {
			dst = AppendNullElement(dst)
		} else if dst, err = AppendElement(dst, func(dst []byte) ([]byte, error) { return each(dst, elem, element) }); err != nil {
			return nil, err
		}
	}
	return dst, nil
}
