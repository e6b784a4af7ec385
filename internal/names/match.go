// Package names matches what users type against tables and columns.
package names

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/trpipe/trpipe/format"
)

// OwnPrefix starts the name of every table that writers keep for themselves. Readers skip them.
const OwnPrefix = "_trpipe"

// Match reports whether a name fits a glob. Only * and ? are special, and unlike in a path they match anything.
func Match(glob, name string) bool {
	g, n := []rune(glob), []rune(name)
	star, resume := -1, 0
	for i, j := 0, 0; i < len(g) || j < len(n); {
		switch {
		case i < len(g) && g[i] == '*':
			star, resume = i, j
			i++
		case i < len(g) && j < len(n) && (g[i] == '?' || g[i] == n[j]):
			i++
			j++
		case star >= 0 && resume < len(n):
			resume++
			i, j = star+1, resume
		default:
			return false
		}
	}
	return true
}

// MatchTable reports whether a glob fits a table's name, with or without its schema.
func MatchTable(glob string, t *format.Table) bool {
	if Match(glob, t.Name) || Match(glob, t.String()) {
		return true
	}
	return Match(strings.ReplaceAll(glob, `"`, ""), t.Name) || Match(strings.ReplaceAll(glob, `"`, ""), t.Schema+"."+t.Name)
}

// Nearest returns a hint to follow a message, naming the candidate most like name, or nothing if there are none.
func Nearest(name string, candidates []string) string {
	best, shortest := "", -1
	for _, candidate := range candidates {
		distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate))
		if shortest < 0 || distance < shortest {
			best, shortest = candidate, distance
		}
	}
	if shortest < 0 {
		return ""
	}
	return fmt.Sprintf("; the nearest name is %q", best)
}

// NearestTable is Nearest among tables, spelt with their schemas only if the glob has one.
func NearestTable(glob string, tables []*format.Table) string {
	candidates := make([]string, len(tables))
	for i, t := range tables {
		if candidates[i] = t.Name; strings.Contains(glob, ".") {
			candidates[i] = t.String()
		}
	}
	return Nearest(glob, candidates)
}

// NewID returns 16 random lower-case hex digits.
func NewID() string { return Digest(rand.Text()) }

// Digest returns 16 lower-case hex digits that stand for a list of strings.
func Digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:8])
}
