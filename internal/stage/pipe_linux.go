package stage

import (
	"cmp"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// enlarge makes a pipe hold 1 MiB, so that stages wake each other less. Failure only costs speed.
func enlarge(f *os.File) { _, _ = unix.FcntlInt(f.Fd(), unix.F_SETPIPE_SZ, 1<<20) }

// mostPieces is how many buffers one writev takes.
const mostPieces = 1024

// WritePieces implements format.PiecesWriter.
func (stdout) WritePieces(pieces [][]byte) error {
	raw, err := os.Stdout.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Write(func(fd uintptr) (done bool) {
		for len(pieces) > 0 {
			n, err := unix.Writev(int(fd), pieces[:min(len(pieces), mostPieces)])
			switch {
			case err == nil:
				pieces = advance(pieces, n)
			case errors.Is(err, unix.EAGAIN):
				return false
			case !errors.Is(err, unix.EINTR):
				failure = &os.PathError{Op: "write", Path: os.Stdout.Name(), Err: err}
				return true
			}
		}
		return true
	})
	return closedIfBroken(cmp.Or(failure, err))
}

// advance drops the bytes that have been written.
func advance(pieces [][]byte, written int) [][]byte {
	for len(pieces) > 0 && written >= len(pieces[0]) {
		written, pieces = written-len(pieces[0]), pieces[1:]
	}
	if written > 0 {
		pieces[0] = pieces[0][written:]
	}
	return pieces
}
