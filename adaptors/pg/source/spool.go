package source

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/sidecar"
	"github.com/trpipe/trpipe/internal/tempfile"
)

// A table without a key must come from one snapshot, however long that takes. So
// that the other tables need not wait, the log is read on between its parts, and
// its own changes are kept in a spool until its last row has been sent.

// spool is a stream of one table's changes, in a file without a name.
type spool struct {
	file *os.File
	format.Encoder
}

func newSpool(t *format.Table) (*spool, error) {
	file, err := tempfile.New()
	if err != nil {
		return nil, err
	}
	s := &spool{file: file, Encoder: format.NewEncoder(file, false)}
	return s, errors.Join(s.Encode(&format.Header{Version: format.Version}), s.Encode(&format.Schema{Tables: []*format.Table{t}}))
}

func (f *follower) dropSpool() {
	if f.spool != nil {
		_ = f.spool.file.Close() // nothing in it is wanted
		f.spool = nil
	}
}

// letOthersPass reads the log up to now, in the middle of a follower's copy.
func (t *tail) letOthersPass(ctx context.Context, f *follower) (err error) {
	if f.spool == nil {
		if f.spool, err = newSpool(f.announced); err != nil {
			return err
		}
		t.byOID[f.shape.OID] = f
	}
	now := time.Now()
	lsn, err := head(ctx, t.control)
	if err != nil {
		return err
	}
	if err := t.stream(ctx, goal{lsn: lsn}); err != nil {
		return err
	}
	if t.asOf = now; f.spool == nil {
		return fault.TryAgain("table %s %w", f.relation, errMoved)
	}
	return nil
}

// sendSpools sends the changes that were kept for copies that are now whole.
func (t *tail) sendSpools() error {
	for _, f := range t.where(func(f *follower) bool { return f.spool != nil && f.state.Phase == sidecar.Copied }) {
		if err := t.sendSpool(f); err != nil {
			t.copyAgain(f, nil)
			return err
		}
	}
	return nil
}

func (t *tail) sendSpool(f *follower) error {
	if err := errors.Join(f.spool.Encode(&format.End{}), f.spool.Flush()); err != nil {
		return err
	}
	for decoder := format.NewDecoder(io.NewSectionReader(f.spool.file, 0, 1<<62)); f.spool != nil; {
		frame, err := decoder.Decode()
		if err != nil {
			return err
		}
		switch frame := frame.(type) {
		case *format.Batch:
			err = t.out.Batch(frame)
			frame.Release()
		case *format.End:
			f.dropSpool()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
