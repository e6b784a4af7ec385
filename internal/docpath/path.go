// Package docpath names values inside JSON and BSON documents, and reads, rewrites or removes them.
//
// A path follows its column after a slash: profile/address/city. A step is a name, an index from 0, a glob,
// or ** for any number of steps. In double quotes, with its own doubled, a step is only ever a name or an index.
package docpath

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/names"
)

// Path leads from a document to values inside it. An empty one is the document itself.
type Path []step

type step struct {
	kind stepKind
	name string
}

type stepKind uint8

const (
	literal stepKind = iota
	glob
	anyDepth
	anyScalar
)

// Holds reports whether values of a type have an inside: JSON, documents, and arrays of these.
func Holds(t format.Type) bool {
	kind := t.Base().Kind
	return kind == format.JSON || kind == format.Document
}

// Cut is strings.Cut at the first separator that is not in double quotes.
func Cut(s string, separator byte) (before, after string, found bool) {
	quoted := false
	for i := range len(s) {
		if s[i] == separator && !quoted {
			return s[:i], s[i+1:], true
		}
		quoted = quoted != (s[i] == '"')
	}
	return s, "", false
}

// Split takes COLUMN[/STEP]... apart. The column is left as it was typed.
func Split(name string) (column string, path Path, err error) {
	column, rest, more := Cut(name, '/')
	for more {
		var spelt string
		spelt, rest, more = Cut(rest, '/')
		next, err := parseStep(spelt)
		if err == nil && next.kind == anyDepth && !more {
			err = errors.New("** needs a step after it")
		}
		if err != nil {
			return "", nil, fmt.Errorf("the path %q: %w", name, err)
		}
		path = append(path, next)
	}
	return column, path, nil
}

func parseStep(spelt string) (step, error) {
	switch {
	case spelt == "":
		return step{}, errors.New(`a step is empty; the empty name is ""`)
	case spelt == "**":
		return step{kind: anyDepth}, nil
	case strings.Contains(spelt, `"`):
		name := strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(spelt, `"`), `"`), `""`, `"`)
		if quote(name) != spelt {
			return step{}, errors.New("quotes go around a whole step, and are doubled inside it")
		}
		return step{name: name}, nil
	case strings.ContainsAny(spelt, "*?"):
		return step{kind: glob, name: spelt}, nil
	}
	return step{name: spelt}, nil
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// String spells the path as it follows a column.
func (p Path) String() string {
	var spelt strings.Builder
	for _, s := range p {
		switch {
		case s.kind == anyScalar:
		case s.kind == anyDepth:
			spelt.WriteString("/**")
		case s.kind == literal && (s.name == "" || strings.ContainsAny(s.name, `/*?",= `)):
			spelt.WriteString("/" + quote(s.name))
		default:
			spelt.WriteString("/" + s.name)
		}
	}
	return spelt.String()
}

// Child returns the path of a member.
func (p Path) Child(name string) Path { return append(slices.Clip(p), step{name: name}) }

// Scalars returns the path of every value at or under p that is neither an object nor an array.
func (p Path) Scalars() Path { return append(slices.Clip(p), step{kind: anyScalar}) }

// Names returns the steps of a path that leads to one value, or false if it has wildcards.
func (p Path) Names() ([]string, bool) {
	list := make([]string, len(p))
	for i, s := range p {
		if s.kind != literal {
			return nil, false
		}
		list[i] = s.name
	}
	return list, true
}

func (s step) matches(name []byte) bool {
	if s.kind == glob {
		return s.name == "*" || names.Match(s.name, string(name))
	}
	return s.name == string(name)
}

// looksThroughArrays says that the step is meant for members, so an array in its way stands for each of its elements.
func (s step) looksThroughArrays() bool {
	return s.name != "*" && (s.name == "" || strings.Trim(s.name, "0123456789") != "")
}
