package file

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteBack sends a file's dirty pages to the disk without waiting. Any fault shows in the fsync that follows.
func startWriteBack(file *os.File) {
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
}
