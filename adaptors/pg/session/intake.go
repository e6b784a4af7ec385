package session

import (
	"io"
	"time"
)

// Intake buffers what a connection receives.
type Intake struct {
	// Pause, when set, is slept before a read that follows a small one. The server
	// sends bulk data in small pieces, and waking us for each costs both sides dearly.
	Pause time.Duration

	conn         io.Reader
	buffer, rest []byte
	drained      bool
	encrypted    bool
}

const intakeSize = 256 << 10

func (in *Intake) Read(p []byte) (int, error) {
	if len(in.rest) == 0 {
		if in.Pause == 0 && in.buffer == nil || len(p) >= intakeSize {
			return in.conn.Read(p)
		}
		if in.buffer == nil {
			in.buffer = make([]byte, intakeSize)
		}
		if in.drained {
			time.Sleep(in.Pause)
		}
		n, err := in.conn.Read(in.buffer)
		if n == 0 {
			return 0, err
		}
		// TLS hands over one record of 8 or 16 kB at a time, however much has arrived.
		in.rest, in.drained = in.buffer[:n], n < intakeSize/4 && !in.encrypted
	}
	n := copy(p, in.rest)
	in.rest = in.rest[n:]
	return n, nil
}

// Buffered reports whether Read has data at hand.
func (in *Intake) Buffered() bool { return len(in.rest) > 0 }
