package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/urfave/cli/v2"

	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/adaptors/pg/session"
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/feed"
	"github.com/trpipe/trpipe/internal/retry"
	"github.com/trpipe/trpipe/internal/sidecar"
)

// Tailing is tr-tail pg.
func Tailing() *adaptors.Reading {
	return &adaptors.Reading{
		Part: command.Part{
			Summary: "PostgreSQL 15 or later, through logical replication",
			Guarantee: "The copy joins the changes with no gap, and changes come in commit order. The slot moves only as far\n" +
				"as the writers have made durable. Without --state the slot is temporary, and nothing is left behind.",
			Examples: []string{
				"tr-tail pg --state shop.state | tr-write ch",
				"tr-tail pg --state shop.state -t orders --where \"status <> 'draft'\" --once | tr-write pg \"$COPY\"",
				"tr-tail pg -t orders --no-snapshot --text",
			},
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "slot", Usage: "use the replication slot `NAME`, making it if it is missing"},
				&cli.StringFlag{Name: "publication", Usage: "use the existing publication `NAME`, and leave it as it is"},
				&cli.BoolFlag{Name: "whole-rows", Usage: "look up the long values that an update leaves out, for a target that cannot keep its own"},
			},
		},
		Run: follow,
	}
}

type tail struct {
	config    adaptors.ReadConfig
	out       *feed.Feed
	server    *session.Config
	source    format.Endpoint
	wholeRows bool

	// control is for everything but the log and the copy.
	control *session.Conn
	// sender is a replication connection that has not begun to stream, and log one that has.
	sender *session.Conn
	log    *logReader
	// snapshot is set during a round of copying.
	snapshot   *snapshot
	snapshotAt pglogrepl.LSN
	// patience is how long the last attempt at a snapshot waited.
	patience  time.Duration
	obstacles obstacles

	// leftover is what the sidecar says that earlier starts may have made.
	holding, leftover holding
	publication       *publication
	followers         map[string]*follower // by name
	byOID             map[uint32]*follower
	types             map[typeID]*valueType
	// digest is the catalog's, as far as the followers reflect it.
	digest  string
	resyncs int
	// fallenBehind says that some table's changes have stopped, and that the writer has yet to hear of it.
	fallenBehind bool

	progress
	reading
}

// progress is how far the stream has come.
type progress struct {
	// Every transaction that committed before token has been taken in. It is 0 until there is a slot.
	token pglogrepl.LSN
	// position is that of the last change taken in.
	position format.Position
	asOf     time.Time

	// tables is the followers' state as last checkpointed.
	tables         map[string]sidecar.Table
	tablesChanged  bool
	checkpointed   time.Time
	checkpointedAt pglogrepl.LSN
	// released is how far a tail without a sidecar has sent, which its slot may forget.
	released atomic.Uint64
}

// reading is the state of the log's decoding.
type reading struct {
	transaction transaction
	// cutShort says that a connection broke within a transaction, whose rest is still to come.
	cutShort, behind bool
	described        map[uint32]*pglogrepl.RelationMessage
	row              rowMessage
	// gathering are the followers that have batches.
	gathering []*follower
	spare     []*format.Batch
	// unflushed is about the size of those batches, and unsent of all changes since the last checkpoint.
	unflushed, unsent int
}

func follow(ctx context.Context, config adaptors.ReadConfig, out *feed.Feed) (err error) {
	t := &tail{config: config, out: out, wholeRows: config.Call.Flags.Bool("whole-rows"), followers: map[string]*follower{}, types: map[typeID]*valueType{}}
	if t.server, err = session.Parse(config.URL, config.Name); err != nil {
		return err
	}
	out.AfterEnd(t.leave)
	s, err := t.start(ctx)
	if err != nil || config.DryRun {
		return err
	}
	backoff := retry.Backoff{Patience: 10 * time.Minute, Warn: config.Warn}
	if config.Once {
		backoff.Patience = 30 * time.Second
	}
	for {
		before := t.checkpointed
		if err = t.run(ctx, s); err == nil || !t.stateful() || ctx.Err() != nil {
			return err
		}
		if t.checkpointed != before {
			backoff.Reset()
		}
		t.disconnect()
		if err := backoff.Wait(ctx, err); err != nil {
			return err
		}
		s = nil
	}
}

func (t *tail) stateful() bool { return t.out.Pipeline() != "" }

// run follows the source until it is done or a connection breaks. s is a survey just made, or nil.
func (t *tail) run(ctx context.Context, s *survey) (err error) {
	if t.control == nil {
		if err := t.reconnect(ctx); err != nil {
			return err
		}
	}
	for ; ; s = nil {
		if s, err = t.prepareRound(ctx, s); err != nil {
			return err
		}
		beginning := t.token == 0
		if beginning {
			err = t.begin(ctx, s)
		} else if err = t.catchUp(ctx, s); err == nil && t.copying() {
			err = t.copyRound(ctx)
		}
		switch {
		case errors.Is(err, errMoved):
		case err != nil:
			return err
		case t.copying():
		case t.config.Once && !beginning:
			return t.finishOnce(ctx)
		case !t.config.Once:
			if err := t.stream(ctx, goal{reached: t.watcher(ctx)}); err != nil {
				return err
			}
		}
	}
}

