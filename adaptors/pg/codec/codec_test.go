package codec

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/trpipe/trpipe/format"
)

const moneyScale = 2

var allOIDs = slices.Sorted(maps.Keys(builtins))

func randomDigits(random *rand.Rand, count int) (digits []byte) {
	for range count {
		digits = append(digits, "0000123456789"[random.IntN(13)])
	}
	return digits
}

// randomValue returns a stream's value that PostgreSQL can hold.
func randomValue(random *rand.Rand, t *Type) []byte {
	switch t.Kind {
	case format.Bool:
		return []byte{byte(random.IntN(2))}
	case format.Float32:
		return le.AppendUint32(nil, random.Uint32()&^(1<<23)) // never a NaN, whose payload text would lose
	case format.Float64:
		return le.AppendUint64(nil, random.Uint64()&^(1<<52))
	case format.Date:
		return le.AppendUint32(nil, uint32(random.Int32N(6e6)-2e6))
	case format.Time:
		return le.AppendUint64(nil, random.Uint64N(86400e6+1)*1000)
	case format.Timestamp, format.TimestampTZ:
		return format.MomentOfMicros(random.Int64N(1e18) - 2e17).Append(nil)
	case format.Decimal:
		if t.OID == moneyOID {
			return appendScaled(nil, int64(random.Uint64())>>random.IntN(64), moneyScale)
		}
		whole := []string{"0", "7" + string(randomDigits(random, random.IntN(40))), "-1" + string(randomDigits(random, random.IntN(9)))}[random.IntN(3)]
		return bytes.TrimSuffix(fmt.Appendf(nil, "%s.%s", whole, randomDigits(random, random.IntN(3)*random.IntN(15))), []byte("."))
	case format.Text, format.Bytes:
		var text []byte
		for range random.IntN(4) {
			text = append(text, []string{"NULL", `"`, `\`, ",", "{", "}", " ", "é"}[random.IntN(8)]...)
		}
		return text
	case format.JSON:
		return fmt.Appendf(nil, `{"a": [%d, "\""]}`, random.Int())
	case format.Array:
		return randomArray(random, t.Elem)
	}
	return le.AppendUint64(le.AppendUint64(nil, random.Uint64()), random.Uint64())[:t.Kind.Width()]
}

func randomArray(random *rand.Rand, elem *Type) []byte {
	dimensions := make([]format.Dimension, random.IntN(4))
	count := min(len(dimensions), 1)
	for i := range dimensions {
		dimensions[i] = format.Dimension{Length: 1 + random.Int32N(3), Lower: 1 - random.Int32N(2)*random.Int32N(5)}
		count *= int(dimensions[i].Length)
	}
	array := format.AppendArrayHeader(nil, dimensions...)
	for range count {
		if random.IntN(5) == 0 {
			array = format.AppendNullElement(array)
		} else {
			array, _ = format.AppendElement(array, func(dst []byte) ([]byte, error) { return append(dst, randomValue(random, elem)...), nil })
		}
	}
	return array
}

func TestValuesSurviveBothForms(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, oid := range allOIDs {
		typ := builtins[oid]
		s := typ.Stream(-1, moneyScale)
		for range 500 {
			value := randomValue(random, typ)
			for _, form := range []struct {
				encode func([]byte, format.Type, []byte) ([]byte, error)
				decode func([]byte, *format.Type, []byte) ([]byte, error)
			}{{typ.AppendBinary, typ.DecodeBinary}, {typ.AppendText, typ.DecodeText}} {
				encoded, err := form.encode(nil, s, value)
				if err != nil {
					t.Fatalf("%s %q: %v", s, value, err)
				}
				if got, err := form.decode([]byte("kept"), &s, encoded); err != nil || string(got) != "kept"+string(value) {
					t.Fatalf("%s %q became %q, then %q (%v)", s, value, encoded, got, err)
				}
			}
		}
	}
}

// A mistake made alike in both directions would survive a round trip.
func TestNumericsAgreeWithPgx(t *testing.T) {
	random, types := rand.New(rand.NewPCG(3, 4)), pgtype.NewMap()
	for range 5000 {
		value := randomValue(random, builtins[pgtype.NumericOID])
		var n pgtype.Numeric
		if err := n.Scan(string(value)); err != nil {
			t.Fatal(err)
		}
		encoded, err := types.Encode(pgtype.NumericOID, pgtype.BinaryFormatCode, n, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := decodeNumeric(nil, encoded); err != nil || !bytes.Equal(got, value) {
			t.Fatalf("%s became %s (%v)", value, got, err)
		}
	}
}

// fuzzDecoder checks that no input panics, and that what was decoded can be handed to a writer.
func fuzzDecoder(f *testing.F, encode func(*Type, []byte, format.Type, []byte) ([]byte, error), decode func(*Type, []byte, *format.Type, []byte) ([]byte, error)) {
	random := rand.New(rand.NewPCG(5, 6))
	for i, oid := range allOIDs {
		typ := builtins[oid]
		seed, err := encode(typ, nil, typ.Stream(-1, moneyScale), randomValue(random, typ))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(uint8(i), seed)
	}
	f.Fuzz(func(t *testing.T, pick uint8, input []byte) {
		typ := builtins[allOIDs[int(pick)%len(allOIDs)]]
		s := typ.Stream(-1, moneyScale)
		value, err := decode(typ, nil, &s, input)
		if err != nil {
			return
		}
		if width := s.Kind.Width(); width > 0 && len(value) != width {
			t.Fatalf("%s %q became %d bytes", s, input, len(value))
		}
		_, _ = encode(typ, nil, s, value) // it may refuse, as for a NUL
	})
}

func FuzzDecodeBinary(f *testing.F) { fuzzDecoder(f, (*Type).AppendBinary, (*Type).DecodeBinary) }

func FuzzDecodeText(f *testing.F) { fuzzDecoder(f, (*Type).AppendText, (*Type).DecodeText) }
