package keyed

import "hash/maphash"

const (
	cacheSlots = 1024
	// longestCached makes a slot two of the processor's cache lines.
	longestCached = 62
	// trialMisses is how far misses may outnumber hits before the cache stands aside.
	trialMisses = 16
)

// Cache remembers a Hasher's digests of short values. Where few
// values repeat it stops looking, until the next Retry.
type Cache struct {
	hasher *Hasher
	seed   maphash.Seed
	// debt is the misses less the hits since the last Retry.
	debt  int
	slots *[cacheSlots]slot
}

type slot struct {
	digits [Digits]byte
	value  [longestCached]byte
	length uint8
	used   bool
}

// NewCache puts a cache in front of a Hasher.
func NewCache(hasher *Hasher) *Cache {
	return &Cache{hasher: hasher, seed: maphash.MakeSeed(), slots: new([cacheSlots]slot)}
}

// Fill is as the Hasher's.
func (c *Cache) Fill(dst, value []byte) {
	if c.debt > trialMisses || len(value) > longestCached {
		c.hasher.Fill(dst, value)
		return
	}
	s := &c.slots[maphash.Bytes(c.seed, value)%cacheSlots]
	if s.used && string(s.value[:s.length]) == string(value) {
		c.debt--
	} else {
		c.debt++
		s.used, s.length = true, uint8(copy(s.value[:], value))
		c.hasher.Fill(s.digits[:], value)
	}
	copy(dst, s.digits[:])
}

// Retry has the cache look again, for values that may repeat more than the last ones.
func (c *Cache) Retry() { c.debt = 0 }
