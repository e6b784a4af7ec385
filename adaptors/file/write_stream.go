package file

import (
	"context"
	"io/fs"
	"os"
	"slices"

	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/codec"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/names"
	"github.com/trpipe/trpipe/internal/stage"
)

// streamWriter saves the stream itself, in one file that gets its name with the end frame.
type streamWriter struct {
	*target
	encoder format.Encoder
	// saved is nil for a device, and old where there is no file to replace.
	saved            *output
	old              fs.FileInfo
	begun, published bool
}

func newStreamWriter(t *target) (_ adaptors.Writer, err error) {
	w, call := &streamWriter{target: t}, t.config.Call
	hasMode := func(mode adaptors.Mode) bool {
		return slices.ContainsFunc(call.Option("mode").Settings, func(s names.Setting) bool { return s.Value == string(mode) })
	}
	switch {
	case call.Flags.Bool("soft-delete"):
		return nil, fault.Usage("a stream is saved as it is: give --soft-delete to the writer that it is replayed into")
	case t.device:
	case t.file == "":
		return nil, fault.Usage("a saved stream has all its tables in one file: name that file, or use --format jsonl for a folder")
	case hasMode(adaptors.Append):
		return nil, fault.Usage("--mode append is for JSONL rows: a saved stream needs a file of its own")
	default:
		if w.old, err = t.existing(t.file); err != nil {
			return nil, err
		}
		if w.saved = t.newOutput(t.file); w.old != nil && !hasMode(adaptors.Replace) {
			return nil, fault.Usage("%s exists: say --mode replace to overwrite it", t.path)
		}
	}
	form := t.format
	if t.path == stdio && stage.IsTerminal(os.Stdout) {
		form = codec.Text
	}
	w.encoder = form.NewStreamEncoder(w, call.Flags.IsSet("compress"))
	return w, nil
}

// Write takes the encoder's bytes.
func (w *streamWriter) Write(data []byte) (int, error) {
	if w.device {
		return len(data), w.print(data)
	}
	return len(data), w.saved.add(func(write func([]byte) error) error { return write(data) })
}

func (w *streamWriter) begin() error {
	w.begun = true
	header := *w.config.Header
	if !w.device {
		if err := w.saved.begin(&w.staging, w.old, false); err != nil {
			return err
		}
		if header.Follows && header.Sidecar != "" {
			w.config.Warn("%s is acknowledged only when the stream ends, and the source keeps its log until then; JSONL is acknowledged as it grows", w.path)
		}
	}
	// Whoever reads this must find no run to acknowledge to.
	header.Sidecar, header.Writers, header.Files = "", nil, nil
	return w.encoder.Encode(&header)
}

func (w *streamWriter) Frame(frame format.Frame) error {
	if !w.begun {
		if err := w.begin(); err != nil {
			return err
		}
	}
	if _, isHeartbeat := frame.(*format.Heartbeat); isHeartbeat && !w.device {
		return nil
	}
	if err := w.encoder.Encode(frame); err != nil {
		return err
	}
	// A tail that is stopped has ended properly; a copy has not.
	if end, isEnd := frame.(*format.End); isEnd && !w.device && (end.Complete || w.config.Header.Follows) {
		return w.finish()
	}
	if _, isBatch := frame.(*format.Batch); w.device && !isBatch {
		return w.encoder.Flush()
	}
	return nil
}

func (w *streamWriter) finish() error {
	if err := w.encoder.Flush(); err != nil {
		return err
	}
	err := w.publish([]*output{w.saved})
	w.published = err == nil
	return err
}

func (w *streamWriter) Pending() bool { return !w.published }

func (w *streamWriter) Inspect(_ context.Context, tables []*adaptors.Table) error {
	for _, t := range tables {
		// The old file may hold changes that were acknowledged, and that the source no longer has.
		if t.Found.Exists = w.old != nil; t.Found.Exists && w.config.Header.Sidecar != "" && (t.Stream.Copy == nil || t.Stream.Copy.Resumed) {
			return errIncremental(w.path, t)
		}
	}
	return nil
}

func (w *streamWriter) Copy(_ context.Context, _ *adaptors.Table, rows *format.Batch) error {
	if !w.config.Careful {
		rows.Release()
	}
	return nil
}

func (*streamWriter) Prepare(context.Context, []*adaptors.Table) error      { return nil }
func (*streamWriter) Apply(context.Context, []adaptors.Changes, bool) error { return nil }
func (*streamWriter) Commit(context.Context, adaptors.Commit) error         { return nil }
