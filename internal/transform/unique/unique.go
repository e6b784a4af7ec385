// Package unique finds rows of a copy that would overwrite each other.
package unique

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"strings"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/tempfile"
)

const (
	// keysInMemory bounds the bytes of keys that a search holds, counting keyOverhead for each.
	keysInMemory, keyOverhead = 6 << 20, 48
	// keyParts is into how many parts a longer log is split.
	keyParts = 32
	// spillSize is how much of a log stays in memory.
	spillSize = 32 << 10
)

// ErrRepeated is the cause when a key comes twice. It quotes no value.
var ErrRepeated = errors.New("several rows came out with this key, and would overwrite each other")

// Log finds two rows of a copy that come out with one key, in bounded memory.
type Log struct {
	log spool
	// Moved says that some key is not simply the source's. Until then there is nothing to find.
	Moved bool
	// searched is the log's size at the last search.
	searched int64
	key      []byte
}

// Add notes the keys of some rows, which are in the columns at these places.
func (k *Log) Add(rows *format.Batch, key []int) error {
	for row := range rows.Rows {
		k.key = k.key[:0]
		for _, i := range key {
			value := rows.Columns[i].Value(row)
			if rows.Table.Fields[i].Type.Kind == format.Decimal && bytes.Contains(value, []byte(".")) {
				value = bytes.TrimSuffix(bytes.TrimRight(value, "0"), []byte("."))
			}
			k.key = append(binary.AppendUvarint(k.key, uint64(len(value))), value...)
		}
		if err := k.log.add(k.key); err != nil {
			return err
		}
	}
	return nil
}

// CheckEarly searches each time that the log has grown eightfold, so that a plain mistake stops the run before much is written.
func (k *Log) CheckEarly(t *format.Table, remedy string) error {
	if k.log.size() < 8*k.searched {
		return nil
	}
	return k.check(t, remedy)
}

// Finish searches the whole log, and empties it for the next copy.
func (k *Log) Finish(t *format.Table, remedy string) error {
	err := k.check(t, remedy)
	k.log.close()
	*k = Log{}
	return err
}

func (k *Log) check(t *format.Table, remedy string) error {
	if !k.Moved || k.searched == k.log.size() {
		return nil
	}
	k.searched = k.log.size()
	key, err := k.log.findRepeat()
	if err != nil || key == nil {
		return err
	}
	var parts []string
	for _, i := range t.KeyIndexes() {
		size, n := binary.Uvarint(key)
		parts, key = append(parts, t.Fields[i].Name+"="+format.Excerpt(t.Fields[i].Type, key[n:][:size])), key[n:][size:]
	}
	return &format.ValueError{Table: t.String(), Key: strings.Join(parts, ", "), Err: fmt.Errorf("%w: %s", ErrRepeated, remedy)}
}

// spool is a list of keys whose start lies in a temporary file, once it is long.
type spool struct {
	file    *os.File
	written int64
	tail    []byte
}

func (s *spool) size() int64 { return s.written + int64(len(s.tail)) }

func (s *spool) add(key []byte) (err error) {
	if s.tail = append(binary.AppendUvarint(s.tail, uint64(len(key))), key...); len(s.tail) < spillSize {
		return nil
	}
	if s.file == nil {
		s.file, err = tempfile.New()
	}
	if err == nil {
		_, err = s.file.Write(s.tail)
	}
	if s.written, s.tail = s.size(), s.tail[:0]; err != nil {
		return fmt.Errorf("keeping the keys of a copy in TMPDIR: %w", err)
	}
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
	}
}

// each visits the keys until visit returns false.
func (s *spool) each(visit func(key []byte) bool) error {
	in := bufio.NewReaderSize(io.MultiReader(io.NewSectionReader(s.file, 0, s.written), bytes.NewReader(s.tail)), spillSize)
	var key []byte
	for {
		size, err := binary.ReadUvarint(in)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		key = append(key[:0], make([]byte, size)...)
		if _, err := io.ReadFull(in, key); err != nil || !visit(key) {
			return err
		}
	}
}

// findRepeat returns a key that comes twice, or nil.
func (s *spool) findRepeat() (repeat []byte, err error) {
	seen, held, whole := map[string]struct{}{}, 0, true
	err = s.each(func(key []byte) bool {
		if _, met := seen[string(key)]; met {
			repeat = key
			return false
		}
		if whole = held < keysInMemory; whole {
			seen[string(key)], held = struct{}{}, held+len(key)+keyOverhead
		}
		return whole
	})
	if err != nil || repeat != nil || whole {
		return repeat, err
	}
	return s.findRepeatInParts()
}

func (s *spool) findRepeatInParts() ([]byte, error) {
	var parts [keyParts]spool
	defer func() {
		for i := range parts {
			parts[i].close()
		}
	}()
	var adding error
	seed := maphash.MakeSeed()
	reading := s.each(func(key []byte) bool {
		adding = parts[maphash.Bytes(seed, key)%keyParts].add(key)
		return adding == nil
	})
	if err := errors.Join(reading, adding); err != nil {
		return nil, err
	}
	for i := range parts {
		if repeat, err := parts[i].findRepeat(); repeat != nil || err != nil {
			return repeat, err
		}
	}
	return nil, nil
}
