package target

import "testing"

func TestTheLastOfARepeatedSettingDecidesWhetherATableSyncs(t *testing.T) {
	for settings, syncs := range map[string]bool{
		"index_granularity = 1":                         false,
		durableSettings:                                 true,
		durableSettings + ", fsync_after_insert=0":      false,
		durableSettings + ", fsync_after_insert = true": true,
	} {
		if s := (stored{engineFull: "MergeTree ORDER BY id SETTINGS " + settings}); s.syncs() != syncs {
			t.Errorf("%s: want %v", settings, syncs)
		}
	}
}
