package file

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/codec"
	"github.com/trpipe/trpipe/internal/fault"
)

// rowWriter writes a file of rows for each table.
type rowWriter struct {
	*target
	spool  spool
	claims *claims
	tables map[string]*tableFile
	// taken has the files' names in lower case, as some file systems see them.
	taken map[string]bool
	// incremental says that the stream never ends or that its reader waits for checkpoints,
	// so a file is published as soon as its copy is whole, and then grows in place.
	incremental bool
}

type tableFile struct {
	*output
	name    string
	table   *adaptors.Table // nil until prepared
	encoder codec.RowEncoder
	// copyID is that of the copy that the file was begun for.
	copyID string
	// history is as in its claim.
	history bool
}

func newRowWriter(t *target) (adaptors.Writer, error) {
	h := t.config.Header
	claims, err := readClaims(t)
	return &rowWriter{target: t, claims: claims, tables: map[string]*tableFile{}, taken: map[string]bool{}, incremental: h.Follows || h.Sidecar != ""}, err
}

func (w *rowWriter) Inspect(_ context.Context, tables []*adaptors.Table) error {
	if err := w.nameFiles(tables); err != nil {
		return err
	}
	for _, t := range tables {
		f := w.tables[t.String()]
		if _, err := w.format.NewRowEncoder(t.Stream, ""); err != nil {
			return err
		}
		if c := t.Stream.Copy; c != nil && c.Resumed && w.config.Header.Sidecar == "" {
			w.config.Warn("this stream has only the rest of a copy of %s that an earlier run began", t.Stream)
		}
		if f.table != nil {
			t.Found.Exists = true
			continue
		}
		old, err := w.existing(f.name)
		if err != nil {
			return err
		}
		if old != nil {
			t.Found = adaptors.Found{Exists: true, HasRows: old.Size() > 0}
			if err := w.mayChange(f, t); err != nil {
				return err
			}
		}
	}
	return nil
}

// nameFiles gives each new table a file of its own.
func (w *rowWriter) nameFiles(tables []*adaptors.Table) error {
	claimed := map[string]string{}
	for name, c := range w.claims.files {
		claimed[c.Table], w.taken[strings.ToLower(name)] = name, true
	}
	// In this order a name in lower case keeps the plain file name.
	for _, t := range slices.SortedFunc(slices.Values(tables), func(a, b *adaptors.Table) int { return strings.Compare(b.String(), a.String()) }) {
		if w.tables[t.String()] != nil {
			continue
		}
		stem, extension := fileStem(t.Schema, t.Name), w.format.Extensions[0]
		name := stem + extension
		switch {
		case w.file != "" && len(w.tables) > 0:
			_, folder := codec.ByExtension(w.path)
			return fault.Usage("%s can hold one table, and the stream has more: write a file for each into a folder, as in tr-write file %s/, or choose one with -t", w.path, folder)
		case w.file != "":
			name = w.file
		case claimed[t.String()] != "":
			name = claimed[t.String()]
		case w.taken[strings.ToLower(name)]:
			name = distinguish(stem, t.String()) + extension
		}
		w.tables[t.String()], w.taken[strings.ToLower(name)] = &tableFile{output: w.newOutput(name), name: name}, true
	}
	return nil
}

// mayChange refuses a file that exists, unless this pipeline made it or the mode says what to do.
func (w *rowWriter) mayChange(f *tableFile, t *adaptors.Table) error {
	switch {
	case w.owns(f, t) || t.Mode == adaptors.Append:
		return nil
	case t.Mode != adaptors.Replace:
		return fault.Usage("%s exists: say --mode replace to overwrite it, or --mode append to add to it", f.shown)
	case !t.Copying:
		return errIncremental(f.shown, t)
	}
	return nil
}

func (w *rowWriter) owns(f *tableFile, t *adaptors.Table) bool {
	return w.claims.files[f.name].Table == t.String()
}

