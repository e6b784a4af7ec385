package writeloop

import (
	"context"
	"slices"

	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/format"
)

// abandon gives up a copy of which the stream says that no more will come.
func (l *loop) abandon(ctx context.Context, source *format.Table) error {
	t := l.tables[source.String()]
	if t == nil {
		return nil
	}
	if t.abandoned = true; !t.Copying {
		return nil
	}
	t.careful, t.grew, t.shrank = nil, false, false
	l.unprepared = slices.DeleteFunc(l.unprepared, func(other *table) bool { return other == t })
	// A replay may speak of an older copy than the target has.
	if t.progress.Copy != source.Copy.ID {
		return nil
	}
	return l.dropCopy(ctx, t.String(), &t.progress)
}

// dropOrphans gives up the pipeline's unfinished copies of the tables that its stream no longer has.
func (l *loop) dropOrphans(ctx context.Context) error {
	for _, name := range l.ledger.ownTables() {
		if _, coming := l.taken[name]; !coming {
			if err := l.dropCopy(ctx, name, new(l.ledger.own(name))); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropCopy removes what an unfinished copy has loaded aside. It forgets the copy's ID, so that a stream which resumes it is refused.
func (l *loop) dropCopy(ctx context.Context, name string, progress *record) error {
	abandoner, loadsAside := l.writer.(adaptors.Abandoner)
	if !loadsAside || l.config.DryRun || progress.Copy == "" || progress.Published {
		return nil
	}
	if err := abandoner.Abandon(ctx, progress.Schema, progress.Name, progress.Copy); err != nil {
		return err
	}
	progress.Copy, progress.Filled = "", false
	l.ledger.putOwn(name, *progress)
	return nil
}
