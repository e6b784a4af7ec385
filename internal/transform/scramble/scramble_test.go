package scramble_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/testbed"
	"github.com/trpipe/trpipe/internal/transform/scramble"
)

// speller scrambles values as the text form spells them.
func speller(t testing.TB, secret string) func(typ, text string) string {
	s, err := scramble.New([]byte(secret))
	testbed.Must(t, err)
	return func(spelt, text string) string {
		typ, err := format.ParseType(spelt)
		testbed.Must(t, err)
		value, err := format.ParseText(nil, typ, []byte(text))
		testbed.Must(t, err)
		masked, err := s.Append(nil, typ.Kind, value)
		testbed.Must(t, err)
		if len(masked) != len(value) {
			t.Fatalf("%s %q became %q, of another size", spelt, text, masked)
		}
		out, err := format.AppendText(nil, typ, masked)
		testbed.Must(t, err)
		return string(out)
	}
}

func TestDifferentValuesStayDifferentAndKeepTheirShape(t *testing.T) {
	r, mask := rand.New(rand.NewPCG(1, 2)), speller(t, "k")
	pick := func(from string) string { runes := []rune(from); return string(runes[r.IntN(len(runes))]) }
	// The ranges are small, so that a mapping which was not a permutation would collide.
	for _, c := range []struct {
		typ, shape string
		next       func() string
	}{
		{"int16", `-?\d{1,5}`, func() string { return fmt.Sprint(int16(r.Uint32())) }},
		{"int64", `-?\d+`, func() string { return fmt.Sprint(int64(r.Uint64()) >> r.IntN(64)) }},
		{"uint64", `\d+`, func() string { return fmt.Sprint(r.Uint64() >> r.IntN(64)) }},
		{"decimal", `-?[1-9]?\d\.\d\d`, func() string { return fmt.Sprintf("%.2f", float64(r.IntN(19999)-9999)/100) }},
		{"decimal", `[1-9]\d{19}`, func() string { return fmt.Sprint("1844674407370955", 1000+r.IntN(9000)) }},
		{"float32", `\d.*`, func() string { return fmt.Sprint(1 + r.Float32()) }},
		{"text", `[a-z]\d@[A-Z]\.[a-z]`, func() string { return pick("abcdefgh") + pick("0123456789") + "@" + pick("XYZ") + "." + pick("abcxyz") }},
		{"text", `\p{Latin}\p{Cyrillic}\p{Han}`, func() string { return pick("aéñßŁ") + pick("Иванов") + pick("山田太郎") }},
		{"text", `(?s)..`, func() string { return string([]rune{r.Int32N(0x900), r.Int32N(4) << r.IntN(19)}) }},
		{"bytes", `...=`, func() string { return pick("ABCDEFGH") + pick("abcdefghijkl") + pick("AEIM") + "=" }},
		{"uuid", `.{14}4.{4}[89ab].{16}`, func() string { return fmt.Sprintf("00000000-0000-4000-8000-%012x", r.IntN(1<<16)) }},
		{"date", `(19|20)\d\d-\d\d-\d\d`, func() string { return fmt.Sprintf("%d-%02d-%02d", 1950+r.IntN(80), 1+r.IntN(12), 1+r.IntN(28)) }},
		{"time", `\d\d:\d\d:\d\d(\.\d)?`, func() string { return fmt.Sprintf("00:%02d:%02d.%d", r.IntN(60), r.IntN(60), r.IntN(10)) }},
		{"timestamp", `19.{17}(\.\d\d?)?`, func() string { return fmt.Sprintf("1969-12-31T23:59:%02d.%02d", r.IntN(60), r.IntN(100)) }},
	} {
		shape, sources, unmoved := regexp.MustCompile("^"+c.shape+"$"), map[string]string{}, map[string]bool{}
		for range 20_000 {
			value := c.next()
			masked := mask(c.typ, value)
			if other, seen := sources[masked]; seen && other != value || !shape.MatchString(masked) {
				t.Fatalf("%s: %q became %q; so did %q", c.typ, value, masked, other)
			}
			if sources[masked] = value; masked == value {
				unmoved[value] = true
			}
		}
		if len(unmoved) > len(sources)/20 {
			t.Errorf("%s: %d of %d values stayed", c.typ, len(unmoved), len(sources))
		}
	}
}

func TestEqualValuesStayEqualAcrossTypes(t *testing.T) {
	mask := speller(t, "k")
	for n := -128; n < 128; n++ {
		want := mask("int8", fmt.Sprint(n))
		testbed.Equal(t, mask("int64", fmt.Sprint(n)), want)
		testbed.Equal(t, mask("decimal", fmt.Sprint(n, ".00")), want+".00")
	}
	for _, edge := range []string{"-9223372036854775808", "9223372036854775807", "2147483647", "-2147483649"} {
		testbed.Equal(t, mask("int64", edge), mask("decimal", edge))
	}
	testbed.Equal(t, mask("uint32", "2147483647"), mask("int32", "2147483647"))
	testbed.Equal(t, mask("decimal", "1.50"), mask("decimal", "1.5")+"0")
	testbed.Equal(t, mask("text", "ANA  "), strings.ToUpper(mask("text", "ana"))+"  ")
	testbed.Equal(t, mask("timestamp", "2024-02-29T00:00:00"), mask("date", "2024-02-29")+"T00:00:00")
	testbed.Equal(t, mask("date", "infinity")+mask("date", "-infinity"), "infinity-infinity")
}

// Targets hold these results, so a release that changed them would break their keys.
func TestResultsLast(t *testing.T) {
	all := func(secret string) string {
		mask := speller(t, secret)
		return mask("text", "Zoë.77@example.test") + " " + mask("int32", "123456") + " " + mask("timestamp", "2024-02-29T12:00:00.25")
	}
	testbed.Equal(t, all("k"), "Peæ.12@whrelwi.rcaw 615280 1977-10-11T19:28:21.23")
	if all("other") == all("k") {
		t.Error("the secret makes no difference")
	}
}
