//go:build !linux

package diff

import (
	"errors"
	"os"
)

func splice(_, _ *os.File) (int, error) { return 0, errors.ErrUnsupported }
