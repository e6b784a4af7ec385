package diff

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/testbed"
)

// modelRow has a value of 0 for NULL.
type modelRow struct{ id, value int }

// save writes rows in a random order. The sides differ in their types, and in how they spell a value.
func save(t *testing.T, random *rand.Rand, side int, key []string, rows []modelRow) string {
	table := &format.Table{Name: "t", Key: key, Copy: &format.Copy{ID: "c"}, Fields: []format.Field{
		{Name: "id", Type: format.Type{Kind: format.Int32 + format.Kind(side)}}, {Name: "value", Type: format.Type{Kind: format.Decimal}, Nullable: true},
	}}
	var stream bytes.Buffer
	out, b := format.NewEncoder(&stream, false), format.NewBatch(table)
	testbed.Must(t, out.Encode(&format.Header{Version: format.Version}))
	testbed.Must(t, out.Encode(&format.Schema{Tables: []*format.Table{table}}))
	for n, i := range random.Perm(len(rows)) {
		b.Columns[0].Append(format.AppendInt(nil, int64(rows[i].id), b.Columns[0].Width))
		if rows[i].value != 0 {
			b.Columns[1].Append(fmt.Appendf(nil, "%.*f", random.IntN(2), float64(rows[i].value)))
		}
		if b.EndRow(); random.IntN(500) == 0 || n == len(rows)-1 {
			testbed.Must(t, out.Encode(b))
			b.Reset(table)
		}
	}
	testbed.Must(t, out.Encode(&format.End{Complete: true}))
	testbed.Must(t, out.Flush())
	path := filepath.Join(t.TempDir(), "stream")
	testbed.Must(t, os.WriteFile(path, stream.Bytes(), 0o600))
	return path
}

func modelCounts(rows [2][]modelRow, keyed bool) (counts [verdicts]int64) {
	groups := map[modelRow][2][]int{}
	for side := range rows {
		for _, r := range rows[side] {
			key := r
			if keyed {
				key.value = 0
			}
			g := groups[key]
			g[side] = append(g[side], r.value)
			groups[key] = g
		}
	}
	for _, g := range groups {
		a, b := slices.Sorted(slices.Values(g[sideA])), slices.Sorted(slices.Values(g[sideB]))
		counts[missing] += int64(max(len(a)-len(b), 0))
		counts[extra] += int64(max(len(b)-len(a), 0))
		for verdict, holds := range map[int]bool{different: len(a) == len(b) && !slices.Equal(a, b), repeatedInA: len(a) > 1, repeatedInB: len(b) > 1} {
			if holds && keyed {
				counts[verdict]++
			}
		}
	}
	return counts
}

func TestCountsMatchAPlainModelWhileSpilling(t *testing.T) {
	t.Parallel()
	for seed := range uint64(16) {
		random := rand.New(rand.NewPCG(seed, 0))
		var rows [2][]modelRow
		rarity := []int{3, 50, 2000, 1 << 30}[seed/2%4]
		for id := range 3000 {
			r := modelRow{id, random.IntN(3)}
			for side := range rows {
				copies := 1
				if random.IntN(rarity) == 0 {
					copies, r.value = random.IntN(3), random.IntN(3)
				}
				if id == 7 {
					copies = 200
				}
				rows[side] = append(rows[side], slices.Repeat([]modelRow{r}, copies)...)
			}
		}
		key := []string{"id"}[:seed%2]
		paths := [2]string{save(t, random, sideA, nil, rows[sideA]), save(t, random, sideB, key, rows[sideB])}
		c := newComparison(paths, options{}, limits{buffer: 5 * entryWidth, keys: 16, groups: 16})
		testbed.Must(t, c.run())
		var got [verdicts]int64
		for verdict, found := range c.plan.pairs[0].found {
			got[verdict] = found.count
		}
		if want := modelCounts(rows, len(key) > 0); got != want {
			t.Errorf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}
