package file_test

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/adaptors/suite"
	"github.com/trpipe/trpipe/internal/testbed"
)

// fileOf finds a table's file in a folder by its percent-encoded name.
func fileOf(t *testing.T, folder, table string) string {
	entries, err := os.ReadDir(folder)
	testbed.Must(t, err)
	for _, entry := range entries {
		if name, _ := url.PathUnescape(entry.Name()); name == table+".jsonl" {
			return entry.Name()
		}
	}
	t.Fatalf("no file for %q among %v", table, entries)
	return ""
}

// spelt returns a member as the suite wants it. jq would round the numbers.
func spelt(member json.RawMessage) (text *string) {
	if json.Unmarshal(member, &text) != nil {
		return new(string(member))
	}
	return text
}

func TestSuite(t *testing.T) {
	suite.Suite{
		Open: func(t *testing.T, sh *testbed.Shell) suite.Target {
			return suite.Target{
				Args: "file out/",
				Rows: func(table string, columns []string) string {
					var rows strings.Builder
					for line := range strings.Lines(sh.Read("out/" + fileOf(t, filepath.Join(sh.Dir, "out"), table))) {
						var members map[string]json.RawMessage
						testbed.Must(t, json.Unmarshal([]byte(line), &members))
						var values []*string
						for _, name := range columns {
							values = append(values, spelt(members[name]))
						}
						testbed.Must(t, json.NewEncoder(&rows).Encode(values))
					}
					return rows.String()
				},
				Objects: func() string { return sh.OK("find . -path './out*' | sort") },
			}
		},
		NoUpsert: true, LogsChanges: true,
	}.Run(t)
}
