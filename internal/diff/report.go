package diff

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/stage"
)

// sample is what the report needs of a row, for each column compared.
type sample struct {
	texts []string
	slots [][]byte
}

// fetch reads the rows that the report shows, by their numbers.
func (c *comparison) fetch() (rows [2]map[uint64]*sample, err error) {
	reshaped := c.reshaped()
	err = c.onBoth(func(i int, s *side) error {
		rows[i] = map[uint64]*sample{}
		var shown rowSet
		for _, p := range c.plan.pairs {
			for _, t := range p.found {
				for _, g := range t.first {
					if g.count[i] > 0 {
						shown.add(g.first[i])
					}
				}
			}
		}
		if len(shown) == 0 {
			return nil
		}
		return s.each(func(b *format.Batch, first uint64) error {
			if first >= uint64(len(shown))*64 {
				return errEnough
			}
			for row := range b.Rows {
				if shown.has(first + uint64(row)) {
					one := format.NewBatch(b.Table)
					one.AppendRow(b, row)
					rows[i][first+uint64(row)] = newSample(newDigester(c.plan.byName[i][b.Table.String()], i, b.Table, false, reshaped), one)
				}
			}
			return nil
		})
	})
	return rows, err
}

func newSample(d *digester, b *format.Batch) *sample {
	s := &sample{}
	d.each(b, &scratch{}, func(row int, line []byte) {
		line = line[numberWidth:]
		for _, c := range d.columns {
			text := "NULL"
			if line[0] != tagNull {
				text = format.Excerpt(b.Table.Fields[c.field].Type, b.Columns[c.field].Value(row))
			}
			s.texts, s.slots, line = append(s.texts, text), append(s.slots, line[:1+c.width]), line[1+c.width:]
		}
	})
	return s
}

// label spells the row's key, or without a key its values.
func (s *sample) label(p *pair) string {
	columns := p.columns
	if p.keyLength > 0 {
		columns = p.key()
	}
	parts := make([]string, len(columns))
	for i, name := range columns {
		parts[i] = name + "=" + s.texts[i]
	}
	return strings.Join(parts, ", ")
}

// report prints the tables that differ, or in which a key repeats.
func (c *comparison) report(to io.Writer, s *stage.Stage) error {
	rows, err := c.fetch()
	if err != nil {
		return err
	}
	for _, p := range c.plan.pairs {
		lines := p.describe(rows)
		if len(lines) == 0 {
			s.Note("%s: the same, %s", p, stage.Count(p.rows[sideA], "row"))
		}
		for _, line := range lines {
			// Names and values come from outside, and must not drive the terminal.
			line = strings.Map(func(r rune) rune {
				if unicode.IsControl(r) {
					return '?'
				}
				return r
			}, line)
			if _, err := fmt.Fprintln(to, line); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pair) describe(rows [2]map[uint64]*sample) (lines []string) {
	say := func(message string, args ...any) { lines = append(lines, fmt.Sprintf(message, args...)) }
	for i, name := range sideNames {
		if p.tables[1-i] == nil {
			say("%s: only in %s, with %s", p, name, stage.Count(p.rows[i], "row"))
		}
		for _, column := range p.lone[i] {
			say("%s: column %s is only in %s", p, column, name)
		}
	}
	if p.rowsDiffer() {
		say("%s: %d missing, %d extra, %d different (A has %s, B has %s)", p, p.found[missing].count, p.found[extra].count, p.found[different].count,
			stage.Count(p.rows[sideA], "row"), stage.Count(p.rows[sideB], "row"))
	}
	label := func(g group, i int) string { return rows[i][g.first[i]].label(p) }
	for _, g := range p.found[missing].first {
		say("  missing %s", label(g, sideA))
	}
	for _, g := range p.found[extra].first {
		say("  extra %s", label(g, sideB))
	}
	for _, g := range p.found[different].first {
		say("  different %s", label(g, sideA))
		a, b := rows[sideA][g.first[sideA]], rows[sideB][g.first[sideB]]
		for i, name := range p.columns {
			if !bytes.Equal(a.slots[i], b.slots[i]) {
				say("    %s: %s in A, %s in B", name, a.texts[i], b.texts[i])
			}
		}
	}
	for i, name := range sideNames {
		repeated := p.found[repeatedInA+i]
		if repeated.count > 0 {
			say("%s: %s repeated in %s", p, stage.Count(repeated.count, "key"), name)
		}
		for _, g := range repeated.first {
			say("  repeated %s, %d times", label(g, i), g.count[i])
		}
	}
	return lines
}
