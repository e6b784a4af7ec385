package file

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/trpipe/trpipe/format"
)

// mendLastLine makes a JSONL file ready for more lines. A whole last line gets
// its end. A torn one was never acknowledged, and is dropped if the file is ours.
func mendLastLine(path string, ours bool) (err error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	last, err := unendedLine(file, info.Size())
	switch {
	case err != nil || len(last) == 0:
		return err
	case len(bytes.TrimSpace(last)) == 0 ||
		jsontext.Value(bytes.TrimPrefix(last, []byte("\uFEFF"))).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)):
		_, err = file.WriteAt([]byte("\n"), info.Size())
		return err
	case ours:
		return file.Truncate(info.Size() - int64(len(last)))
	}
	return errors.New("its last line is not whole JSON: mend or remove that line")
}

// unendedLine returns what follows a file's last line feed.
func unendedLine(file *os.File, size int64) ([]byte, error) {
	for length := int64(4 << 10); length <= 2*format.MaxFrame; length *= 8 {
		tail := make([]byte, min(length, size))
		if _, err := file.ReadAt(tail, size-int64(len(tail))); err != nil {
			return nil, err
		}
		if end := bytes.LastIndexByte(tail, '\n'); end >= 0 || length >= size {
			return tail[end+1:], nil
		}
	}
	return nil, fmt.Errorf("its last line is past the limit of %d MiB", format.MaxFrame>>20)
}
