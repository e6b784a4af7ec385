package mask

import (
	"encoding/hex"
	"slices"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/transform/keyed"
)

// worker masks values on one goroutine.
type worker struct {
	hasher  *keyed.Cache
	scratch []byte
	digits  [keyed.Digits]byte
}

// hash fills dst, which has the recipe's width.
func (w *worker) hash(dst, value []byte, r *recipe) error {
	message, err := r.message(value, &w.scratch)
	if err != nil {
		return err
	}
	switch {
	case r.to.Kind == format.Bytes:
		w.hasher.Fill(w.digits[:], message)
		_, err = hex.Decode(dst, w.digits[:r.digits])
		return err
	case r.prefix != "":
		dst = dst[copy(dst, r.prefix):]
		copy(dst[r.digits:], r.suffix)
	}
	w.hasher.Fill(dst[:r.digits], message)
	return nil
}

// fill masks some rows of a column into the places that out has for them. It returns the row of any error.
func (w *worker) fill(out, in *format.Column, r *recipe, from, to int) (int, error) {
	w.hasher.Retry()
	for row := from; row < to; row++ {
		if in.Mark(row) != format.Present {
			continue
		}
		if err := w.place(out.Value(row), in.Value(row), r); err != nil {
			return row, err
		}
	}
	return 0, nil
}

// place masks a value of the recipe's column. dst has its maskedSize.
func (w *worker) place(dst, value []byte, r *recipe) error {
	if r.from.Kind != format.Array {
		return w.hash(dst, value, r)
	}
	_, err := w.appendMasked(slices.Clip(dst)[:0], r.from, value, r)
	return err
}

// appendMasked relies on dst having room for the result.
func (w *worker) appendMasked(dst []byte, t format.Type, value []byte, r *recipe) ([]byte, error) {
	if t.Kind != format.Array {
		end := len(dst) + r.width()
		return dst[:end], w.hash(dst[len(dst):end], value, r)
	}
	array, err := format.OpenArray(value, t.Elem.Kind)
	if err != nil {
		return nil, err
	}
	dst = append(dst, array.Header()...)
	for element, present := range array.Elements() {
		if !present {
			dst = format.AppendNullElement(dst)
			continue
		}
		dst, err = format.AppendElement(dst, func(dst []byte) ([]byte, error) { return w.appendMasked(dst, *t.Elem, element, r) })
		if err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// maskedSize returns the size that a value has once each of its elements has a width.
func maskedSize(t format.Type, value []byte, width int) (int, error) {
	if t.Kind != format.Array {
		return width, nil
	}
	array, err := format.OpenArray(value, t.Elem.Kind)
	if err != nil {
		return 0, err
	}
	total := len(value)
	for element, present := range array.Elements() {
		if !present {
			continue
		}
		size, err := maskedSize(*t.Elem, element, width)
		if err != nil {
			return 0, err
		}
		total += size - len(element)
	}
	if total > format.MaxValue {
		return 0, format.ValueTooLarge(total)
	}
	return total, nil
}
