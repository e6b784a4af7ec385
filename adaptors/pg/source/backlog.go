package source

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/trpipe/trpipe/adaptors/pg/session"
	"github.com/trpipe/trpipe/internal/names"
)

// The replication protocol sends one packet for each change, which bounds its
// speed. A query can return the same messages in bulk, so a backlog is read
// that way, from a temporary copy of the slot that may move ahead of the writers.
const (
	smallestBacklog = 4 << 20
	// A window is how much log one query decodes. The server builds its whole result before it sends any.
	smallestWindow = 128 << 20
	// Each query starts again from the slot's restart position, and no result can be much larger than the log from there.
	largestReach = 1 << 30
)

// readBacklog sends the changes before a place in the log, or as many as it can. Streaming does the rest.
func (t *tail) readBacklog(ctx context.Context, end pglogrepl.LSN) error {
	if t.log != nil || !t.stateful() || end < t.token+smallestBacklog {
		return nil
	}
	conn, err := t.server.Connect(ctx, map[string]string{"work_mem": "64MB"})
	if err != nil {
		return nil
	}
	defer conn.Hangup()
	name := temporaryPrefix + names.NewID()
	copied := false
	// A copy of a slot does not wait for the standbys that the slot itself must.
	err = each(ctx, conn, `SELECT FROM pg_catalog.pg_copy_logical_replication_slot($1, $2, true) WHERE coalesce(current_setting('synchronized_standby_slots', true), '') = ''`,
		[]any{t.holding.Slot, name}, nil, func() { copied = true })
	if err != nil || !copied || advanceSlot(ctx, conn, name, t.token) != nil {
		return nil
	}
	t.described, t.behind = map[uint32]*pglogrepl.RelationMessage{}, true
	for progressed := false; ; progressed = true {
		s, err := loadSlot(ctx, conn, name)
		if err != nil {
			return nil
		}
		if progressed {
			t.advance(s.confirmed)
			if err := t.checkpoint(ctx); err != nil || t.token >= end {
				return err
			}
			// Nothing else tells the slot what is durable meanwhile. Failing only holds the log longer.
			_ = advanceSlot(ctx, t.control, t.holding.Slot, t.durable())
		}
		upTo := min(t.token+max(smallestWindow, t.token-s.restart), end)
		if upTo-s.restart > largestReach {
			return nil
		}
		if whole, err := t.readWindow(ctx, conn, name, upTo); !whole {
			t.closeLog()
			return err
		}
	}
}

func advanceSlot(ctx context.Context, conn *session.Conn, name string, to pglogrepl.LSN) error {
	return conn.Run(ctx, fmt.Sprintf(`SELECT pg_catalog.pg_replication_slot_advance(slot_name, '%s') FROM pg_catalog.pg_replication_slots
		WHERE slot_name = %s AND confirmed_flush_lsn < '%[1]s'`, to, session.Literal(name)))
}

// readWindow reports whether the query succeeded. It returns only the errors that streaming would meet too.
func (t *tail) readWindow(ctx context.Context, conn *session.Conn, slot string, upTo pglogrepl.LSN) (whole bool, err error) {
	w := &window{ctx: ctx, tail: t}
	conn.Intake.Pause = 500 * time.Microsecond
	_, err = conn.PgConn().CopyTo(ctx, w, fmt.Sprintf(
		`COPY (SELECT data FROM pg_catalog.pg_logical_slot_get_binary_changes(%s, '%s', NULL, 'proto_version', '1', 'publication_names', %s)) TO STDOUT (FORMAT binary)`,
		session.Literal(slot), upTo, session.Literal(session.Ident(t.holding.Publication))))
	conn.Intake.Pause = 0
	if err != nil && w.err == nil {
		t.config.Note("reading the backlog in bulk failed, so it is streamed: %v", session.Explain(err))
	}
	return err == nil, w.err
}

// window takes COPY's binary form, with one of pgoutput's messages to a row.
type window struct {
	ctx  context.Context
	tail *tail
	err  error
}

func (w *window) Write(message []byte) (int, error) {
	const rowHeader = 6 // the number of columns, and the length of the one
	switch row := bytes.TrimPrefix(message, []byte(copySignature)); {
	case string(row) == copyTrailer:
	case len(row) <= rowHeader || int(binary.BigEndian.Uint32(row[2:])) != len(row)-rowHeader:
		w.err = errBadCopy
	default:
		if w.err = w.tail.take(w.ctx, logMessage{data: row[rowHeader:]}, goal{}); w.err == nil && w.tail.between() {
			_, w.err = w.tail.pause(w.ctx, goal{}, false)
		}
	}
	return len(message), w.err
}
