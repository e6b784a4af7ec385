//go:build !amd64 || purego

package keyed

// New returns the fastest Hasher that the processor can run.
func New(secret []byte) Hasher { return newPortable(secret) }
