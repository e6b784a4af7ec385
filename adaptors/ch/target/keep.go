package target

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/adaptors/ch/session"
	"github.com/trpipe/trpipe/internal/names"
)

// ClickHouse replaces whole rows. So where a table has columns that the stream
// lacks, an upsert has the server read them from the old row and write them again.

const (
	// matchedColumn marks the rows that found an old one.
	matchedColumn = names.OwnPrefix + "_matched"
	// layerColumn is highest for the table whose rows are the latest.
	layerColumn = names.OwnPrefix + "_layer"
)

// keptColumns lists those of a table that store a value, which neither the stream nor we give them.
func (t *table) keptColumns(s *stored) []column {
	version, deleted := t.ownColumns(s)
	return slices.DeleteFunc(slices.Clone(s.columns), func(c column) bool {
		own := version != nil && c.name == version.name || deleted != nil && c.name == deleted.name
		return own || !c.holdsValue() || t.Stream.Index(c.name) >= 0
	})
}

func (c *column) holdsValue() bool { return !c.computed() && c.defaultKind != "EPHEMERAL" }

func (c *column) blank() string {
	return "defaultValueOfTypeName(" + session.Text(c.typ.String()) + ")"
}

func (c *column) cast(value string) string {
	return "CAST(" + value + ", " + session.Text(c.typ.String()) + ")"
}

// fallback spells what a new row gets in a column that the stream lacks. A Backfill is only for the rows that were there.
func (c *column) fallback() string {
	if c.defaultValue == "" || c.origin != nil && c.origin.Dropped {
		return c.blank()
	}
	return c.cast(c.defaultValue)
}

// keepsFromLive reports whether a copy that is loaded aside takes kept values from the rows that it is to replace.
func (t *table) keepsFromLive() bool {
	if len(t.writes.kept) == 0 || !t.aside() || !t.Found.HasRows || t.Mode == adaptors.Replace {
		return false
	}
	return !slices.ContainsFunc(t.Key, func(name string) bool {
		was, is := t.inLive(name), t.dest.column(name)
		return was == nil || !holds(is.typ, was.typ) && !is.typ.Equal(was.typ)
	})
}

// inLive finds a column of dest in the live table, which may have it under the name that it had before.
func (t *table) inLive(name string) *column {
	if c := t.live.column(name); c != nil {
		return c
	}
	for before, after := range t.renames() {
		if after == name {
			return t.live.column(before)
		}
	}
	return nil
}

// oldRowSearch says how new rows find their old ones.
type oldRowSearch struct {
	// keys are the columns that hold the old key, in the new rows and in the table from.
	keys []string
	from string
	// unless, if given, is true of the rows that have no old one.
	unless string
}

// withKept turns a query for writes.columns into one for writes.whole.
func (w *writer) withKept(t *table, rows string, search oldRowSearch) string {
	values := []string{columnNames(t.writes.given())}
	matched := matchedColumn + " = 1"
	if search.unless != "" {
		matched += " AND NOT " + search.unless
	}
	for _, c := range t.writes.kept {
		values = append(values, fmt.Sprintf("if(%s, %s, %s) AS %s", matched, oldColumn(c.name), c.fallback(), session.Name(c.name)))
	}
	// A default may read the columns that are never inserted.
	var derived []string
	for _, c := range t.dest.columns {
		if !c.holdsValue() {
			derived = append(derived, c.fallback()+" AS "+session.Name(c.name))
		}
	}
	with := ""
	if len(derived) > 0 {
		with = "WITH " + list(derived) + " "
	}
	equal := make([]string, len(t.Key))
	for i, name := range t.Key {
		equal[i] = search.keys[i] + " = " + oldColumn(name)
	}
	return fmt.Sprintf("SELECT %s FROM (%sSELECT %s FROM (%s) AS %s_new LEFT ANY JOIN (%s) AS %[5]s_kept ON %[7]s)",
		columnNames(t.writes.whole()), with, list(values), rows, names.OwnPrefix, w.keptValues(t, search), strings.Join(equal, " AND "))
}

// keptValues returns the query for the kept values of the latest row of each key that is searched for.
func (w *writer) keptValues(t *table, search oldRowSearch) string {
	var wanted []column
	for _, name := range t.Key {
		wanted = append(wanted, *t.dest.column(name))
	}
	wanted = append(wanted, t.writes.kept...)
	oldKey := session.List(t.Key, oldColumn)
	layer := func(s *stored, height int, find func(string) *column) string {
		values := session.List(wanted, func(c column) string {
			value := c.fallback()
			if was := find(c.name); was != nil && was.typ.Equal(c.typ) {
				value = session.Name(was.name)
			} else if was != nil {
				value = c.cast(session.Name(was.name))
			}
			return value + " AS " + oldColumn(c.name)
		})
		version := "toUInt128(0)"
		if s.isVersioned() {
			version = versionColumn
		}
		return fmt.Sprintf("SELECT %s, 1 AS %s, (%d, %s) AS %s FROM %s WHERE (%s) IN (SELECT %s FROM %s)",
			values, matchedColumn, height, version, layerColumn, w.current(s), oldKey, list(search.keys), search.from)
	}
	query := layer(t.dest, 1, t.dest.column)
	if t.keepsFromLive() {
		query += " UNION ALL " + layer(t.live, 0, t.inLive)
	} else if t.matching != byTombstone {
		return query
	}
	return fmt.Sprintf("SELECT * FROM (%s) ORDER BY %s DESC LIMIT 1 BY %s", query, layerColumn, oldKey)
}