func (w *rowWriter) Prepare(_ context.Context, tables []*adaptors.Table) (err error) {
	for _, t := range tables {
		f := w.tables[t.String()]
		if f.encoder, err = w.format.NewRowEncoder(t.Stream, ""); err != nil {
			return err
		}
		begun := f.table != nil && (!t.Copying || t.Stream.Copy.ID == f.copyID && f.unfinished != "")
		if f.table = t; !begun {
			if err := w.begin(f); err != nil {
				return err
			}
		}
	}
	return w.claims.save()
}

// begin starts a table's file, or a new copy of its table.
func (w *rowWriter) begin(f *tableFile) error {
	t := f.table
	old, err := w.existing(f.name)
	if err == nil && old != nil {
		err = w.mayChange(f, t)
	}
	if err != nil {
		return err
	}
	if t.Copying {
		f.copyID = t.Stream.Copy.ID
	}
	ours := w.owns(f, t)
	f.history = old != nil && (!t.Copying || t.Mode == adaptors.Append || t.Mode == adaptors.Upsert && w.claims.files[f.name].History)
	if f.history && w.incremental && !t.Copying {
		w.claims.put(f.name, claim{Table: t.String(), History: true})
		return f.fault(mendLastLine(f.path, ours))
	}
	return w.beginUnfinished(f, old, ours)
}

func (w *rowWriter) beginUnfinished(f *tableFile, old fs.FileInfo, ours bool) error {
	if err := f.begin(&w.staging, old, f.history); err != nil || !f.history {
		return err
	}
	if err := mendLastLine(f.unfinished, ours); err != nil || f.table.Mode == adaptors.Append || !f.table.Copying {
		return f.fault(err)
	}
	// What the file records has been acknowledged and must stay, so it says that the table starts again.
	truncate := format.NewBatch(f.table.Stream)
	truncate.EndChange(format.Change{Op: format.Truncate})
	return w.write(f, truncate)
}

func (w *rowWriter) write(f *tableFile, batches ...*format.Batch) error {
	return f.add(func(write func([]byte) error) error { return w.spool.encode(f.encoder, batches, write) })
}

func (w *rowWriter) Copy(_ context.Context, t *adaptors.Table, rows *format.Batch) error {
	if !w.config.Careful {
		defer rows.Release()
	}
	return w.write(w.tables[t.String()], rows)
}

func (w *rowWriter) Apply(_ context.Context, changes []adaptors.Changes, _ bool) error {
	for _, c := range changes {
		f := w.tables[c.Table.String()]
		if f.history = true; f.unfinished == "" {
			w.claims.put(f.name, claim{Table: c.Table.String(), History: true})
		}
	}
	if err := w.claims.save(); err != nil {
		return fmt.Errorf("cannot write to %s: %w", w.folder, err)
	}
	for _, c := range changes {
		if err := w.write(w.tables[c.Table.String()], c.Batches...); err != nil {
			return err
		}
	}
	return nil
}

func (w *rowWriter) Commit(_ context.Context, commit adaptors.Commit) error {
	if w.staging.held == nil || !w.incremental && !commit.Last {
		return nil
	}
	var whole []*output
	for name, f := range w.tables {
		if f.unfinished != "" && (!f.table.Copying || slices.Contains(commit.Publish, f.table)) {
			whole = append(whole, f.output)
			w.claims.put(f.name, claim{Table: name, History: f.history})
		}
	}
	if err := w.claims.save(); err != nil {
		return err
	}
	if err := w.publish(whole); err != nil || w.Pending() {
		return err
	}
	return w.staging.close()
}

// Pending holds back acknowledgements while a file is unfinished. A copy cut
// short therefore starts again, and no row of it is written twice.
func (w *rowWriter) Pending() bool {
	for _, f := range w.tables {
		if f.unfinished != "" {
			return true
		}
	}
	return false
}
