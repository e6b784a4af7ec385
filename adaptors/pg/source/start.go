package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/names"
	"github.com/trpipe/trpipe/internal/sidecar"
)

// start checks everything, picks up from the sidecar, and describes the tables. It changes nothing on the source.
func (t *tail) start(ctx context.Context) (s *survey, err error) {
	if err := t.connectControl(ctx); err != nil {
		return nil, err
	}
	if t.source, err = t.control.Endpoint(ctx); err != nil {
		return nil, err
	}
	if err := t.out.Start(t.source, t.server.Address()); err != nil {
		return nil, err
	}
	point := t.out.Durable()
	requests := t.out.Resyncs(point)
	afresh := slices.ContainsFunc(requests, func(r sidecar.Resync) bool { return r.Table == "" })
	if err := t.restore(point, afresh); err != nil {
		return nil, err
	}
	if err := t.checkSource(ctx); err != nil {
		return nil, err
	}
	if s, err = t.survey(ctx); err != nil {
		return nil, err
	}
	if err := t.checkSurvey(s); err != nil {
		return nil, err
	}
	if t.token != 0 {
		if err := t.restoreFollowers(ctx, s, point.Tables); err != nil {
			return nil, err
		}
	}
	if err := t.enrol(ctx, s); err != nil {
		return nil, err
	}
	for _, request := range requests {
		t.takeResync(request)
	}
	for _, f := range t.where(func(f *follower) bool { return f.condition != "" }) {
		if err := t.checkCondition(ctx, f); err != nil {
			return nil, err
		}
	}
	return s, t.announceAll()
}

var slotName = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)

// restore takes the sidecar's place and names, or makes new ones.
func (t *tail) restore(point sidecar.Point, afresh bool) (err error) {
	flags := t.config.Call.Flags
	slot, publication := flags.String("slot"), flags.String("publication")
	switch {
	case flags.IsSet("slot") && !slotName.MatchString(slot):
		return fault.Usage("--slot takes up to 63 lower-case letters, digits and underscores")
	case flags.IsSet("publication") && publication == "":
		return fault.Usage("--publication is empty; is a shell variable unset?")
	case slot != "" && !t.stateful():
		return fault.Usage("--slot needs --state: without it nothing may be consumed from a slot")
	}
	var saved holding
	if point.Holding != nil {
		if err := json.Unmarshal(point.Holding, &saved); err != nil {
			return fmt.Errorf("sidecar %s is damaged: %w", t.out.Sidecar(), err)
		}
	}
	t.position, t.asOf, t.resyncs = point.Position, point.AsOf, point.Resyncs
	if point.Token != "" && !afresh {
		if slot != "" && slot != saved.Slot || publication != "" && publication != saved.Publication {
			return fault.Usage("sidecar %s follows slot %s and publication %s: to change them, first run tr-state resync %[1]s", t.out.Sidecar(), saved.Slot, saved.Publication)
		}
		t.holding = saved
		t.token, err = pglogrepl.ParseLSN(point.Token)
		return err
	}
	usual := "trpipe_" + t.out.Pipeline()
	if !t.stateful() {
		usual = temporaryPrefix + names.NewID()
	}
	t.leftover = saved
	t.holding = holding{Slot: cmp.Or(slot, saved.Slot, usual), Publication: cmp.Or(publication, saved.Publication, usual), Epoch: max(saved.Epoch, 1)}
	t.holding.OwnPublication = t.holding.Publication == usual
	if afresh {
		t.nextEpoch()
	}
	return nil
}

// nextEpoch puts all that comes after all that came before, wherever the new slot begins.
func (t *tail) nextEpoch() {
	t.holding.Epoch++
	t.token, t.position = 0, format.Position{Epoch: t.holding.Epoch}
}

func (t *tail) checkSource(ctx context.Context) error {
	existing, err := loadSlot(ctx, t.control, t.holding.Slot)
	if err != nil {
		return err
	}
	if err := checkServer(ctx, t.control, t.token == 0 && !existing.exists); err != nil {
		return err
	}
	if t.token == 0 && t.keeps(existing) {
		switch {
		case !existing.usable || existing.lost:
			return fmt.Errorf("replication slot %s is not a working pgoutput slot of database %q", t.holding.Slot, t.source.Database)
		case t.skipsCopy() && t.holding.OwnPublication:
			return fault.Usage("the changes waiting in slot %s can be read only through a publication as old as they are: name it with --publication", t.holding.Slot)
		}
	}
	return t.checkPlace(ctx)
}

