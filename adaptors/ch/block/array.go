package block

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/trpipe/trpipe/adaptors/ch/chtype"
	"github.com/trpipe/trpipe/adaptors/ch/session"
	"github.com/trpipe/trpipe/format"
)

// arrays is the layout of an Array: for each dimension where its lists end, then all the elements.
type arrays struct {
	to   chtype.Type
	kind format.Kind // of the elements
	elem *Encoder

	ends     [][]byte
	elements format.Column
	// counts has, for each row, the elements up to its end.
	counts []int
}

func depth(t format.Type) int {
	if t.Kind != format.Array {
		return 0
	}
	return 1 + depth(*t.Elem)
}

func newArrays(from format.Type, to chtype.Type, server *session.Server) (a *arrays, err error) {
	if from.Kind != format.Array {
		return nil, cannotWrite(from, to)
	}
	// Levels that the elements do not need for themselves are the value's dimensions.
	rank, elem := max(to.Depth()-depth(*from.Elem), 1), to
	for range rank {
		elem = elem.Elems[0]
	}
	if elem.Name == "Variant" {
		return nil, cannotWrite(from, to)
	}
	a = &arrays{to: to, kind: from.Elem.Kind, ends: make([][]byte, rank)}
	a.elem, err = NewEncoder(*from.Elem, elem, server)
	return a, err
}

func (a *arrays) reset() {
	a.elements.Reset(a.kind)
	a.counts = a.counts[:0]
	for i := range a.ends {
		a.ends[i] = a.ends[i][:0]
	}
}

// addLists notes some more lists of one length in a dimension.
func (a *arrays) addLists(dimension, lists, length int) {
	ends, end := a.ends[dimension], uint64(0)
	if len(ends) > 0 {
		end = binary.LittleEndian.Uint64(ends[len(ends)-8:])
	}
	for range lists {
		end += uint64(length)
		ends = binary.LittleEndian.AppendUint64(ends, end)
	}
	a.ends[dimension] = ends
}

// add takes an array that is empty or has the right number of dimensions.
func (a *arrays) add(value *format.ArrayValue) {
	if value.Count == 0 {
		a.addLists(0, 1, 0)
	} else {
		for i, lists := 0, 1; i < len(a.ends); i++ {
			length := int(value.Dimension(i).Length)
			a.addLists(i, lists, length)
			lists *= length
		}
		for element, present := range value.Elements() {
			if present {
				a.elements.Append(element)
			} else {
				a.elements.AppendMark(format.Null)
			}
		}
	}
	a.counts = append(a.counts, a.elements.Len())
}

func (a *arrays) finish(dst []byte) ([]byte, *Misfit) {
	for _, ends := range a.ends {
		dst = append(dst, ends...)
	}
	dst, misfit := a.elem.Append(dst, &a.elements, a.elements.Len(), format.Present)
	if misfit != nil {
		row, _ := slices.BinarySearch(a.counts, misfit.Row+1)
		return nil, &Misfit{Row: row, Err: fmt.Errorf("in an element: %w", misfit.Err)}
	}
	return dst, nil
}

func (a *arrays) open(c *format.Column, row int) (format.ArrayValue, *Misfit) {
	value, err := format.OpenArray(c.Value(row), a.kind)
	if err == nil && !value.OneBased() {
		err = errors.New("the array's indexes do not start at 1")
	}
	if err != nil {
		return value, &Misfit{Row: row, Err: err}
	}
	return value, nil
}

func (a *arrays) takes(value *format.ArrayValue) bool {
	return value.Count == 0 || value.Rank() == len(a.ends)
}

// wrongRank is for an array that none of some types takes.
func (a *arrays) wrongRank(row, rank int, types ...chtype.Type) *Misfit {
	needed := a.elem.to.Plain()
	for range rank {
		needed = chtype.ArrayOf(needed)
	}
	wider := chtype.VariantOf(append(slices.Clone(types), needed)...)
	return &Misfit{Row: row, Err: fmt.Errorf("the array has %d dimensions", rank), Wider: &wider}
}

func (a *arrays) append(dst []byte, c *format.Column, rows int) ([]byte, *Misfit) {
	a.reset()
	for row := range rows {
		var value format.ArrayValue
		if c.Mark(row) == format.Present {
			var misfit *Misfit
			if value, misfit = a.open(c, row); misfit != nil {
				return nil, misfit
			}
			if !a.takes(&value) {
				return nil, a.wrongRank(row, value.Rank(), a.to.Plain())
			}
		}
		a.add(&value)
	}
	return a.finish(dst)
}

// variants is the layout of a Variant of arrays: which of them each row is, then the rows of each.
type variants struct {
	types   []chtype.Type
	choices []*arrays
}

const nullVariant = 255

func newVariants(from format.Type, to chtype.Type, server *session.Server) (*variants, error) {
	v := &variants{types: to.Elems}
	for _, elem := range to.Elems {
		if elem.Name != "Array" {
			return nil, cannotWrite(from, to)
		}
		choice, err := newArrays(from, elem, server)
		if err != nil {
			return nil, err
		}
		v.choices = append(v.choices, choice)
	}
	return v, nil
}

func (v *variants) append(dst []byte, c *format.Column, rows int) ([]byte, *Misfit) {
	for _, choice := range v.choices {
		choice.reset()
	}
	dst = binary.LittleEndian.AppendUint64(dst, 0) // the mode with one byte for each row
	start := len(dst)
	for row := range rows {
		if c.Mark(row) != format.Present {
			dst = append(dst, nullVariant)
			continue
		}
		value, misfit := v.choices[0].open(c, row)
		if misfit != nil {
			return nil, misfit
		}
		chosen := v.choose(&value)
		if chosen < 0 {
			return nil, v.choices[0].wrongRank(row, value.Rank(), v.types...)
		}
		v.choices[chosen].add(&value)
		dst = append(dst, byte(chosen))
	}
	chosen := dst[start:]
	for i, choice := range v.choices {
		var misfit *Misfit
		if dst, misfit = choice.finish(dst); misfit != nil {
			misfit.Row = nth(chosen, byte(i), misfit.Row)
			return nil, misfit
		}
	}
	return dst, nil
}

// choose returns the shallowest choice that takes a value, or -1.
func (v *variants) choose(value *format.ArrayValue) int {
	best := -1
	for i, choice := range v.choices {
		if choice.takes(value) && (best < 0 || len(choice.ends) < len(v.choices[best].ends)) {
			best = i
		}
	}
	return best
}

// nth finds a byte for the nth time, counting from 0.
func nth(all []byte, wanted byte, n int) (at int) {
	for ; all[at] != wanted || n > 0; at++ {
		if all[at] == wanted {
			n--
		}
	}
	return at
}
