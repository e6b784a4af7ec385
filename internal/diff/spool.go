package diff

import (
	"errors"
	"io"
	"os"
	"sync"

	"github.com/trpipe/trpipe/internal/stage"
	"github.com/trpipe/trpipe/internal/tempfile"
)

// spool is an input that can be read many times, also while it is still arriving.
// A pipe is drained at its own pace, so neither producer ever waits for the other.
type spool struct {
	file  *os.File
	start int64

	mu      sync.Mutex
	arrived sync.Cond
	size    int64
	// end is io.EOF once all has arrived.
	end error
}

func openSpool(path string) (_ *spool, err error) {
	in := os.Stdin
	if path != "-" {
		if in, err = os.Open(path); err != nil {
			return nil, err
		}
	}
	if stage.IsTerminal(in) {
		return nil, errors.New("it is a terminal: pipe a stream in")
	}
	info, err := in.Stat()
	if err != nil {
		return nil, err
	}
	s := &spool{}
	if info.Mode().IsRegular() {
		s.file, s.size, s.end = in, info.Size(), io.EOF
		s.start, err = in.Seek(0, io.SeekCurrent)
		return s, err
	}
	if s.file, err = tempfile.New(); err != nil {
		return nil, err
	}
	s.arrived.L = &s.mu
	go s.fill(in)
	return s, nil
}

func (s *spool) fill(in *os.File) {
	var buffer []byte
	for end := error(nil); end == nil; {
		var n int
		if buffer == nil {
			if n, end = splice(s.file, in); errors.Is(end, errors.ErrUnsupported) {
				buffer, end = make([]byte, 256<<10), nil
			}
		} else if n, end = in.Read(buffer); n > 0 {
			n, end = s.file.Write(buffer[:n])
		}
		s.mu.Lock()
		s.size, s.end = s.size+int64(n), end
		s.mu.Unlock()
		s.arrived.Broadcast()
	}
}

// spoolReader reads a spool from its start.
type spoolReader struct {
	*spool
	at int64
}

func (s *spool) reader() io.Reader { return &spoolReader{s, s.start} }

func (r *spoolReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	for r.at >= r.size && r.end == nil {
		r.arrived.Wait()
	}
	ready, end := r.size-r.at, r.end
	r.mu.Unlock()
	if ready <= 0 {
		return 0, end
	}
	n, err := r.file.ReadAt(p[:min(int64(len(p)), ready)], r.at)
	r.at += int64(n)
	return n, err
}
