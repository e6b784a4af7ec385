package rowwise

import (
	"encoding/binary"
	"slices"

	"github.com/trpipe/trpipe/format"
)

// gather fills an empty column with some rows of another, given in rising order.
func gather(to, from *format.Column, rows []int) {
	marked, _ := slices.BinarySearch(rows, len(from.Marks))
	marks := resize(to.Marks, marked)
	for i, row := range rows[:marked] {
		marks[i] = from.Marks[row]
	}
	if to.Marks = marks; from.Width > 0 {
		to.Data = resize(to.Data, len(rows)*from.Width)
		gatherFixed(to.Data, from.Data, from.Width, rows)
		return
	}
	le, data, ends := binary.LittleEndian, to.Data, resize(to.Ends, 4*len(rows))
	// Neighbouring rows are copied as one run.
	var runStart, runEnd, size uint32
	for i, row := range rows {
		start, end := uint32(0), le.Uint32(from.Ends[4*row:])
		if row > 0 {
			start = le.Uint32(from.Ends[4*row-4:])
		}
		if start != runEnd {
			data, runStart = append(data, from.Data[runStart:runEnd]...), start
		}
		runEnd, size = end, size+end-start
		le.PutUint32(ends[4*i:], size)
	}
	data = append(data, from.Data[runStart:runEnd]...)
	to.Data, to.Ends = data, ends
}

func resize(buffer []byte, size int) []byte { return slices.Grow(buffer[:0], size)[:size] }

// gatherFixed has a loop for each usual width, since a copy of a known size needs no call.
func gatherFixed(to, from []byte, width int, rows []int) {
	switch width {
	case 1:
		for i, row := range rows {
			to[i] = from[row]
		}
	case 4:
		for i, row := range rows {
			*(*[4]byte)(to[4*i:]) = [4]byte(from[4*row:])
		}
	case 8:
		for i, row := range rows {
			*(*[8]byte)(to[8*i:]) = [8]byte(from[8*row:])
		}
	default:
		for i, row := range rows {
			copy(to[width*i:], from[width*row:][:width])
		}
	}
}
