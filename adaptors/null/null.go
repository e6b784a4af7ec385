// Package null is the target that keeps nothing, for timing everything before it.
package null

import (
	"context"

	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
)

// Adaptor returns the null adaptor.
func Adaptor() adaptors.Adaptor {
	return adaptors.Adaptor{
		Names: []string{"null"},
		Write: &adaptors.Writing{
			Part: command.Part{
				Summary:   "check the stream and discard it",
				Guarantee: "Keeps nothing and acknowledges nothing. Exit 0 means that the stream was whole.",
				Examples:  []string{"time tr-read pg | tr-write null -v"},
			},
			Open: func(context.Context, adaptors.WriteConfig) (adaptors.Writer, error) { return writer{}, nil },
		},
	}
}

type writer struct{}

func (writer) Traits() adaptors.Traits {
	return adaptors.Traits{Endpoint: format.Endpoint{System: "null"}, Discards: true}
}

func (writer) Copy(_ context.Context, _ *adaptors.Table, rows *format.Batch) error {
	rows.Release()
	return nil
}

func (writer) Inspect(context.Context, []*adaptors.Table) error      { return nil }
func (writer) Prepare(context.Context, []*adaptors.Table) error      { return nil }
func (writer) Copied(context.Context, *adaptors.Table) error         { return nil }
func (writer) Apply(context.Context, []adaptors.Changes, bool) error { return nil }
func (writer) Commit(context.Context, adaptors.Commit) error         { return nil }
func (writer) Close() error                                          { return nil }
