package transform

import "github.com/trpipe/trpipe/format"

// Failures are the rows of one batch that an operation has set aside. The zero value has none.
type Failures struct{ rows []bool }

// Reject is Config.Reject, once for each row.
func (f *Failures) Reject(config Config, b *format.Batch, row, column int, cause error) error {
	if f.rows == nil {
		f.rows = make([]bool, b.Rows)
	}
	if f.rows[row] {
		return nil
	}
	f.rows[row] = true
	return config.Reject(b, row, column, cause)
}

// EmitRest emits a batch without the rows that failed.
func (f *Failures) EmitRest(b *format.Batch, emit Emit) error {
	if f.rows == nil {
		return emit(b)
	}
	if b = b.Select(func(row int) bool { return !f.rows[row] }); b.Rows == 0 {
		return nil
	}
	return emit(b)
}

// FindsRow reports whether a kind of change must find a row that came before.
func FindsRow(op format.Op) bool { return op == format.Update || op == format.Delete }
