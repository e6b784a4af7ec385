package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/trpipe/trpipe/adaptors/pg/session"
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/copier"
	"github.com/trpipe/trpipe/internal/names"
	"github.com/trpipe/trpipe/internal/sidecar"
)

// A copy within a tail goes in rounds. Each takes a snapshot at a known place
// in the log, sends the changes up to that place, and then sends rows from the
// snapshot. So the stream is in one order, and rows copied in earlier rounds,
// or earlier runs, are kept up to date like any others.

// roundTime is how long a round may keep the tables that are being followed waiting.
const roundTime = 3 * time.Second

// where returns the followers that pass a test, by name.
func (t *tail) where(test func(*follower) bool) []*follower {
	var found []*follower
	for _, name := range slices.Sorted(maps.Keys(t.followers)) {
		if test(t.followers[name]) {
			found = append(found, t.followers[name])
		}
	}
	return found
}

func inPhase(phases ...sidecar.Phase) func(*follower) bool {
	return func(f *follower) bool { return slices.Contains(phases, f.state.Phase) }
}

var inCopy = inPhase(sidecar.Waiting, sidecar.Copying, sidecar.Copied)

func (t *tail) copying() bool {
	for _, f := range t.followers {
		if inCopy(f) {
			return true
		}
	}
	return false
}

// othersWait reports whether a round holds up changes that someone expects promptly.
func (t *tail) othersWait() bool {
	return !t.config.Once && len(t.where(inPhase(sidecar.Following))) > 0
}

// copyRound takes a snapshot through a temporary slot, and copies from it.
func (t *tail) copyRound(ctx context.Context) error {
	if !slices.ContainsFunc(t.where(inCopy), (*follower).needsRows) {
		return t.finishCopies(ctx)
	}
	if obstructed, err := t.obstructed(ctx); err != nil {
		return err
	} else if obstructed {
		return t.stream(ctx, goal{reached: t.watcher(ctx)})
	}
	patience := time.Duration(0)
	if t.othersWait() {
		// Changes wait while the slot does. It gets longer each time, so that busy sources are copied too.
		t.patience = min(max(2*t.patience, time.Second), time.Hour)
		patience = t.patience
	}
	conn, err := t.connectForLog(ctx, patience)
	if err != nil {
		return err
	}
	defer conn.Hangup()
	from, err := t.createSlot(ctx, conn, temporaryPrefix+names.NewID(), true)
	if session.State(err) == "55P03" {
		return t.noteObstacles(ctx)
	}
	if err != nil {
		return err
	}
	t.patience = 0
	return t.copyFrom(ctx, from, conn.Hangup)
}

// copyFrom does one round. imported is called once the snapshot's exporter may go.
func (t *tail) copyFrom(ctx context.Context, from exported, imported func()) (err error) {
	asOf := time.Now()
	if t.snapshot, err = openSnapshot(ctx, t.server, from.name, t.config.Jobs); err != nil {
		return err
	}
	defer t.endRound()
	t.snapshotAt = from.lsn
	imported()
	followers := t.where((*follower).needsRows)
	relations, err := t.describeInSnapshot(ctx, followers)
	if errors.Is(err, errMoved) {
		return nil // the next survey shows what happened
	}
	if err != nil {
		return err
	}
	if t.log == nil && len(t.where((*follower).active)) == 0 {
		t.token = from.lsn
	} else if err := t.stream(ctx, goal{lsn: from.lsn, exact: true}); err != nil {
		return err
	}
	if asOf.After(t.asOf) {
		t.asOf = asOf
	}
	t.position = format.Position{Epoch: t.holding.Epoch, Commit: uint64(from.lsn)}
	if err := t.beginCopies(ctx, followers, relations); err != nil {
		return err
	}
	job := copier.Copy{Out: t.out, Jobs: t.config.Jobs, Snapshot: t.position, Checkpoint: func() error {
		if err := t.sendSpools(); err != nil {
			return err
		}
		return t.checkpoint(ctx)
	}}
	if t.othersWait() {
		job.Budget = roundTime
	}
	tables := make([]copier.Table, len(followers))
	for i, f := range followers {
		tables[i] = t.copierTable(f, job.Budget > 0)
	}
	if err := job.Run(ctx, tables); err != nil {
		return err
	}
	return t.finishCopies(ctx)
}

