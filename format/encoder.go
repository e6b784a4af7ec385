package format

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/vmihailenco/msgpack/v5"
)

// magic opens the binary form. Its first byte starts neither text nor JSON.
const magic = "\x89TRP"

const (
	prefixSize     = 8 // length and CRC
	compressedKind = "zstd"
	// flushSize is how much an encoder gathers before it writes unasked.
	flushSize = 64 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type binaryEncoder struct {
	w          io.Writer
	out        bytes.Buffer
	pack       *msgpack.Encoder
	zstd       *zstd.Encoder
	compressed []byte
}

// NewEncoder returns an encoder of the binary form, which compresses large frames with zstd if asked.
func NewEncoder(w io.Writer, compress bool) Encoder {
	e := &binaryEncoder{w: w}
	e.out.WriteString(magic)
	e.pack = msgpack.NewEncoder(&e.out)
	e.pack.SetCustomStructTag("json")
	e.pack.UseCompactInts(true)
	if compress {
		// Only a wrong option fails.
		e.zstd, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false))
	}
	return e
}

func (e *binaryEncoder) Encode(frame Frame) error {
	start := e.out.Len()
	e.out.Write(zeroes[:prefixSize])
	if err := e.encodeBody(frame); err != nil {
		e.out.Truncate(start)
		return err
	}
	prefix, body := e.out.Bytes()[start:], e.out.Bytes()[start+prefixSize:]
	binary.LittleEndian.PutUint32(prefix, uint32(len(body)))
	binary.LittleEndian.PutUint32(prefix[4:], crc32.Checksum(body, castagnoli))
	if e.out.Len() >= flushSize {
		return e.Flush()
	}
	return nil
}

func (e *binaryEncoder) encodeBody(frame Frame) error {
	start := e.out.Len()
	if b, ok := frame.(*Batch); ok {
		if err := e.encodeBatch(b); err != nil {
			return err
		}
	} else {
		e.open(frame.frameKind())
		if err := e.pack.Encode(frame); err != nil {
			return err
		}
	}
	body := e.out.Bytes()[start:]
	if len(body) > MaxFrame {
		return frameTooLarge(len(body))
	}
	if e.zstd != nil && len(body) > 1024 {
		if e.compressed = e.zstd.EncodeAll(body, e.compressed[:0]); len(e.compressed)+16 < len(body) {
			e.out.Truncate(start)
			e.open(compressedKind)
			e.bin(e.compressed)
		}
	}
	return nil
}

func frameTooLarge(size int) error {
	return fmt.Errorf("a frame of %d bytes is past the limit of %d MiB", size, MaxFrame>>20)
}

// The msgpack calls below write to memory, and so cannot fail.

func (e *binaryEncoder) open(kind string) {
	_ = e.pack.EncodeArrayLen(2)
	_ = e.pack.EncodeString(kind)
}

func (e *binaryEncoder) bin(data []byte) {
	_ = e.pack.EncodeBytesLen(len(data))
	e.out.Write(data)
}

const batchFields = 8

func (e *binaryEncoder) encodeBatch(b *Batch) error {
	size := b.Size()
	if size > MaxFrame {
		return fmt.Errorf("%s: %w", b.Table, frameTooLarge(size))
	}
	if size > MaxValue {
		if err := b.validate(); err != nil {
			return err
		}
	}
	e.out.Grow(size + 16*(len(b.Columns)+len(b.Old)) + 512)
	e.open(b.frameKind())
	_ = e.pack.EncodeArrayLen(batchFields)
	_ = e.pack.EncodeString(b.Table.String())
	_ = e.pack.EncodeInt(int64(b.Rows))
	_ = e.pack.EncodeInt(int64(b.Part))
	_ = e.pack.EncodeString(b.Snapshot.String())
	e.bin(b.Ops)
	e.bin(b.stamps)
	for _, columns := range [2][]Column{b.Columns, b.Old} {
		_ = e.pack.EncodeArrayLen(3 * len(columns))
		for i := range columns {
			e.bin(columns[i].Data)
			e.bin(columns[i].Ends)
			e.bin(columns[i].Marks)
		}
	}
	return nil
}

func (e *binaryEncoder) Flush() error {
	_, err := e.out.WriteTo(e.w)
	return err
}
