package codec

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/trpipe/trpipe/format"
)

// Block is whole lines of some input.
type Block struct {
	Input string // its name, for messages
	First int    // the number of the first line
	Text  []byte
}

// Each visits the lines that are not blank. An error gets the input's name and the place in it.
func (b Block) Each(visit func(line []byte) error) error {
	number := b.First - 1
	for line := range bytes.Lines(b.Text) {
		number++
		// Joined files have byte order marks in the middle.
		if line = bytes.TrimRight(bytes.TrimPrefix(line, []byte("\uFEFF")), " \t\r\n"); len(line) == 0 {
			continue
		}
		if err := visit(line); err != nil {
			if at, ok := errors.AsType[*columnError](err); ok {
				return fmt.Errorf("%s, line %d, column %d: %w", b.Input, number, at.column, err)
			}
			return fmt.Errorf("%s, line %d: %w", b.Input, number, err)
		}
	}
	return nil
}

// Lines cuts input into blocks as it arrives.
type Lines struct {
	blocks chan Block
	err    error // set before blocks is closed
}

const (
	// blockSize and blockWait bound a block: it is large enough to infer types from, and never held back for long.
	blockSize = 2 << 20
	blockWait = 300 * time.Millisecond
)

// NewLines starts reading. It goes on until the input or ctx ends.
func NewLines(ctx context.Context, name string, r io.Reader) *Lines {
	l := &Lines{blocks: make(chan Block, 1)}
	go func() {
		defer close(l.blocks)
		scanner := bufio.NewScanner(r)
		scanner.Buffer(make([]byte, 64<<10), format.MaxFrame)
		scanner.Split(wholeLines())
		next := 1
		for scanner.Scan() {
			select {
			case l.blocks <- Block{Input: name, First: next, Text: bytes.Clone(scanner.Bytes())}:
				next += bytes.Count(scanner.Bytes(), []byte("\n"))
			case <-ctx.Done():
				l.err = context.Cause(ctx)
				return
			}
		}
		if l.err = scanner.Err(); errors.Is(l.err, bufio.ErrTooLong) {
			l.err = fmt.Errorf("%s, line %d: it is past the limit of %d MiB", name, next, format.MaxFrame>>20)
		}
	}()
	return l
}

// wholeLines splits off all the lines that have arrived, and searches no byte twice.
func wholeLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		end := len(data)
		if !atEOF {
			last := bytes.LastIndexByte(data[searched:], '\n')
			if last < 0 {
				searched = len(data)
				return 0, nil, nil
			}
			end = searched + last + 1
		}
		if searched = 0; end == 0 {
			return 0, nil, nil
		}
		return end, data[:end], nil
	}
}

// Next returns a block, reusing the memory of the one given, or io.EOF.
func (l *Lines) Next(ctx context.Context, spent Block) (Block, error) {
	var waited <-chan time.Time
	block := Block{Text: spent.Text[:0]}
	for len(block.Text) < blockSize {
		select {
		case more, open := <-l.blocks:
			switch {
			case !open && l.err != nil:
				return block, l.err
			case !open && waited == nil:
				return block, io.EOF
			case !open:
				return block, nil
			case waited == nil:
				block.Input, block.First, waited = more.Input, more.First, time.After(blockWait)
			}
			block.Text = append(block.Text, more.Text...)
		case <-waited:
			return block, nil
		case <-ctx.Done():
			return block, context.Cause(ctx)
		}
	}
	return block, nil
}
