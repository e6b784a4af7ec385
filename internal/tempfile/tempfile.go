// Package tempfile makes temporary files.
package tempfile

import (
	"fmt"
	"os"
)

// New makes a private file without a name, so that no ending leaves it behind.
func New() (*os.File, error) {
	f, err := os.CreateTemp("", "trpipe-")
	if err != nil {
		return nil, fmt.Errorf("%w; TMPDIR names the folder for temporary files", err)
	}
	return f, os.Remove(f.Name())
}
