package main

import "fmt"

// failure unwinds one job, as t.Fatal does a test: a job is a script whose every step can fail, and none can recover.
type failure struct{ error }

func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func mustGet[T any](value T, err error) T {
	must(err)
	return value
}

func failf(format string, args ...any) { must(fmt.Errorf(format, args...)) }

// attempt runs steps, and returns the failure that ended them.
func attempt(steps func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	steps()
	return nil
}
