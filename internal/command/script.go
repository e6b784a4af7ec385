package command

import (
	"slices"
	"strings"

	"github.com/trpipe/trpipe/internal/fault"
)

// scriptFlag names a file of parts, in a Program with ReadScript.
const scriptFlag = "file"

// Line is the words of one part in a file.
type Line struct {
	// Place is FILE:LINE.
	Place string
	Words []string
}

// parseScript reads the parts in a file. Each also gets the flags that were given beside the file's name.
func (p *Program) parseScript(path string, flags []string) (calls []Call, err error) {
	if flags, err = withoutScriptFlag(flags); err != nil {
		return nil, err
	}
	lines, err := p.ReadScript(path)
	if err != nil {
		return nil, err
	}
	for _, line := range lines {
		if slices.ContainsFunc(p.sort(line.Words, p.sharedFlags()).flags, isScriptFlag) {
			return nil, fault.Usage("%s: a file cannot name another", line.Place)
		}
		parsed, err := p.Parse(slices.Concat(flags, line.Words))
		if err != nil {
			return nil, fault.Usage("%s: %w", line.Place, err)
		}
		for _, call := range parsed {
			call.Place = line.Place
			calls = append(calls, call)
		}
	}
	return calls, nil
}

func isScriptFlag(word string) bool {
	spelling, _, _ := strings.Cut(word, "=")
	return spelling == "--"+scriptFlag || spelling == "-"+scriptFlag
}

// withoutScriptFlag returns the other flags' words.
func withoutScriptFlag(flags []string) ([]string, error) {
	start := slices.IndexFunc(flags, isScriptFlag)
	end := start + 1
	if !strings.Contains(flags[start], "=") {
		end++
	}
	if flags = slices.Concat(flags[:start], flags[end:]); slices.ContainsFunc(flags, isScriptFlag) {
		return nil, errScriptAlone
	}
	return flags, nil
}

var errScriptAlone = fault.Usage("--file takes the place of an operation: join it to another with then")
