// Package fault ties errors to the exit codes that tell a supervisor what to do.
package fault

import (
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/trpipe/trpipe/format"
)

// The exit codes.
const (
	CodeNeedsPerson = 1
	CodeUsage       = 2
	CodeTryAgain    = 75
)

type coded struct {
	error
	code  int
	quiet bool
}

func (c *coded) Unwrap() error { return c.error }

// Usage is a mistake in the command line.
func Usage(message string, args ...any) error {
	return &coded{error: fmt.Errorf(message, args...), code: CodeUsage}
}

// TryAgain is a fault that may pass by itself: the network, a lock, a cut stream.
func TryAgain(message string, args ...any) error {
	return &coded{error: fmt.Errorf(message, args...), code: CodeTryAgain}
}

// NeedsPerson is a fault that will not pass, whatever it wraps. Plain errors count as such too.
func NeedsPerson(message string, args ...any) error {
	return &coded{error: fmt.Errorf(message, args...), code: CodeNeedsPerson}
}

// Quiet ends the stage with a code and no message, because another stage has given one or none is due.
func Quiet(code int) error {
	return &coded{error: fmt.Errorf("exit %d", code), code: code, quiet: true}
}

// IsQuiet reports whether err should go unprinted.
func IsQuiet(err error) bool {
	c, ok := errors.AsType[*coded](err)
	return ok && c.quiet
}

// Code returns the exit code for err. Unless told otherwise, a network error means try again.
func Code(err error) int {
	if err == nil {
		return 0
	}
	if c, ok := errors.AsType[*coded](err); ok {
		return c.code
	}
	_, operation := errors.AsType[*net.OpError](err)
	_, lookup := errors.AsType[*net.DNSError](err)
	if operation || lookup || errors.Is(err, format.ErrCut) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return CodeTryAgain
	}
	return CodeNeedsPerson
}

// Passing reports whether trying again may help.
func Passing(err error) bool { return Code(err) == CodeTryAgain && !IsQuiet(err) }
