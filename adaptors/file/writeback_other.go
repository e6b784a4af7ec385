//go:build !linux

package file

import "os"

// startWriteBack has no counterpart here: the last fsync does all the work.
func startWriteBack(*os.File) {}
