package stage

import (
	"os"

	"golang.org/x/sys/unix"
)

// enlarge makes a pipe hold 1 MiB, so that stages wake each other less. Failure only costs speed.
func enlarge(f *os.File) { _, _ = unix.FcntlInt(f.Fd(), unix.F_SETPIPE_SZ, 1<<20) }
