package route

import "github.com/trpipe/trpipe/format"

// copies follows the input's copies, so that a table which appears late can have one too.
// A writer then treats it as it would have, had it come with the rest: its old rows go.
type copies struct {
	// latest has each table's last copy in this run, by the table's name.
	latest map[string]sourceCopy
	// owed says that a late table's copy awaits a Consistent.
	owed bool
}

type sourceCopy struct {
	*format.Copy
	// sent says that its TableDone has come, and settled that its Consistent has.
	sent, settled bool
}

func (c *copies) note(t *format.Table) {
	if last := c.latest[t.String()]; t.Copy != nil && (last.Copy == nil || last.ID != t.Copy.ID || t.Copy.Abandoned) {
		c.latest[t.String()] = sourceCopy{Copy: t.Copy, settled: t.Copy.Abandoned}
	}
}

func (c *copies) finish(table string) {
	if last, known := c.latest[table]; known {
		last.sent = true
		c.latest[table] = last
	}
}

func (c *copies) settle() {
	for table, last := range c.latest {
		last.sent, last.settled = true, true
		c.latest[table] = last
	}
	c.owed = false
}

// overdue reports whether a Consistent is owed and none is on its way. One that came early would show half a copy.
func (c *copies) overdue() bool {
	if !c.owed {
		return false
	}
	for _, last := range c.latest {
		if !last.settled {
			return false
		}
	}
	return true
}

// whole returns the copy by which this run has seen, or will see, every row of a table; or nil.
func (c *copies) whole(t *format.Table) *format.Copy {
	if last := c.latest[t.String()].Copy; last != nil && !last.Resumed && !last.Abandoned {
		return last
	}
	return nil
}
