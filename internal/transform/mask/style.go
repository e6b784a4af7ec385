package mask

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/trpipe/trpipe/internal/docpath"
	"github.com/trpipe/trpipe/internal/fault"
)

// style is a way to mask a value.
type style struct {
	name string
	// shown is the N of last:N.
	shown int
}

const (
	hash   = "hash"
	shape  = "shape"
	last   = "last"
	redact = "redact"
	null   = "null"
)

func parseStyle(spelt string) (style, error) {
	switch name, count, hasCount := strings.Cut(spelt, ":"); name {
	case hash, shape, redact, null:
		if !hasCount {
			return style{name: name}, nil
		}
	case last:
		if shown, err := strconv.Atoi(count); err == nil && shown > 0 {
			return style{name: name, shown: shown}, nil
		}
	}
	return style{}, fault.Usage("mask: %q is not a style: they are hash, shape, last:N, redact and null", spelt)
}

func (s style) String() string {
	if s.name == last {
		return last + ":" + strconv.Itoa(s.shown)
	}
	return s.name
}

// perScalar says that in a document the style keeps the structure, and masks each value in it.
func (s style) perScalar() bool { return s.name == shape || s.name == last }

// choice is what the rules ask for one column.
type choice struct {
	// whole has no name where only paths are masked.
	whole style
	paths []pathStyle
}

type pathStyle struct {
	path docpath.Path
	style
}

var hashed = choice{whole: style{name: hash}}

func (c choice) masks() bool { return c.whole.name != "" || len(c.paths) > 0 }

// inside returns the paths to mask in a document, with the whole of it first.
func (c choice) inside() []pathStyle {
	if c.whole.name == "" {
		return c.paths
	}
	return append([]pathStyle{{style: c.whole}}, c.paths...)
}

func (c choice) String() string {
	var words []string
	if c.whole.name != "" {
		words = append(words, c.whole.String())
	}
	for _, p := range c.paths {
		words = append(words, fmt.Sprintf("%s=%s", p.path, p.style))
	}
	return strings.Join(words, " ")
}