// prepareRound takes in requests to copy again, and returns a survey.
func (t *tail) prepareRound(ctx context.Context, s *survey) (*survey, error) {
	if t.between() {
		afresh, err := t.takeResyncs(ctx)
		if err != nil {
			return nil, err
		}
		if afresh {
			s = nil
		}
	}
	if s != nil {
		return s, nil
	}
	return t.survey(ctx)
}

func (t *tail) connectControl(ctx context.Context) (err error) {
	t.control, err = t.server.Connect(ctx, map[string]string{"default_transaction_read_only": "off", "synchronous_commit": "local"})
	return err
}

func (t *tail) reconnect(ctx context.Context) error {
	if err := t.connectControl(ctx); err != nil {
		return err
	}
	source, err := t.control.Endpoint(ctx)
	if err != nil {
		return err
	}
	if source.Server != t.source.Server {
		return fmt.Errorf("the address now leads to %s, and no longer to %s", source, t.source)
	}
	return t.checkPlace(ctx)
}

// checkPlace makes sure that the log goes on from where we are.
func (t *tail) checkPlace(ctx context.Context) (err error) {
	if t.sender, err = t.connectForLog(ctx, 0); err != nil {
		return err
	}
	if err := t.checkTimeline(ctx, t.sender); err != nil || t.token == 0 {
		return err
	}
	return t.checkSlot(ctx)
}

// connectForLog opens a replication connection that waits for locks for so long; 0 is for ever.
func (t *tail) connectForLog(ctx context.Context, patience time.Duration) (*session.Conn, error) {
	return t.server.ConnectForReplication(ctx, map[string]string{"lock_timeout": fmt.Sprint(patience.Milliseconds()), "wal_sender_timeout": "60s"})
}

func (t *tail) openLog(ctx context.Context) error {
	if t.log != nil {
		return nil
	}
	t.described = map[uint32]*pglogrepl.RelationMessage{}
	return whileSlotIsBusy(func() (err error) {
		if t.sender == nil {
			if err := t.checkPlace(ctx); err != nil {
				return err
			}
		}
		if t.log, err = startLog(ctx, t.sender, t.holding, t.token, t.durable, t.shuttingDown); err != nil {
			t.sender.Hangup()
		}
		t.sender = nil
		return err
	})
}

// shuttingDown reports whether the server turns connections away for that reason. It is safe beside the reading.
func (t *tail) shuttingDown() bool {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	conn, err := t.server.Connect(ctx, nil)
	conn.Hangup()
	return session.State(err) == "57P03"
}

func (t *tail) closeLog() {
	t.log.close()
	t.log, t.cutShort, t.transaction.open = nil, t.cutShort || t.transaction.open, false
}

func (t *tail) disconnect() {
	t.closeLog()
	t.sender.Hangup()
	t.control.Hangup()
	t.sender, t.control = nil, nil
}

// durable returns the place up to which the source may forget.
func (t *tail) durable() pglogrepl.LSN {
	if !t.stateful() {
		return pglogrepl.LSN(t.released.Load())
	}
	lsn, _ := pglogrepl.ParseLSN(t.out.Durable().Token) // 0 before there is one
	return lsn
}

func (t *tail) point() sidecar.Point {
	if t.tablesChanged {
		t.tables, t.tablesChanged = make(map[string]sidecar.Table, len(t.followers)), false
		for name, f := range t.followers {
			if t.tables[name] = f.state; f.state.Phase == sidecar.Waiting {
				t.tables[name] = sidecar.Table{Phase: sidecar.Waiting}
			}
		}
	}
	p := sidecar.Point{Position: t.position, AsOf: t.asOf.UTC(), Resyncs: t.resyncs, Tables: t.tables}
	if p.Holding, _ = json.Marshal(t.holding); t.token != 0 { // plain data
		p.Token = t.token.String()
	}
	return p
}

func (t *tail) checkpoint(ctx context.Context) error {
	if err := t.flush(ctx); err != nil {
		return err
	}
	if err := t.announceRecopies(); err != nil {
		return err
	}
	t.unsent, t.checkpointed, t.checkpointedAt = 0, time.Now(), t.token
	t.released.Store(uint64(t.token))
	return t.out.Checkpoint(t.point())
}

// finishOnce sends where the sequences stand, so that the target can take over from the source.
func (t *tail) finishOnce(ctx context.Context) error {
	followers := t.where(func(f *follower) bool {
		return f.active() && slices.ContainsFunc(f.stream.Fields, func(field format.Field) bool { return field.Sequence != nil })
	})
	if err := t.announce(followers...); err != nil {
		return err
	}
	return t.checkpoint(ctx)
}
