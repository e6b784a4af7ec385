package diff

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/trpipe/trpipe/format"
)

// comparison works in passes. The first only sums the rows' digests into buckets by key, where
// equal rows cancel whatever their order. The rest read the spools, for the buckets left in doubt.
type comparison struct {
	sides   [2]*side
	options options
	limits  limits
	plan    *plan
	doubted []bool
	// unwanted has the rows of B that A lacks or has otherwise, and wanted the same of A.
	// changed has those of either whose key both sides have.
	unwanted, wanted rowSet
	changed          [2]rowSet
}

const bucketBits = 15

func bucketOf(keyHash uint64) uint64 { return keyHash >> (64 - bucketBits) }

func newComparison(paths [2]string, o options, l limits) *comparison {
	return &comparison{sides: [2]*side{{path: paths[sideA]}, {path: paths[sideB]}}, options: o, limits: l}
}

// onBoth works on the two sides at once. It returns at the first error, as the other may be waiting for a pipe.
func (c *comparison) onBoth(work func(i int, s *side) error) error {
	done := make(chan error, len(c.sides))
	for i, s := range c.sides {
		go func() {
			err := work(i, s)
			if err != nil {
				err = fmt.Errorf("%s (%s): %w", sideNames[i], s.path, err)
			}
			done <- err
		}()
	}
	if err := <-done; err != nil {
		return err
	}
	return <-done
}

func (c *comparison) reshaped() bool { return c.sides[sideA].reshaped || c.sides[sideB].reshaped }

func (c *comparison) run() (err error) {
	if err := c.onBoth(func(_ int, s *side) error { return s.open(c.options.dryRun) }); err != nil {
		return err
	}
	if c.plan, err = newPlan(c.sides, c.options); c.options.dryRun {
		return err
	}
	refused := err
	if refused != nil {
		// A later schema may yet bring the name that a flag asks for.
		c.plan = &plan{}
	}
	if err := c.sum(false); err != nil {
		return err
	}
	if c.reshaped() {
		if c.plan, refused = newPlan(c.sides, c.options); refused == nil {
			refused = c.sum(true)
		}
	}
	if refused != nil || !slices.Contains(c.doubted, true) {
		return refused
	}
	return c.judge()
}

// eachBatch reads a side, and visits the batches of the tables that both sides have.
func (c *comparison) eachBatch(i int, hasty, reshaped bool, visit func(d *digester, b *format.Batch, first uint64) error) error {
	digesters := map[*format.Table]*digester{}
	for _, p := range c.plan.pairs {
		p.rows[i] = 0
	}
	return c.sides[i].each(func(b *format.Batch, first uint64) error {
		p := c.plan.byName[i][b.Table.String()]
		if p == nil || c.sides[i].reshaped && !reshaped {
			return nil
		}
		if p.rows[i] += int64(b.Rows); !p.matched() {
			return nil
		}
		if digesters[b.Table] == nil {
			digesters[b.Table] = newDigester(p, i, b.Table, hasty, reshaped)
		}
		return visit(digesters[b.Table], b, first)
	})
}

// sum finds the buckets whose rows differ, or in which a key may come twice.
func (c *comparison) sum(reshaped bool) error {
	var sums [2][]digest
	// Where the sums agree B has the rows of A, so the keys of A are enough.
	keys := &spill{width: 8, buffer: c.limits.buffer}
	err := c.onBoth(func(i int, _ *side) error {
		var s scratch
		var record [8]byte
		own := make([]digest, 1<<bucketBits)
		sums[i] = own
		return c.eachBatch(i, true, reshaped, func(d *digester, b *format.Batch, _ uint64) error {
			d.each(b, &s, func(_ int, line []byte) {
				key, row := d.digests(line)
				own[bucketOf(key.Lo)] = plus(own[bucketOf(key.Lo)], row)
				if i == sideA && d.pair.keyLength > 0 {
					binary.LittleEndian.PutUint64(record[:], key.Lo)
					keys.add(record[:])
				}
			})
			return nil
		})
	})
	if err != nil {
		return err
	}
	c.doubted = make([]bool, 1<<bucketBits)
	for bucket := range c.doubted {
		c.doubted[bucket] = sums[sideA][bucket] != sums[sideB][bucket]
	}
	return c.doubtRepeats(keys)
}

// doubtRepeats doubts the bucket of each hash that comes twice.
func (c *comparison) doubtRepeats(keys *spill) error {
	var seen []uint64
	return keys.drain(func(part *share) bool {
		sizeBits := bits.Len(uint(min(part.count, c.limits.keys)-1)) + 2
		seen = slices.Grow(seen[:0], 1<<sizeBits)[:1<<sizeBits]
		clear(seen)
		held := 0
		return part.each(func(record []byte) bool {
			hash := binary.LittleEndian.Uint64(record)
			place := hash >> (64 - sizeBits)
			for seen[place] != 0 && seen[place] != hash {
				place = (place + 1) & (1<<sizeBits - 1)
			}
			if seen[place] == hash {
				c.doubted[bucketOf(hash)] = true
			} else {
				seen[place] = hash
				held++
			}
			return held <= c.limits.keys
		})
	})
}
