package diff

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/trpipe/trpipe/format"
)

// The verdicts on a key.
const (
	missing = iota // from B
	extra          // in B
	different
	repeatedInA
	repeatedInB
	verdicts
)

// samples is how many rows of each verdict are shown for a table.
const samples = 5

// tally counts the rows with one verdict, and keeps the first few.
type tally struct {
	count int64
	first []group
}

func (t *tally) add(count int64, g *group) {
	if count <= 0 {
		return
	}
	t.count += count
	at, _ := slices.BinarySearchFunc(t.first, g, func(a group, b *group) int {
		return cmp.Or(cmp.Compare(a.first[sideA], b.first[sideA]), cmp.Compare(a.first[sideB], b.first[sideB]))
	})
	if at < samples {
		t.first = slices.Insert(t.first, at, *g)
		t.first = t.first[:min(len(t.first), samples)]
	}
}

// group is the rows that share a key, or without a key the rows that are equal.
type group struct {
	pair  uint32
	count [2]int64
	// first is the number of each side's first row, and sum that of the digests of them all.
	first [2]uint64
	sum   [2]digest
}

// entry is one row, as it is spilt.
type entry struct {
	key, row digest
	number   uint64
	pair     uint32
	side     uint8
}

const entryWidth = 45

func (e entry) append(dst []byte) []byte {
	for _, word := range [...]uint64{e.key.Lo, e.key.Hi, e.row.Lo, e.row.Hi, e.number} {
		dst = binary.LittleEndian.AppendUint64(dst, word)
	}
	return append(binary.LittleEndian.AppendUint32(dst, e.pair), e.side)
}

func readEntry(record []byte) entry {
	le := binary.LittleEndian
	return entry{
		key: digest{Lo: le.Uint64(record), Hi: le.Uint64(record[8:])}, row: digest{Lo: le.Uint64(record[16:]), Hi: le.Uint64(record[24:])},
		number: le.Uint64(record[32:]), pair: le.Uint32(record[40:]), side: record[44],
	}
}

// rowSet has a bit for each row of a stream.
type rowSet []uint64

func (s *rowSet) add(number uint64) {
	if short := int(number/64) + 1 - len(*s); short > 0 {
		*s = append(*s, make([]uint64, short)...)
	}
	(*s)[number/64] |= 1 << (number % 64)
}

func (s rowSet) has(number uint64) bool {
	return number/64 < uint64(len(s)) && s[number/64]>>(number%64)&1 != 0
}

// judge compares the rows of the doubted buckets by key and by meaning.
func (c *comparison) judge() error {
	entries := &spill{width: entryWidth, buffer: c.limits.buffer}
	if err := c.gather(entries); err != nil {
		return err
	}
	places := map[digest]int32{}
	var groups []group
	return entries.drain(func(part *share) bool {
		clear(places)
		groups = groups[:0]
		fits := part.each(func(record []byte) bool {
			e := readEntry(record)
			place, known := places[e.key]
			if !known {
				place = int32(len(groups))
				places[e.key], groups = place, append(groups, group{pair: e.pair})
			}
			g := &groups[place]
			if g.count[e.side]++; g.count[e.side] == 1 {
				g.first[e.side] = e.number
			}
			g.sum[e.side] = plus(g.sum[e.side], e.row)
			return len(groups) <= c.limits.groups
		})
		if !fits {
			return false
		}
		for i := range groups {
			c.plan.pairs[groups[i].pair].count(&groups[i])
		}
		return part.each(func(record []byte) bool {
			e := readEntry(record)
			c.mark(e, &groups[places[e.key]])
			return true
		})
	})
}

// gather spills the rows of the doubted buckets. It finds them by the hasty digests that made the buckets.
func (c *comparison) gather(entries *spill) error {
	var adding sync.Mutex
	reshaped := c.reshaped()
	return c.onBoth(func(i int, _ *side) error {
		var s scratch
		var numbers []uint64
		var records []byte
		exact, doubted := map[*digester]*digester{}, &format.Batch{}
		return c.eachBatch(i, true, reshaped, func(hasty *digester, b *format.Batch, first uint64) error {
			if exact[hasty] == nil {
				exact[hasty] = newDigester(hasty.pair, i, b.Table, false, reshaped)
			}
			d := exact[hasty]
			doubted.Reset(b.Table)
			numbers, records = numbers[:0], records[:0]
			hasty.keyOnly().each(b, &s, func(row int, line []byte) {
				if key, _ := hasty.digests(line); c.doubted[bucketOf(key.Lo)] {
					doubted.AppendRow(b, row)
					numbers = append(numbers, first+uint64(row))
				}
			})
			d.each(doubted, &s, func(row int, line []byte) {
				e := entry{number: numbers[row], pair: uint32(d.pair.number), side: uint8(i)}
				e.key, e.row = d.digests(line)
				records = e.append(records)
			})
			adding.Lock()
			defer adding.Unlock()
			for record := range slices.Chunk(records, entryWidth) {
				entries.add(record)
			}
			return nil
		})
	})
}

func (p *pair) count(g *group) {
	a, b := g.count[sideA], g.count[sideB]
	p.found[missing].add(a-b, g)
	p.found[extra].add(b-a, g)
	if p.keyLength == 0 {
		return
	}
	if a == b && g.sum[sideA] != g.sum[sideB] {
		p.found[different].add(1, g)
	}
	p.found[repeatedInA].add(min(a-1, 1), g)
	p.found[repeatedInB].add(min(b-1, 1), g)
}

// mark notes a row for --fix, which replaces a group whole.
func (c *comparison) mark(e entry, g *group) {
	if g.sum[sideA] == g.sum[sideB] {
		return
	}
	if e.side == sideA {
		c.wanted.add(e.number)
	} else {
		c.unwanted.add(e.number)
	}
	if g.count[1-e.side] > 0 {
		c.changed[e.side].add(e.number)
	}
}
