// Package commands_test tests what all the commands share, as a user meets it.
package commands_test

import (
	"debug/buildinfo"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/servers"
	"github.com/trpipe/trpipe/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const twoRows = `{"id":1,"v":"x"}` + "\n" + `{"id":2,"v":null}`

// newShell has a.jsonl, with two rows.
func newShell(t *testing.T) *testbed.Shell {
	t.Parallel()
	sh := testbed.NewShell(t, "TR_MASK_KEY=key")
	sh.Write("a.jsonl", twoRows+"\n")
	return sh
}

func wantMatch(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("nothing matches %s in:\n%.3000s", pattern, text)
	}
}

func TestFlagsGoAnywhere(t *testing.T) {
	sh := newShell(t)
	sh.OK("cp a.jsonl ./-a.jsonl")
	for _, line := range []string{
		"tr-read --columns id file a.jsonl | tr-write --format jsonl file -",
		"tr-read file --columns=id a.jsonl | tr-write file --format=jsonl -",
		"tr-read file a.jsonl --columns id | tr-write file - --format jsonl",
		"tr-read --key id --text file --columns id -- -a.jsonl | tr-map --text mask --keep id | tr-write file",
	} {
		testbed.Equal(t, sh.OK(line), `{"id":1}`+"\n"+`{"id":2}`)
	}
}

func TestEveryCommandExplainsItself(t *testing.T) {
	sh := newShell(t)
	for _, program := range []string{"tr-read", "tr-tail", "tr-map", "tr-write", "tr-state"} {
		wantMatch(t, sh.OK(program+" --version"), `^`+program+` \d+\.\d+\S* \(stream format \d+\)$`)
		wantMatch(t, sh.OK(program+" --help"), `(?s)^Usage: `+program+` .*Examples:\n  [^\n]*tr-.*--dry-run.*Exit codes`)
		sh.Ends(program, 2, program+" --help")
	}
	for _, program := range []string{"tr-read", "tr-tail", "tr-map", "tr-write"} {
		about := sh.OK(program + " about")
		entries := regexp.MustCompile(`(?m)^(\w+).*: \S.*\n  \S`).FindAllStringSubmatch(about, -1)
		if len(entries) != strings.Count(about, "\n\n")+1 {
			t.Errorf("%s about lacks a summary or a guarantee:\n%s", program, about)
		}
		for _, entry := range entries {
			help := sh.OK(program + " " + entry[1] + " -h")
			wantMatch(t, help, `(?s)Examples:\n.*`+program+` `+entry[1])
			testbed.Equal(t, sh.OK(program+" help "+entry[1]), help)
		}
	}
	testbed.Equal(t, sh.OK("tr-write clickhouse --help"), sh.OK("tr-write ch --help"))
}

func TestAFailureCrossesThePipeWithOneMessage(t *testing.T) {
	sh := newShell(t)
	port, err := servers.FreePort()
	testbed.Must(t, err)
	sh.Write("bad.jsonl", "{\n")
	const read, rest = "tr-read file a.jsonl | ", " | tr-map mask | tr-write null"
	for _, c := range []struct {
		line    string
		code    int
		message string
	}{
		{"tr-read file a.jsonl --colums id" + rest, 2, `tr-read: unknown flag --colums.*"--columns"`},
		{"tr-read flie --text | jq -c ." + rest, 2, `tr-read: unknown SOURCE "flie".*"file"`},
		{"tr-read file a.jsonl --jobs many" + rest, 2, "tr-read: .*jobs"},
		{"tr-read file a.jsonl --jobs" + rest, 2, "tr-read: .*jobs"},
		{"tr-read file a.jsonl --compress gzip" + rest, 2, "tr-read: --compress takes zstd"},
		{"tr-read pg ''" + rest, 2, "tr-read: the URL is empty"},
		{"TR_SOURCE= tr-tail pg" + rest, 2, "tr-tail: TR_SOURCE is set but empty"},
		{"tr-read file bad.jsonl" + rest, 1, "tr-read: .*bad.jsonl"},
		{fmt.Sprintf("tr-read pg postgres://127.0.0.1:%d", port) + rest, 75, "tr-read: cannot connect"},
		{read + "tr-map mask nosuch" + rest, 2, "tr-map: .*nosuch"},
		{read + "tr-map mask then" + rest, 2, "tr-map: name the OP"},
		{read + "tr-map mask | tr-write ch ''", 2, "tr-write: the URL is empty"},
		{read + "tr-map mask | TR_TARGET= tr-write pg", 2, "tr-write: TR_TARGET is set but empty"},
		{read + "tr-map mask | tr-write null --mode merge", 2, "tr-write: --mode takes"},
		{read + fmt.Sprintf("tr-map mask | tr-write pg postgres://127.0.0.1:%d", port), 75, "tr-write: cannot connect"},
		{"true" + rest, 75, "tr-map: .*end frame"},
		{"cat a.jsonl" + rest, 1, "tr-map: "},
	} {
		wantMatch(t, sh.Ends(c.line, c.code).Stderr, "^"+c.message+".*\n$")
	}
}

func TestOnlyVerboseSpeaksWithoutATerminal(t *testing.T) {
	sh := newShell(t)
	testbed.Equal(t, sh.OK("tr-read file a.jsonl | tr-map mask | tr-write null"), "")
	wantMatch(t, sh.Ends("tr-read file a.jsonl | tr-write null -v", 0).Stderr, `^tr-write: discarding a\ntr-write: a: 2 rows\ntr-write: 2 rows in 1 table, .*\n$`)
}

func TestCompressedStreams(t *testing.T) {
	sh := newShell(t)
	rows := strings.Repeat(twoRows+"\n", 5000)
	sh.Write("a.jsonl", rows)
	sh.OK("tr-read file a.jsonl > plain; tr-read file a.jsonl --compress zstd > small")
	if plain, small := len(sh.Read("plain")), len(sh.Read("small")); small > plain/2 {
		t.Errorf("%d bytes became %d", plain, small)
	}
	testbed.Equal(t, sh.OK("tr-map mask --keep v --compress zstd < small | tr-write file -")+"\n", rows)
	sh.Ends("tr-read file a.jsonl --compress zstd --text", 2, "binary form")
}

func TestTwoStreamsInOnePipeAreRefused(t *testing.T) {
	sh := newShell(t)
	for _, flags := range []string{"", "--text", "--compress zstd"} {
		read := "tr-read file a.jsonl " + flags + "; "
		sh.Ends("{ "+read+read+"} | tr-map mask | tr-write file out.jsonl", 1, "end frame")
		sh.Ends("test -e out.jsonl", 1)
	}
}

func TestMapLinksNoDatabaseDriver(t *testing.T) {
	sh := newShell(t)
	info, err := buildinfo.ReadFile(sh.OK("command -v tr-map"))
	testbed.Must(t, err)
	drivers := regexp.MustCompile(`(?i)jackc|clickhouse|mysql|elastic|rabbitmq|kafka|franz`)
	for _, module := range info.Deps {
		if drivers.MatchString(module.Path) {
			t.Errorf("tr-map links %s", module.Path)
		}
	}
}
