package file

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/trpipe/trpipe/internal/durable"
	"github.com/trpipe/trpipe/internal/fault"
)

// writeBackSize is how much a file grows before the disk is set to work on it, so that the last fsync is short.
const writeBackSize = 8 << 20

// output is one file: first unfinished under another name, then published.
// It is open only while it is written to, so any number of them can be in progress.
type output struct {
	path, shown string
	// unfinished is where its bytes go until it is published.
	unfinished string
	// old is the file whose place it takes, if any, and extends says that it starts with that one's content.
	old     fs.FileInfo
	extends bool
	// unwritten is the bytes since write-back was last started.
	unwritten int
}

func (t *target) newOutput(name string) *output {
	return &output{path: filepath.Join(t.folder, name), shown: t.shown(name)}
}

// begin makes the unfinished file.
func (o *output) begin(s *staging, old fs.FileInfo, extends bool) (err error) {
	if o.unfinished != "" {
		if err := os.Remove(o.unfinished); err != nil {
			return err
		}
	}
	if o.unfinished, err = s.newPath(); err != nil {
		return o.fault(err)
	}
	o.old, o.extends = old, extends
	file, err := os.OpenFile(o.unfinished, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return o.fault(err)
	}
	if extends {
		err = copyContent(file, o.path)
	}
	return o.fault(errors.Join(err, file.Close()))
}

func copyContent(to *os.File, path string) error {
	from, err := os.Open(path)
	if err != nil {
		return err
	}
	defer from.Close()
	_, err = io.Copy(to, from)
	return err
}

// fault names the file that the user asked for, rather than the unfinished one.
func (o *output) fault(err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return fmt.Errorf("cannot write %s: %w", o.shown, err)
}

// add appends whatever fill writes. In a published file, that is durable when it returns.
func (o *output) add(fill func(write func([]byte) error) error) error {
	published := o.unfinished == ""
	file, err := o.open()
	if err != nil {
		return o.fault(err)
	}
	err = fill(func(data []byte) error {
		n, err := file.Write(data)
		if err != nil && n > 0 {
			// A full disk must not leave half a line. If this fails too, the next run mends it.
			if end, seeking := file.Seek(0, io.SeekCurrent); seeking == nil {
				_ = file.Truncate(end - int64(n))
			}
		}
		if o.unwritten += n; o.unwritten >= writeBackSize {
			o.unwritten = 0
			startWriteBack(file)
		}
		return o.fault(err)
	})
	if err == nil && published {
		err = o.fault(file.Sync())
	}
	return errors.Join(err, o.fault(file.Close()))
}

func (o *output) open() (*os.File, error) {
	if o.unfinished != "" {
		return os.OpenFile(o.unfinished, os.O_WRONLY|os.O_APPEND, 0)
	}
	file, err := os.OpenFile(o.path, os.O_WRONLY|os.O_APPEND, 0)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	// It has been moved away, as logs are.
	if file, err = os.OpenFile(o.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666); err != nil {
		return nil, err
	}
	if err := durable.SyncFolder(filepath.Dir(o.path)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// publish gives files their names, once all of them are durable.
func (t *target) publish(outputs []*output) error {
	if len(outputs) == 0 {
		return nil
	}
	// File systems commit concurrent fsyncs together.
	var syncing errgroup.Group
	syncing.SetLimit(16)
	for _, o := range outputs {
		syncing.Go(func() error { return o.fault(o.sync()) })
	}
	if err := syncing.Wait(); err != nil {
		return err
	}
	for _, o := range outputs {
		if err := o.takeName(); err != nil {
			return err
		}
		o.unfinished = ""
	}
	return durable.SyncFolder(t.folder)
}

func (o *output) sync() error {
	file, err := o.open()
	if err != nil {
		return err
	}
	if o.old != nil {
		err = file.Chmod(o.old.Mode().Perm())
	}
	return errors.Join(err, file.Sync(), file.Close())
}

func (o *output) takeName() error {
	if o.extends {
		return o.takeOver()
	}
	if o.old == nil {
		// Unlike a rename, a link never overwrites. Some file systems have none.
		if os.Link(o.unfinished, o.path) == nil {
			return o.fault(os.Remove(o.unfinished))
		}
		if _, err := os.Lstat(o.path); err == nil {
			return fmt.Errorf("%s was made by something else during the run, and has been left as it is", o.shown)
		}
	}
	return o.fault(os.Rename(o.unfinished, o.path))
}

// takeOver replaces the file that was extended, unless that would lose what was added to it meanwhile.
func (o *output) takeOver() error {
	changed := fault.TryAgain("%s was changed by something else during the run, and has been left as it is", o.shown)
	old, err := os.Open(o.path)
	if err != nil {
		return changed
	}
	defer old.Close()
	if errors.Is(syscall.Flock(int(old.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return changed
	}
	if now, err := os.Stat(o.path); err != nil || identity(now) != identity(o.old) || now.Size() != o.old.Size() {
		return changed
	}
	return o.fault(os.Rename(o.unfinished, o.path))
}
