package target

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/trpipe/trpipe/adaptors/pg/session"
)

const (
	lockNotAvailable = "55P03"
	// lockPatience is how long lockOut keeps trying.
	lockPatience = 30 * time.Second
)

// lockOut takes the locks that dropping keys and indexes needs, all or none. A reader that joins these tables locks
// them in an order of its own, so we give way and start again before the server would end one of us as a deadlock.
func (w *writer) lockOut(ctx context.Context, quoted []string) error {
	if len(quoted) == 0 {
		return nil
	}
	slices.Sort(quoted)
	tables := strings.Join(slices.Compact(quoted), ", ")
	var usual string
	if err := w.main.scan(ctx, "SELECT current_setting('lock_timeout')", nil, &usual); err != nil {
		return err
	}
	for deadline := time.Now().Add(lockPatience); ; {
		err := w.main.attempt(ctx, func() error {
			w.main.queue("", "SET LOCAL lock_timeout = '200ms'")
			w.main.queue(tables, "LOCK "+tables)
			w.main.queue("", "SET LOCAL lock_timeout = "+session.Literal(usual))
			return nil
		})
		if session.State(err) != lockNotAvailable || time.Now().After(deadline) {
			return err
		}
	}
}
