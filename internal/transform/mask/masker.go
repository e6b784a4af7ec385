package mask

import (
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/transform"
	"github.com/trpipe/trpipe/internal/transform/keyed"
	"github.com/trpipe/trpipe/internal/transform/scramble"
)

const (
	// mostGrowth bounds the masked values of one batch, as one byte can become 68.
	mostGrowth = 4 << 20
	// rowsPerWorker is the least work that pays for waking another core.
	rowsPerWorker = 512
	mostWorkers   = 4
)

// masker masks batches. It lays each result out first, so that workers can fill in different rows at once.
type masker struct {
	workers []*worker
	// arena holds the masked columns of one batch at a time, whatever its table.
	arena []byte
	jobs  []job

	styler *styler
	// styled holds the columns that the styler has masked, likewise.
	styled []format.Column
}

// job is a column that has been laid out and awaits its digests.
type job struct {
	out, in *format.Column
	field   int
}

func newMasker(secret []byte, length int) (*masker, error) {
	// One core is left for reading the input.
	m := &masker{workers: make([]*worker, min(max(runtime.GOMAXPROCS(0)-1, 1), mostWorkers))}
	for i := range m.workers {
		m.workers[i] = &worker{hasher: keyed.NewCache(keyed.New(secret))}
	}
	scrambler, err := scramble.New(secret)
	m.styler = &styler{hasher: m.workers[0].hasher, scrambler: scrambler, length: length}
	return m, err
}

// maskBatch emits the masked batch, in pieces if it would grow large.
func (m *masker) maskBatch(b *format.Batch, p *plan, emit transform.Emit) error {
	pieces := 1 + growth(b, p)/mostGrowth
	if pieces == 1 || b.Rows == 1 {
		return m.maskPiece(b, p, emit)
	}
	piece, rows := format.NewBatch(b.Table), max(b.Rows/pieces, 1)
	for from := 0; from < b.Rows; from += rows {
		piece.Reset(b.Table)
		for row := from; row < min(from+rows, b.Rows); row++ {
			piece.AppendRow(b, row)
		}
		if err := m.maskPiece(piece, p, emit); err != nil {
			return err
		}
	}
	return nil
}

// growth is at least the size of a batch's hashed values.
func growth(b *format.Batch, p *plan) (size int) {
	for _, columns := range [2][]format.Column{b.Columns, b.Old} {
		for i := range columns {
			if r := p.recipes[i]; r != nil && r.hashes() {
				values := b.Rows
				if r.from.Kind == format.Array {
					values += len(columns[i].Data) / 4 // an element takes at least its length
				}
				size += values * (4 + r.width())
			}
		}
	}
	return size
}

func (m *masker) maskPiece(b *format.Batch, p *plan, emit transform.Emit) error {
	// The batch is lent, so the result shares its memory and does not take it over.
	masked := *b
	masked.Table, masked.Columns, masked.Old = p.out, slices.Clone(b.Columns), slices.Clone(b.Old)
	m.arena, m.jobs, m.styled = m.arena[:0], m.jobs[:0], m.styled[:0]
	for _, side := range [...]struct{ out, in []format.Column }{{masked.Columns, b.Columns}, {masked.Old, b.Old}} {
		for i := range side.in {
			if p.recipes[i] == nil {
				continue
			}
			if !p.recipes[i].hashes() {
				if row, err := m.restyle(&side.out[i], &side.in[i], p.recipes[i]); err != nil {
					return b.Fault(row, i, err)
				}
				continue
			}
			if row, err := m.layOut(&side.out[i], &side.in[i], p.recipes[i]); err != nil {
				return b.Fault(row, i, err)
			}
			m.jobs = append(m.jobs, job{out: &side.out[i], in: &side.in[i], field: i})
		}
	}
	if err := m.fill(b, p); err != nil {
		return err
	}
	return emit(&masked)
}

// restyle masks a column into buffers that last until the next batch. It returns the row of any error.
func (m *masker) restyle(out, in *format.Column, r *recipe) (int, error) {
	m.styled = slices.Grow(m.styled, 1)[:len(m.styled)+1]
	buffers := &m.styled[len(m.styled)-1]
	row, err := m.styler.column(buffers, in, r)
	*out = *buffers
	return row, err
}

// layOut gives out the marks of in, and room for its masked values. It returns the row of any error.
func (m *masker) layOut(out, in *format.Column, r *recipe) (int, error) {
	rows, width, isArray := in.Len(), r.width(), r.from.Kind == format.Array
	ends, end := m.allocate(4*rows), 0
	for row := range rows {
		switch {
		case in.Mark(row) != format.Present:
		case isArray:
			size, err := maskedSize(r.from, in.Value(row), width)
			if err != nil {
				return row, err
			}
			end += size
		default:
			end += width
		}
		binary.LittleEndian.PutUint32(ends[4*row:], uint32(end))
	}
	*out = format.Column{Data: m.allocate(end), Ends: ends, Marks: in.Marks}
	return 0, nil
}

// allocate returns bytes that last until the next batch.
func (m *masker) allocate(size int) []byte {
	if len(m.arena)+size > cap(m.arena) {
		// What was handed out stays in the old arena.
		m.arena = make([]byte, 0, max(size, min(2*cap(m.arena)+size, 2*mostGrowth)))
	}
	start := len(m.arena)
	m.arena = m.arena[:start+size]
	return m.arena[start : start+size : start+size]
}

func (m *masker) fill(b *format.Batch, p *plan) error {
	if len(m.jobs) == 0 {
		return nil
	}
	shares := max(min(b.Rows*len(m.jobs)/rowsPerWorker, len(m.workers)), 1)
	var failures [mostWorkers]error
	fillShare := func(i int) {
		for _, j := range m.jobs {
			if row, err := m.workers[i].fill(j.out, j.in, p.recipes[j.field], b.Rows*i/shares, b.Rows*(i+1)/shares); err != nil {
				failures[i] = b.Fault(row, j.field, err)
				return
			}
		}
	}
	var others sync.WaitGroup
	for i := 1; i < shares; i++ {
		others.Go(func() { fillShare(i) })
	}
	fillShare(0)
	others.Wait()
	return errors.Join(failures[:]...)
}

// maskSpelling masks a value that is spelt as format.AppendText does, and spells the result, whose type is to.
func (m *masker) maskSpelling(text string, r *recipe, to format.Type) (string, error) {
	value, err := format.ParseText(nil, r.from, []byte(text))
	if err != nil {
		return "", err
	}
	masked, err := m.maskValue(value, r)
	if err != nil {
		return "", err
	}
	spelt, err := format.AppendText(nil, to, masked)
	return string(spelt), err
}

func (m *masker) maskValue(value []byte, r *recipe) ([]byte, error) {
	if !r.hashes() {
		return m.styler.append(nil, r.from, value, r)
	}
	size, err := maskedSize(r.from, value, r.width())
	if err != nil {
		return nil, err
	}
	masked := make([]byte, size)
	return masked, m.workers[0].place(masked, value, r)
}
