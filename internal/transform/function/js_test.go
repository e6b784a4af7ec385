package function_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func TestTheMessageIsTransporters(t *testing.T) {
	b := newBed(t, orders)
	b.script(`if (d.id > 1) return false; console.log(m.ns, m.op, m.ts > 1e9 && m.ts < 1e11, d, typeof require, typeof fetch)`)
	b.fails("js f.js", 0, `public.orders insert true {"id":1,"status":"paid","amount":19.99,"email":"a@x"} undefined undefined`)
}

func TestABadScriptNamesItsPlace(t *testing.T) {
	b := newBed(t, orders)
	for text, mention := range map[string]string{"\n  var = 1": "f.js:2:7", "\nnope()": "f.js:2:", "var x": "no function transform", "for (;;);": "--timeout"} {
		b.Write("f.js", text)
		b.fails("js f.js --timeout 300ms", 2, mention)
	}
	for statement, mention := range map[string]string{
		"d.no.such": "f.js:2:", "return": "returned nothing", "return d": "no object in data", "transform(m)": "nested", "for (;;);": "--timeout",
		"return {get data() { for (;;); }}": "--timeout", "d.x = {toJSON() { for (;;); }}": "--timeout", "throw {toString() { for (;;); }}": "f.js",
	} {
		b.script("if (d.id == 2) { " + statement + " }")
		b.fails("js f.js --timeout 300ms", 1, "row id=2", mention)
	}
}

func TestAThrowGoesToRejects(t *testing.T) {
	b := newBed(t, orders)
	b.script(`if (d.id == 2) throw new Error("not two"); if (d.id == 3) d.amount = "three"`)
	b.Ends("tr-read pg | tr-map js f.js --jobs 2 --rejects bad | tr-write pg", 0, "2 rows refused", "not two")
	testbed.Equal(t, b.target.SQL("SELECT id FROM orders"), "1")
	testbed.Equal(t, b.OK("jq -c 'select(.op).row.id' bad"), "2\n3")
}

func TestASignalEndsAnEndlessLoop(t *testing.T) {
	b := newBed(t, orders)
	b.script(`console.log("in"); for (;;);`)
	job := b.Start("tr-read pg | tr-map js f.js --timeout 1h | tr-write null")
	testbed.Eventually(t, "in", func() string { return strings.TrimSpace(job.Stderr()) })
	job.Signal(syscall.SIGTERM)
	job.Ends(75, "signal")
}

func TestARunawayScriptIsStopped(t *testing.T) {
	b := newBed(t, orders)
	for statement, mention := range map[string]string{
		`/^(a+)+\1$/.test("a".repeat(60) + "b")`: "--timeout", "BigInt(10) ** 1000000000n": "--timeout", `"x".repeat(1e12)`: "past the limit",
	} {
		b.script("if (d.id == 2) { " + statement + " }")
		b.Ends("tr-read pg | timeout -s KILL 20 tr-map js f.js --timeout 300ms | tr-write null", 1, "row id=2", mention)
	}
	b.script("10n ** 1000000000n")
	b.Ends("tr-read pg | timeout -s KILL 20 tr-map js f.js --timeout 300ms | tr-write null", 2, "--timeout")
	b.script("for (var all = []; all.length < 30; ) all.push(new ArrayBuffer(1e8)); for (;;);")
	b.fails("js f.js --timeout 20s", 1, "row id=1", "memory")
}
