package keyed

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"testing"
)

type filler interface{ Fill(dst, value []byte) }

var hashers = map[string]func(secret []byte) filler{
	"plain":  func(secret []byte) filler { return New(secret) },
	"cached": func(secret []byte) filler { return NewCache(New(secret)) },
}

func TestDigestsEqualTheStandardLibrarys(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random, noise := rand.New(source), make([]byte, 5000)
	_, _ = source.Read(noise)
	var values [][]byte
	for length := range 300 {
		values = append(values, noise[length:2*length], noise[:random.IntN(4)], noise[:random.IntN(4)], noise[:random.IntN(len(noise))])
	}
	for name, newHasher := range hashers {
		for _, secretLength := range []int{1, 32, 63, 64, 65, 200} {
			secret := noise[1000:][:secretLength]
			hasher, got := newHasher(secret), make([][]byte, len(values))
			for i, value := range values {
				got[i] = make([]byte, Digits-random.IntN(2)*random.IntN(Digits))
				hasher.Fill(got[i], value)
				if cache, ok := hasher.(*Cache); ok && random.IntN(50) == 0 {
					cache.Retry()
				}
			}
			for i, value := range values {
				mac := hmac.New(sha256.New, secret)
				mac.Write(value)
				if want := hex.EncodeToString(mac.Sum(nil))[:len(got[i])]; string(got[i]) != want {
					t.Fatalf("%s, secret of %d bytes, value of %d: got %s, want %s", name, secretLength, len(value), got[i], want)
				}
			}
		}
	}
}

func TestHashingDoesNotAllocate(t *testing.T) {
	for name, newHasher := range hashers {
		hasher, dst, value := newHasher([]byte("secret")), make([]byte, Digits), make([]byte, 100)
		if n := testing.AllocsPerRun(100, func() { hasher.Fill(dst, value); hasher.Fill(dst, value[:9]) }); n > 0 {
			t.Errorf("%s allocates %v times", name, n)
		}
	}
}

func BenchmarkFill(b *testing.B) {
	for name, newHasher := range hashers {
		for _, distinct := range []int{4, 1 << 16} {
			values := make([][]byte, distinct)
			for i := range values {
				values[i] = fmt.Appendf(nil, "user%d@example.com", i)
			}
			b.Run(fmt.Sprintf("%s/%d", name, distinct), func(b *testing.B) {
				hasher, dst := newHasher([]byte("secret")), make([]byte, Digits)
				for i := 0; b.Loop(); i++ {
					hasher.Fill(dst, values[i&(distinct-1)])
				}
			})
		}
	}
}
