package servers

import (
	"cmp"
	"os"
	"path/filepath"
)

// Binaries returns the folder of our built commands: TR_TEST_BIN, or the one that make build fills.
func Binaries() string { return cmp.Or(os.Getenv("TR_TEST_BIN"), filepath.Join(Root(), "bin")) }
