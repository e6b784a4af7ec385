package file

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/codec"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/feed"
	"github.com/trpipe/trpipe/internal/stage"
)

// input is one path to read.
type input struct {
	// name is the path, or stdin.
	name   string
	format *codec.Format
	// once has the content of what can be read only once, such as a pipe. It is nil for a regular file.
	once io.Reader
	// live says that it is a pipe.
	live bool
	// size is how much of a regular file there was at the start. What is added later is not read.
	size int64
	// identity is empty for anything but a regular file.
	identity string
}

func read(ctx context.Context, config adaptors.ReadConfig, out *feed.Feed) error {
	urls := config.Call.Args
	if len(urls) == 0 {
		urls = []string{config.URL}
	}
	inputs, err := interruptibly(ctx, func() ([]*input, error) { return examineAll(config, urls) })
	if err != nil {
		return err
	}
	var identities []string
	for _, in := range inputs {
		if in.identity != "" {
			identities = append(identities, in.identity)
		}
	}
	out.Reads(identities)
	stream := slices.IndexFunc(inputs, func(in *input) bool { return in.format.IsStream() })
	switch {
	case stream < 0:
		return readRows(ctx, config, inputs, out)
	case len(inputs) > 1:
		return fault.Usage("%s is a saved stream, which needs a run of its own", inputs[stream].name)
	}
	return replay(ctx, config, inputs[0], out)
}

// interruptibly gives up on work that may wait for a pipe for ever, once ctx ends.
func interruptibly(ctx context.Context, work func() ([]*input, error)) ([]*input, error) {
	var inputs []*input
	done := make(chan error, 1)
	go func() {
		var err error
		inputs, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return inputs, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func examineAll(config adaptors.ReadConfig, urls []string) ([]*input, error) {
	chosen, err := chosenFormat(config.Call)
	if err != nil {
		return nil, err
	}
	inputs, given := make([]*input, len(urls)), map[string]bool{}
	for i, url := range urls {
		path, err := pathOf(url)
		if err != nil {
			return nil, err
		}
		if given[filepath.Clean(path)] {
			return nil, fault.Usage("%s is given twice", path)
		}
		given[filepath.Clean(path)] = true
		if inputs[i], err = examine(path, chosen); err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

// examine finds out what a path holds. It leaves a regular file closed, as there may be thousands.
func examine(path string, chosen *codec.Format) (_ *input, err error) {
	in, file := &input{name: path}, os.Stdin
	if path == stdio {
		if in.name = "stdin"; stage.IsTerminal(file) {
			return nil, fault.Usage("stdin is a terminal: name a file, or pipe one in")
		}
	} else if file, err = os.Open(path); err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, fault.Usage("%s is a folder: name its files, as in %s", path, filepath.Join(path, "*.jsonl"))
	}
	detected, content, err := codec.Detect(file)
	if err != nil {
		return nil, err
	}
	if info.Mode().IsRegular() {
		in.identity = identity(info)
	}
	if info.Mode().IsRegular() && path != stdio {
		in.size = info.Size()
		defer file.Close()
	} else {
		in.once, in.live = content, stage.IsPipe(file)
	}
	byName, _ := codec.ByExtension(path)
	if in.format = cmp.Or(chosen, detected, byName); in.format == nil {
		// A stream whose producer was killed looks the same, and must not pass for an empty table.
		return nil, fmt.Errorf("%s is empty: %w; if it is a table with no rows, say --format jsonl", in.name, format.ErrCut)
	}
	return in, nil
}

// open returns the content from its start, and a function to call afterwards.
func (in *input) open() (io.Reader, func(), error) {
	if in.once != nil {
		return in.once, func() {}, nil
	}
	file, err := os.Open(in.name)
	if err != nil {
		return nil, nil, err
	}
	done := func() { _ = file.Close() } // it was only read
	_, content, err := codec.Detect(io.LimitReader(file, in.size))
	if err != nil {
		done()
	}
	return content, done, err
}
