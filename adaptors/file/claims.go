package file

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/trpipe/trpipe/internal/durable"
	"github.com/trpipe/trpipe/internal/names"
)

// claims is a hidden file that lists the files of a folder that one pipeline
// has made, so that the same command can go on with them after a restart.
type claims struct {
	// path is empty for a stream without a sidecar, whose claims last one run.
	path    string
	files   map[string]claim
	changed bool
}

type claim struct {
	Table string `json:"table"`
	// History says that the file holds more than one copy of the table, and so that no new copy may take its place unasked.
	History bool `json:"history,omitempty"`
}

func readClaims(t *target) (*claims, error) {
	c := &claims{files: map[string]claim{}}
	if t.config.Header.Sidecar == "" {
		return c, nil
	}
	// Writers after a tee may share a folder.
	c.path = filepath.Join(t.folder, ".trpipe-"+names.Digest(t.config.Header.Pipeline, t.config.Call.Flags.String("name"))+".json")
	content, err := os.ReadFile(c.path)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	if err == nil {
		err = json.Unmarshal(content, &c.files)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the list of this pipeline's files, %s: %w", c.path, err)
	}
	return c, nil
}

func (c *claims) put(file string, now claim) {
	if c.files[file] != now {
		c.files[file], c.changed = now, true
	}
}

// save must come before whatever the claims describe.
func (c *claims) save() error {
	if !c.changed || c.path == "" {
		return nil
	}
	c.changed = false
	content, _ := json.Marshal(c.files) // plain data
	return durable.WriteFile(c.path, content)
}
