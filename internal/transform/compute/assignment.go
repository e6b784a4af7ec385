package compute

import (
	"regexp"
	"strings"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/transform/expression"
)

// assignment is one argument of set.
type assignment struct {
	column string
	// as has no kind unless the argument names a type.
	as    format.Type
	value *expression.Expression
}

var assignmentForm = regexp.MustCompile(`(?s)^\s*(?:"((?:[^"]|"")+)"|([^"=:\s][^=:]*?))\s*(?::([^=]+))?=([^=].*)$`)

func parseAssignment(argument string) (a assignment, err error) {
	parts := assignmentForm.FindStringSubmatch(argument)
	if parts == nil {
		return a, fault.Usage("set takes COLUMN=EXPR or COLUMN:TYPE=EXPR, each in quotes, and got %q", argument)
	}
	if a.column = strings.ReplaceAll(parts[1], `""`, `"`) + parts[2]; parts[3] != "" {
		a.as, err = format.ParseType(parts[3])
	}
	if err == nil {
		a.value, err = expression.Parse(parts[4])
	}
	if err != nil {
		return a, fault.Usage("set %s: %w", a.column, err)
	}
	return a, nil
}
