package docpath

import (
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/names"
)

// mostNames bounds the names that a Search remembers.
const mostNames = 1000

// Search looks for a path in documents, and remembers where it came closest.
type Search struct {
	path Path
	// Found says that the path has led to a value, and Content that some document was not null or empty.
	Found, Content bool
	// reached is the furthest step that was tried, and met has the names that were there in its place.
	reached int
	met     map[string]bool
	name    []byte
}

// NewSearch starts a search for a path that is not empty.
func NewSearch(p Path) *Search { return &Search{path: p, met: map[string]bool{}} }

// Look searches a value whose type Holds paths. One that is not valid is left for an Editor to report.
func (s *Search) Look(t format.Type, value []byte) {
	if t.Kind == format.Array {
		_, _ = format.MapArray(nil, *t.Elem, value, func(dst []byte, elem format.Type, element []byte) ([]byte, error) {
			s.Look(elem, element)
			return append(dst, element...), nil
		})
	} else if v, err := Open(t.Kind, value); err == nil {
		s.Content = s.Content || !v.IsNull() && !v.IsContainer()
		s.walk(v, 0)
	}
}

func (s *Search) walk(v Value, at int) {
	if s.Found = s.Found || at == len(s.path); s.Found || !v.IsContainer() {
		return
	}
	next := s.path[at]
	if at > s.reached {
		s.reached = at
		clear(s.met)
	}
	if next.kind == anyDepth {
		s.walk(v, at+1)
	}
	for m := v.Members(); !s.Found && m.Next(); {
		s.Content = true
		switch name := m.Name(&s.name); {
		case next.kind == anyDepth || v.IsArray() && next.looksThroughArrays():
			s.walk(m.Value, at)
		case next.matches(name):
			s.walk(m.Value, at+1)
		case at == s.reached && v.IsObject() && len(s.met) < mostNames:
			s.met[string(name)] = true
		}
	}
}

// Nearest is names.Nearest, among the members that stood where the path broke off.
func (s *Search) Nearest() string {
	return names.Nearest(s.path[s.reached].name, slices.Sorted(maps.Keys(s.met)))
}

// LooksMisspelt reports whether one of those members is a slip of the keyboard away from the step.
func (s *Search) LooksMisspelt() bool {
	wanted := strings.ToLower(s.path[s.reached].name)
	for name := range s.met {
		if levenshtein.ComputeDistance(wanted, strings.ToLower(name)) <= min((len(wanted)-1)/2, 2) {
			return true
		}
	}
	return false
}

// Meets reports whether the path leads to the value at some names or to one around it (covers), or may lead into it (enters).
func (p Path) Meets(steps []string) (covers, enters bool) {
	switch {
	case len(p) == 0:
		return true, false
	case len(steps) == 0:
		return false, true
	}
	try := func(rest Path, steps []string) {
		c, e := rest.Meets(steps)
		covers, enters = covers || c, enters || e
	}
	if p[0].kind == anyDepth {
		try(p[1:], steps)
	} else if p[0].matches([]byte(steps[0])) {
		try(p[1:], steps[1:])
	}
	if p[0].kind == anyDepth || p[0].looksThroughArrays() && strings.Trim(steps[0], "0123456789") == "" {
		try(p, steps[1:])
	}
	return covers, enters
}

// Of returns the path of exactly these names.
func Of(steps []string) (p Path) {
	for _, name := range steps {
		p = p.Child(name)
	}
	return p
}
