// Package ch is the ClickHouse adaptor. docs/ch.md describes it.
package ch

import (
	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/adaptors/ch/session"
	"github.com/trpipe/trpipe/adaptors/ch/source"
	"github.com/trpipe/trpipe/adaptors/ch/target"
)

// Adaptor returns the ClickHouse adaptor.
func Adaptor() adaptors.Adaptor {
	return adaptors.Adaptor{Names: []string{session.System, "clickhouse"}, Read: source.Reading(), Write: target.Writing()}
}
