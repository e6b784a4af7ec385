package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/codec"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/stage"
)

// target is where a writer's bytes go: a file, a folder of files, or a device.
type target struct {
	config adaptors.WriteConfig
	format *codec.Format
	// path is as the user gave it.
	path string
	// device says that it is stdout, a pipe or the like, which keeps nothing that we can vouch for.
	device bool
	opened *os.File
	// folder has the files, and file is the one file's name in it, or empty for a file per table.
	folder, file string
	staging      staging
}

func open(_ context.Context, config adaptors.WriteConfig) (adaptors.Writer, error) {
	t, err := locate(config)
	if err != nil {
		return nil, err
	}
	flags := config.Call.Flags
	if flags.IsSet("compress") && (flags.String("compress") != "zstd" || t.format != codec.Binary) {
		return nil, fault.Usage("--compress takes zstd, and is for a saved stream (.tr); pipe other formats through a compressor")
	}
	switch {
	case t.format.IsStream():
		return newStreamWriter(t)
	case t.device:
		return &rowPrinter{target: t, tables: map[string]*printedTable{}}, nil
	}
	return newRowWriter(t)
}

func locate(config adaptors.WriteConfig) (t *target, err error) {
	t = &target{config: config}
	if t.path, err = pathOf(config.URL); err != nil {
		return nil, err
	}
	if t.format, err = chosenFormat(config.Call); err != nil {
		return nil, err
	}
	if t.path == stdio || t.path == "/dev/stdout" {
		t.path, t.device, t.format = stdio, true, cmp.Or(t.format, codec.JSONL)
		if info, err := os.Stdout.Stat(); err == nil && t.isBeingRead(info) {
			return nil, fault.Usage("stdout is a file that is being read: write to another")
		}
		return t, nil
	}
	info, err := os.Stat(t.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	byName, _ := codec.ByExtension(t.path)
	switch exists := err == nil; {
	case exists && info.IsDir() || strings.HasSuffix(t.path, "/"):
		t.format = cmp.Or(t.format, codec.JSONL)
		t.folder, err = resolve(t.path)
	case exists && !info.Mode().IsRegular():
		t.device, t.format = true, cmp.Or(t.format, byName, codec.JSONL)
	case t.format == nil && byName == nil:
		err = fault.Usage("the name %s gives no format: end it in .jsonl, .tr.jsonl or .tr, or in / for a folder, or say --format", t.path)
	default:
		t.format = cmp.Or(t.format, byName)
		err = t.locateFile()
	}
	t.staging.folder = t.folder
	return t, err
}

func (t *target) locateFile() error {
	path, err := resolve(t.path)
	if err != nil {
		return err
	}
	t.folder, t.file = filepath.Dir(path), filepath.Base(path)
	if _, err := os.Stat(t.folder); err != nil {
		return fmt.Errorf("cannot write %s: %w", t.path, err)
	}
	return nil
}

// resolve follows the links in as much of a path as exists, so that replacing a file keeps the links to it.
func resolve(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) && filepath.Clean(path) != "." {
		path = filepath.Clean(path)
		resolved, err = resolve(filepath.Dir(path))
		return filepath.Join(resolved, filepath.Base(path)), err
	}
	if err != nil || filepath.IsAbs(resolved) {
		return resolved, err
	}
	here, err := os.Getwd()
	if err == nil {
		here, err = filepath.EvalSymlinks(here)
	}
	return filepath.Join(here, resolved), err
}

// Traits ties a pipeline to a folder and a format rather than to a name, so that each run may have a new file.
func (t *target) Traits() adaptors.Traits {
	endpoint := format.Endpoint{System: system, Database: filepath.Join(t.folder, "*"+t.format.Extensions[0])}
	return adaptors.Traits{Endpoint: endpoint, Durable: !t.device, UsesStdout: t.path == stdio}
}

// print writes to the device.
func (t *target) print(data []byte) (err error) {
	device := stage.Stdout
	if t.path != stdio {
		if t.opened == nil {
			if t.opened, err = os.OpenFile(t.path, os.O_WRONLY, 0); err != nil {
				return err
			}
		}
		device = t.opened
	}
	_, err = device.Write(data)
	return err
}

// existing describes a file of the folder, or is nil if there is none. It refuses one that must not be written.
func (t *target) existing(name string) (fs.FileInfo, error) {
	info, err := os.Lstat(filepath.Join(t.folder, name))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s exists and is not a regular file", t.shown(name))
	case t.isBeingRead(info):
		return nil, fault.Usage("%s is being read by this pipeline: write to another file", t.shown(name))
	}
	return info, nil
}

func (t *target) isBeingRead(info fs.FileInfo) bool {
	if !info.Mode().IsRegular() {
		return false
	}
	if stdin, err := os.Stdin.Stat(); err == nil && stdin.Mode().IsRegular() {
		// Whatever made this stream has finished reading.
		return os.SameFile(stdin, info)
	}
	return slices.Contains(t.config.Header.Files, identity(info))
}

// shown spells a file of the folder as the user would.
func (t *target) shown(name string) string {
	if t.file != "" {
		return t.path
	}
	return filepath.Join(t.path, name)
}

func errIncremental(file string, table *adaptors.Table) error {
	return fault.Usage("--mode replace needs the whole of %s, and this stream has only its changes: remove %s, or write to another file", table.Stream, file)
}

// Copied has nothing to do: a copy's rows are written as they come.
func (*target) Copied(context.Context, *adaptors.Table) error { return nil }

// Close removes the files that never got their names.
func (t *target) Close() error {
	if t.opened != nil {
		return t.opened.Close()
	}
	return t.staging.close()
}