// keeps reports whether a first start goes on from a slot that is there, which is so of one that the user made.
func (t *tail) keeps(existing slot) bool {
	ours := t.leftover.OwnSlot && t.leftover.Slot == t.holding.Slot || t.holding.Slot == "trpipe_"+t.out.Pipeline()
	return existing.exists && !ours && (!existing.lost || t.holding.Epoch == 1)
}

// skipsCopy reports whether this is a first start with --no-snapshot. A resync always copies.
func (t *tail) skipsCopy() bool { return t.config.NoSnapshot && t.token == 0 && t.holding.Epoch == 1 }

func (t *tail) checkSurvey(s *survey) error {
	if err := t.config.Selection.Check(headings(s.all), headings(s.chosen)); err != nil {
		return err
	}
	if err := t.checkPublication(s); err != nil {
		return err
	}
	if !s.publication.truncates {
		t.config.Warn("publication %q leaves out truncates, so the target keeps the rows of a truncated table", s.publication.name)
	}
	if t.token != 0 || t.holding.Epoch > 1 {
		return nil
	}
	// At the first start someone is watching, so every table that cannot be followed is named before anything is done.
	var faults []error
	for _, r := range s.chosen {
		faults = append(faults, s.unfit[r])
	}
	if err := errors.Join(faults...); err != nil {
		return fmt.Errorf("%w\nNothing was changed. --exclude leaves a table out", err)
	}
	if len(s.chosen) == 0 {
		return fault.Usage("there is no table to follow in database %q", t.source.Database)
	}
	return nil
}

