package diff

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// splice moves what a pipe holds into a file, without passing it through our memory.
func splice(to, from *os.File) (int, error) {
	n, err := unix.Splice(int(from.Fd()), nil, int(to.Fd()), nil, 1<<20, 0)
	switch {
	case errors.Is(err, unix.EINTR):
		return 0, nil
	case err != nil:
		// Plain reading and writing either work, or meet the same fault and name the file.
		return 0, errors.ErrUnsupported
	case n == 0:
		return 0, io.EOF
	}
	return int(n), nil
}
