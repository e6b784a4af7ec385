package js

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dop251/goja"

	"github.com/trpipe/trpipe/internal/fault"
)

// signalGrace is how long one row may take once a signal has come.
const signalGrace = time.Second

var (
	errTimedOut  = errors.New("the script ran for longer than --timeout")
	errSignalled = fault.TryAgain("the script was stopped by a signal")
)

// watchdog interrupts a script that stays at one row. A row costs it one addition.
type watchdog struct {
	vm       *goja.Runtime
	stopping context.Context
	timeout  time.Duration
	progress atomic.Int64
}

// watch goes on until stop is called.
func (w *watchdog) watch() (stop func()) {
	done := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		// Ticks are counted, not time, so that a process that was suspended is not taken for stuck.
		tick := max(min(w.timeout, signalGrace)/10, time.Millisecond)
		ticker := time.NewTicker(tick)
		defer ticker.Stop()
		for last, stuck := w.progress.Load(), time.Duration(0); ; {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			switch now := w.progress.Load(); {
			case now != last:
				last, stuck = now, 0
			case stuck >= signalGrace && w.stopping.Err() != nil:
				w.vm.Interrupt(errSignalled)
			case stuck >= w.timeout:
				w.vm.Interrupt(errTimedOut)
			default:
				stuck += tick
			}
		}
	})
	return func() {
		close(done)
		watching.Wait()
		w.vm.ClearInterrupt()
	}
}
