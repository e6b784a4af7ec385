package target

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trpipe/trpipe/adaptors/pg/session"
)

// A foreign key cannot hold while a table at either end is being copied again. Both tables get
// a note of it, whose key is one of these and its name, so that it holds again when the copy shows.
const (
	noteUnchecked = "unchecked:" // it is NOT VALID meanwhile
	noteParked    = "parked:"    // it is gone meanwhile, and the note is a parkedKey
)

type parkedKey struct {
	Child, Parent                    string // as in writer.tables
	Table, Name, Definition, Comment string
}

func (k *foreignKey) note(kind string) string { return kind + k.table + "." + k.name }

func (k *foreignKey) setNote(kind, value string) {
	k.child.Notes[k.note(kind)], k.parent.Notes[k.note(kind)] = value, value
}

func (k *foreignKey) dropNote(kind string) {
	if k.linked() {
		delete(k.child.Notes, k.note(kind))
		delete(k.parent.Notes, k.note(kind))
	}
}

func (k *foreignKey) awaitsCopy() bool {
	return k.linked() && (k.child.loadName != "" || k.parent.loadName != "")
}

// awaitsCheck reports whether it is NOT VALID by our doing.
func (k *foreignKey) awaitsCheck() bool {
	return k.linked() && k.child.Notes[k.note(noteUnchecked)]+k.parent.Notes[k.note(noteUnchecked)] != ""
}

// noteWait takes the note for a key that has been dropped, if it cannot be put back as it was.
func (k *foreignKey) noteWait() {
	switch {
	case !k.awaitsCopy():
	case k.strict:
		parked, _ := json.Marshal(parkedKey{k.child.String(), k.parent.String(), k.table, k.name, k.definition, k.comment}) // it has only strings
		k.setNote(noteParked, string(parked))
	case k.validated:
		k.setNote(noteUnchecked, "true")
	}
}

// noteWaits must come before Commit, whose records are made before it is called.
func (g *guards) noteWaits() {
	for _, k := range slices.Concat(g.dropped, g.unchecked) {
		k.noteWait()
	}
}

func (w *writer) addForeignKey(k *foreignKey, validate bool) {
	sql := "ALTER TABLE " + k.table + " ADD CONSTRAINT " + k.name + " " + strings.TrimSuffix(k.definition, " NOT VALID")
	if !validate {
		sql += " NOT VALID"
	}
	if w.main.queue(k.label, sql); k.comment != "" {
		w.main.queue(k.label, "COMMENT ON CONSTRAINT "+k.name+" ON "+k.table+" IS "+session.Literal(k.comment))
	}
}

// restoreForeignKey puts back a key that was dropped, as far as the copies in progress allow.
func (w *writer) restoreForeignKey(k *foreignKey) {
	switch {
	case !k.awaitsCopy():
		w.addForeignKey(k, k.validated || k.awaitsCheck())
	case k.strict:
		k.noteWait()
	default:
		w.addForeignKey(k, false)
		w.validateOrNote(k)
	}
}

// validateOrNote checks a key that we have made NOT VALID, now or when the copy shows.
func (w *writer) validateOrNote(k *foreignKey) {
	switch {
	case !k.validated && !k.awaitsCheck():
	case k.awaitsCopy():
		k.noteWait()
	default:
		w.main.queue(k.label, "ALTER TABLE "+k.table+" VALIDATE CONSTRAINT "+k.name)
		k.dropNote(noteUnchecked)
	}
}

// restoreNoted makes the foreign keys that were waiting for copies hold again.
func (w *writer) restoreNoted(ctx context.Context) error {
	// A replica's guards have no keys, and an earlier run may not have been one.
	keys, err := w.readForeignKeys(ctx)
	if err != nil {
		return err
	}
	present := map[string]bool{}
	for _, k := range slices.Concat(keys, w.guards.dropped) {
		present[k.note(noteParked)] = true
	}
	for _, k := range keys {
		if k.awaitsCheck() {
			w.main.queue("", checkNow)
			w.validateOrNote(k)
		}
	}
	for _, t := range w.tables {
		for _, note := range slices.Sorted(maps.Keys(t.Notes)) {
			if !strings.HasPrefix(note, noteParked) {
				continue
			}
			var p parkedKey
			if err := json.Unmarshal([]byte(t.Notes[note]), &p); err != nil {
				return fmt.Errorf("table %s: its record in %s is damaged: %w", t, stateName, err)
			}
			k := &foreignKey{child: w.tables[p.Child], parent: w.tables[p.Parent], table: p.Table, name: p.Name, label: p.Child, definition: p.Definition, comment: p.Comment}
			if k.awaitsCopy() {
				continue
			}
			if delete(t.Notes, note); !present[note] {
				present[note] = true
				w.main.queue("", checkNow)
				w.addForeignKey(k, true)
			}
		}
	}
	w.guards.expire()
	return nil
}