// restoreFollowers picks up the tables as they were at our place in the log.
func (t *tail) restoreFollowers(ctx context.Context, s *survey, states map[string]sidecar.Table) error {
	shapes := map[string]shape{}
	var ids []typeID
	for name, state := range states {
		f := &follower{state: state}
		if t.followers[name] = f; state.Phase == sidecar.Skipped {
			f.state.Reason = "" // so that it is named again
		}
		if f.active() {
			var saved shape
			if err := json.Unmarshal(state.Shape, &saved); err != nil {
				return fmt.Errorf("sidecar %s is damaged: table %s: %w", t.out.Sidecar(), name, err)
			}
			shapes[name] = saved
			for _, c := range saved.Columns {
				ids = append(ids, c.typeID)
			}
		}
	}
	err := inCatalog(ctx, t.control, func() error {
		types, err := loadTypes(ctx, t.control, ids)
		maps.Copy(t.types, types)
		return err
	})
	if err != nil {
		return err
	}
	for _, r := range s.fit() {
		saved, active := shapes[r.String()]
		if !active {
			continue
		}
		f := t.followers[r.String()]
		switch f.relation = r; {
		case saved.OID != r.oid:
			t.copyAgain(f, errors.New("another table took its name"))
		case saved.Selection != t.presentShape(r, s.publication).Selection:
			t.copyAgain(f, errors.New("--where or --columns has changed"))
		default:
			if err := t.adopt(f, r, saved); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkCondition has the server parse a table's --where as the copy and as the changes will use it.
func (t *tail) checkCondition(ctx context.Context, f *follower) error {
	if f.condition == "" {
		return nil
	}
	s := scan{stream: f.stream, from: f.relation.from(), condition: f.condition}
	if err := s.checkCondition(ctx, t.control); err != nil {
		return err
	}
	_, err := newEvaluation(f).ask(ctx, t.control, format.NewBatch(f.wide))
	return err
}

func (t *tail) announceAll() error {
	for _, f := range t.where(inPhase(sidecar.Waiting)) {
		if t.skipsCopy() {
			f.state.Phase = sidecar.Following
		} else {
			f.state.Copy = names.NewID()
		}
	}
	if t.config.DryRun && t.token == 0 {
		t.config.Note("would use replication slot %s and publication %s, making each that is missing", t.holding.Slot, t.holding.Publication)
	}
	var err error
	if t.token == 0 {
		// The old place must be gone from the sidecar before the writer hears of new copies.
		err = t.out.Amend(func(p sidecar.Point) sidecar.Point { p.Token, p.Tables = "", nil; return p })
	} else if len(t.where(inPhase(sidecar.Waiting))) > 0 {
		err = t.saveWaiting()
	}
	if err != nil {
		return err
	}
	if err := t.announce(t.where(func(f *follower) bool { return f.state.Phase != sidecar.Skipped })...); err != nil {
		return err
	}
	for _, f := range t.where(inPhase(sidecar.Copied)) {
		if err := t.out.TableDone(f.announced); err != nil {
			return err
		}
	}
	return nil
}

// begin makes the publication and the slot, and starts the copy from the slot's own snapshot.
func (t *tail) begin(ctx context.Context, s *survey) (err error) {
	// A later stage that refuses the tables must do so before there is a slot to hold the source's log.
	if err := t.out.AwaitWriters(ctx); err != nil {
		return err
	}
	existing, err := loadSlot(ctx, t.control, t.holding.Slot)
	if err != nil {
		return err
	}
	kept := t.keeps(existing)
	if err := t.clearLeftover(ctx, existing.exists && !kept); err != nil {
		return err
	}
	t.holding.OwnSlot = !kept
	t.leftover = t.holding
	if err := t.save(); err != nil {
		return err
	}
	if err := t.enrol(ctx, s); err != nil {
		return err
	}
	if err := t.publish(ctx, s); err != nil {
		return err
	}
	from := exported{lsn: existing.confirmed}
	if !kept {
		if t.sender == nil {
			if err := t.checkPlace(ctx); err != nil {
				return err
			}
		}
		if from, err = t.createSlot(ctx, t.sender, t.holding.Slot, !t.stateful()); err != nil {
			return err
		}
	} else if !t.skipsCopy() {
		// The copy will cover what the slot holds, which may be older than the publication.
		if from.lsn, err = head(ctx, t.control); err != nil {
			return err
		}
	}
	for _, f := range t.where((*follower).active) {
		f.shape.Membership = t.publication.members[f.shape.OID].membership
		if err := t.adopt(f, f.relation, f.shape); err != nil {
			return err
		}
	}
	t.index()
	if t.token = from.lsn; !t.copying() {
		return t.save()
	}
	if err := t.save(); err != nil || kept {
		return err
	}
	return t.copyFrom(ctx, from, func() {})
}

// clearLeftover drops what an earlier start made and this one will not use. anew says that the slot is to be made again.
func (t *tail) clearLeftover(ctx context.Context, anew bool) error {
	if !t.stateful() && t.holding.OwnPublication {
		return holdTemporaryPublication(ctx, t.control, t.holding.Publication)
	}
	if anew {
		if err := dropSlot(ctx, t.control, t.holding.Slot); err != nil {
			return err
		}
	}
	old := t.leftover
	old.OwnSlot = old.OwnSlot && old.Slot != t.holding.Slot
	old.OwnPublication = old.OwnPublication && old.Publication != t.holding.Publication
	return release(ctx, t.control, old)
}

// save records our place at once. It is for the start, when no writer needs to have anything.
func (t *tail) save() error {
	t.tablesChanged = true
	p := t.point()
	p.AsOf = time.Time{}
	return t.out.Save(p)
}

func (t *tail) takeResync(request sidecar.Resync) {
	t.resyncs = request.Number
	for name, f := range t.followers {
		if f.active() && t.token != 0 && (request.Table == "" || request.Table == name) {
			t.copyAgain(f, nil)
		}
	}
}

// takeResyncs acts on the requests that came during the run, and reports whether everything starts afresh.
func (t *tail) takeResyncs(ctx context.Context) (afresh bool, err error) {
	for _, request := range t.out.Resyncs(sidecar.Point{Resyncs: t.resyncs}) {
		if err := t.flush(ctx); err != nil {
			return false, err
		}
		t.takeResync(request)
		afresh = afresh || request.Table == ""
	}
	if afresh {
		t.closeLog()
		t.leftover = t.holding
		t.nextEpoch()
	}
	return afresh, nil
}
