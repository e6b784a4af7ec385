// Package pg is the PostgreSQL adaptor.
package pg

import (
	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/adaptors/pg/session"
	"github.com/trpipe/trpipe/adaptors/pg/source"
	"github.com/trpipe/trpipe/adaptors/pg/target"
)

// Adaptor returns the PostgreSQL adaptor.
func Adaptor() adaptors.Adaptor {
	return adaptors.Adaptor{
		Names:  []string{session.System, "postgres", "postgresql"},
		Read:   source.Reading(),
		Tail:   source.Tailing(),
		Write:  target.Writing(),
		Holder: source.Holder{},
	}
}