func (t *tail) endRound() {
	t.snapshot.close()
	t.snapshot = nil
	for _, f := range t.where(func(f *follower) bool { return f.spool != nil }) {
		t.copyAgain(f, nil)
	}
}

// describeInSnapshot returns the followers' tables as the snapshot has them, locked.
func (t *tail) describeInSnapshot(ctx context.Context, followers []*follower) ([]*relation, error) {
	relations := make([]*relation, len(followers))
	for i, f := range followers {
		relations[i] = f.relation.undescribed()
	}
	found, err := describe(ctx, t.snapshot.leader, relations)
	if err != nil {
		return nil, err
	}
	if len(found) < len(relations) || slices.ContainsFunc(found, func(r *relation) bool { return t.checkFit(r, t.publication) != nil }) {
		return nil, errMoved
	}
	if err := t.snapshot.lock(ctx, relations); err != nil {
		return nil, err
	}
	return relations, t.snapshot.measure(ctx, relations)
}

// beginCopies gives the followers their shapes in the snapshot, and tells the writer of what is news to it.
func (t *tail) beginCopies(ctx context.Context, followers []*follower, relations []*relation) error {
	var news []*follower
	for i, f := range followers {
		r, present := relations[i], t.presentShape(relations[i], t.publication)
		if f.active() {
			if err := t.reconcile(ctx, t.snapshot.leader, f, r, present); err != nil {
				return err
			}
		}
		if !f.active() {
			if err := t.adopt(f, r, present); err != nil {
				return err
			}
			// A copy announced at the start stands if none of it has been sent.
			if f.state.Copy == "" || f.interrupted || !sameRows(f.announced, f.stream) {
				f.state.Copy, f.interrupted = names.NewID(), true
			}
		}
		if f.interrupted {
			news = append(news, f)
		}
	}
	t.index()
	if slices.ContainsFunc(news, inPhase(sidecar.Waiting)) {
		if err := t.saveWaiting(); err != nil {
			return err
		}
	}
	if err := t.announce(news...); err != nil {
		return err
	}
	return t.checkpoint(ctx)
}

// saveWaiting records at once which tables need a new copy. Were the writer to
// begin one that the sidecar knew nothing of, a restart would follow a table that is not there.
func (t *tail) saveWaiting() error {
	return t.out.Amend(func(p sidecar.Point) sidecar.Point {
		p.Tables = maps.Clone(p.Tables)
		for name := range p.Tables {
			if f := t.followers[name]; f != nil && f.state.Phase == sidecar.Waiting {
				p.Tables[name] = sidecar.Table{Phase: sidecar.Waiting}
			}
		}
		return p
	})
}

func (t *tail) copierTable(f *follower, inRounds bool) copier.Table {
	s := newScan(f.relation, f.announced, f.condition)
	return copier.Table{
		Stream: f.announced,
		Split: func(ctx context.Context) (_ []copier.Part, err error) {
			// From here until a cut, the writer may have rows that we have no record of.
			f.interrupted = true
			if len(s.stream.Key) == 0 || !t.stateful() && !inRounds && f.state.After == nil {
				return s.splitByPage(t.snapshot, inRounds), nil
			}
			if f.bounds == nil {
				if f.bounds, err = s.sampleBounds(ctx, t.snapshot, f.state.After); err != nil {
					return nil, fmt.Errorf("splitting %s: %w", f.relation, err)
				}
			}
			return s.splitByKey(t.snapshot, f.state.After, f.bounds), nil
		},
		Yield: func(ctx context.Context) error { return t.letOthersPass(ctx, f) },
		Reached: func(key []string, done bool) {
			if f.state.Phase, f.state.After = sidecar.Copying, key; done {
				f.state.Phase, f.bounds = sidecar.Copied, nil
			} else {
				f.bounds = f.bounds[1:]
			}
			t.byOID[f.shape.OID], t.tablesChanged = f, true
		},
	}
}

// finishCopies has the writer show the copies, if all are whole.
func (t *tail) finishCopies(ctx context.Context) error {
	followers := t.where(inCopy)
	if slices.ContainsFunc(followers, (*follower).needsRows) {
		for _, f := range followers {
			f.interrupted = false // the round ended at a cut
		}
		return nil
	}
	for _, f := range followers {
		f.state.Phase, f.state.Copy, f.announced, f.interrupted = sidecar.Following, "", f.stream, false
	}
	t.tablesChanged = true
	if err := t.out.Consistent(); err != nil {
		return err
	}
	return t.checkpoint(ctx)
}
