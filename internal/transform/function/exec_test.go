package function_test

import (
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func TestAProgramMayPrintNoneOrMany(t *testing.T) {
	b := newBed(t, orders+"INSERT INTO orders SELECT i, 'paid', 1, 'e' FROM generate_series(4, 30000) i")
	b.Write("f.py", "import sys, json\nfor line in sys.stdin:\n m = json.loads(line)\n for _ in range(m['data']['id'] % 3): print(json.dumps(m))\n")
	testbed.Equal(t, b.OK("tr-read pg | tr-map exec --key - --jobs 2 -- python3 f.py | tr-write file - | wc -l"), "30000")
	testbed.Equal(t, b.rows("exec 'sed d'"), "")
	b.fails("exec 'head -n 1'", 1, "without reading all")
}

func TestAProgramThatFailsStopsTheRun(t *testing.T) {
	b := newBed(t, orders)
	b.fails("exec 'cat; echo why >&2; exit 3'", 1, "why", "exec cat", "exit status 3")
	b.fails("exec 'echo rubbish'", 1, "exec echo", "not valid JSON")
	b.fails("exec 'head -c 20'", 1, "not valid JSON")
	b.fails("exec 'jq -c .data'", 1, "seq")
	b.fails(`exec "jq -c 'if .data.id == 2 then error(\"two\") else . end'"`, 1, "jq")
	b.fails("exec 'sleep 100' --timeout 100ms", 1, "--timeout")
	b.fails(`exec 'yes ""' --max-response 1`, 1, "--max-response")
	b.fails("exec no-such-program x", 2, "no-such-program")
}
