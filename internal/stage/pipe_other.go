//go:build !linux

package stage

import "os"

// enlarge does nothing: only Linux lets a pipe grow.
func enlarge(*os.File) {}
