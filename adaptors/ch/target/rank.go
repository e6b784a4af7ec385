package target

import (
	"context"
	"fmt"
	"slices"

	"github.com/ClickHouse/ch-go"

	"github.com/trpipe/trpipe/adaptors/ch/chtype"
	"github.com/trpipe/trpipe/adaptors/ch/session"
	"github.com/trpipe/trpipe/internal/names"
)

// A user's ReplacingMergeTree shows the row with the highest version. Where that is
// not ours to fill, a later row can have a lower one, and the old row must be deleted.

// rankColumn returns the version column of a table, if its values are written and may fall.
func (t *table) rankColumn(s *stored) *column {
	version, _ := s.engineColumns()
	if own, _ := t.ownColumns(s); own != nil || version == nil || version.computed() || slices.Contains(t.Key, version.name) {
		return nil
	}
	return new(*version)
}

// derivesVersion reports whether the server works a row's version out from its other columns, so that it may fall unseen.
func (s *stored) derivesVersion() bool {
	version, _ := s.engineColumns()
	return version != nil && version.computed() && slices.ContainsFunc(word.FindAllString(version.defaultValue, -1), func(spelt string) bool {
		return s.column(chtype.Unquote(spelt)) != nil
	})
}

// mustOverwrite reports whether the rows of a query would not take the place of the old ones unless those are deleted first.
func (w *writer) mustOverwrite(ctx context.Context, t *table, rows string, tables ...ch.ExternalTable) (bool, error) {
	if t.matching == byDeleting || t.writes.rank == nil {
		return t.matching == byDeleting, nil
	}
	key, rank := session.List(t.Key, session.Name), t.writes.rank.name
	outranked, err := w.rows(ctx, fmt.Sprintf(`SELECT '' FROM (SELECT %s, %s AS %s FROM %s WHERE (%[1]s) IN (SELECT %[1]s FROM (%[5]s))) AS %[6]s_stored
		ALL INNER JOIN (SELECT %[1]s, %[2]s AS %[6]s_rank FROM (%[5]s)) AS %[6]s_coming USING (%[1]s) WHERE %[3]s > %[6]s_rank LIMIT 1`,
		key, session.Name(rank), oldColumn(rank), w.pool.Table(t.dest.name), rows, names.OwnPrefix), tables...)
	return len(outranked) > 0, err
}
