package file

import (
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/codec"
)

// spoolSize keeps the bytes in a core's cache between their encoding and their writing.
const spoolSize = 256 << 10

// spool is the one buffer that all tables' rows pass through.
type spool []byte

// encode spells rows and writes them out, in whole rows only.
func (s *spool) encode(encoder codec.RowEncoder, batches []*format.Batch, write func([]byte) error) (err error) {
	buffer := (*s)[:0]
	for _, b := range batches {
		for row := range b.Rows {
			if buffer, err = encoder.Append(buffer, b, row); err != nil {
				return err
			}
			if len(buffer) >= spoolSize {
				if err := write(buffer); err != nil {
					return err
				}
				buffer = buffer[:0]
			}
		}
	}
	if *s = buffer; len(buffer) == 0 {
		return nil
	}
	return write(buffer)
}
