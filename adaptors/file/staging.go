package file

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/trpipe/trpipe/internal/durable"
	"github.com/trpipe/trpipe/internal/names"
)

const stagingPrefix = ".trpipe-unfinished-"

// staging is a hidden folder for one run's unfinished files. The run holds a
// lock on it, which is how a later run tells that a killed one left it behind.
type staging struct {
	folder string
	held   *os.File // nil until a file needs it
	count  int
}

// newPath returns a path for an unfinished file, on the file system where it will end up.
func (s *staging) newPath() (string, error) {
	if s.held == nil {
		if err := s.open(); err != nil {
			return "", err
		}
	}
	s.count++
	return filepath.Join(s.held.Name(), strconv.Itoa(s.count)), nil
}

func (s *staging) open() (err error) {
	if err := makeFolder(s.folder); err != nil {
		return err
	}
	s.sweep()
	path := filepath.Join(s.folder, stagingPrefix+names.NewID())
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	if s.held, err = os.Open(path); err == nil {
		// Where locks do not work, nobody else can take this one either.
		_ = syscall.Flock(int(s.held.Fd()), syscall.LOCK_EX)
	}
	return err
}

// sweep removes what killed runs left. That is only tidiness, so its faults are ignored.
func (s *staging) sweep() {
	entries, _ := os.ReadDir(s.folder)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), stagingPrefix) {
			continue
		}
		other, err := os.Open(filepath.Join(s.folder, entry.Name()))
		if err != nil {
			continue
		}
		// An empty one may be too new to be locked yet.
		if files, _ := other.Readdirnames(1); len(files) > 0 && syscall.Flock(int(other.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			_ = os.RemoveAll(other.Name())
		}
		_ = other.Close()
	}
}

func (s *staging) close() error {
	held := s.held
	if s.held = nil; held == nil {
		return nil
	}
	return errors.Join(os.RemoveAll(held.Name()), held.Close())
}

// makeFolder makes a folder and those above it, durably.
func makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return durable.SyncFolder(filepath.Dir(path))
}
