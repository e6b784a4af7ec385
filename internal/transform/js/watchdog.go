package js

import (
	"context"
	"errors"
	"fmt"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/dop251/goja"

	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/transform"
)

const (
	// signalGrace is how long one row may take once a signal has come.
	signalGrace = time.Second
	// interruptGrace is how long an interrupt may go unheard. A regular expression or a huge power never hears it.
	interruptGrace = 500 * time.Millisecond
	// mostGrowth is how much the heap may grow while a script stays at one row.
	mostGrowth  = 1 << 30
	longestTick = 20 * time.Millisecond
)

var (
	errTimedOut  = errors.New("the script ran for longer than --timeout")
	errTooLarge  = fmt.Errorf("the script took more than the limit of %d MiB of memory for one row", mostGrowth>>20)
	errSignalled = fault.TryAgain("the script was stopped by a signal")
)

// watchdog interrupts a script that stays at one row. A row costs it one store.
type watchdog struct {
	vm       *goja.Runtime
	stopping context.Context
	timeout  time.Duration
	// row is the place of the message in hand.
	row atomic.Int64
}

func newWatchdog(config transform.Config, vm *goja.Runtime) *watchdog {
	return &watchdog{vm: vm, stopping: config.Stopping, timeout: config.Call.Flags.Duration("timeout")}
}

// watch runs the script's work. If that will not stop it is abandoned, and the runtime must not be used again.
func (w *watchdog) watch(work func() error) (abandoned bool, err error) {
	done := make(chan error, 1)
	w.row.Store(0)
	w.vm.ClearInterrupt()
	go func() { done <- work() }()
	// Ticks are counted, not time, so that a process that was suspended is not taken for stuck.
	tick := max(min(w.timeout/10, longestTick), time.Millisecond)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var reason error
	var stuck, unheard time.Duration
	for last, heap := int64(0), heapSize(); ; stuck += tick {
		select {
		case err := <-done:
			return false, err
		case <-ticker.C:
		}
		switch now := w.row.Load(); {
		case reason != nil:
			if unheard += tick; unheard >= interruptGrace {
				return true, reason
			}
		case now != last:
			last, stuck, heap = now, 0, heapSize()
		case stuck >= signalGrace && w.stopping.Err() != nil:
			reason = errSignalled
		case stuck >= w.timeout:
			reason = errTimedOut
		case heapSize()-heap > mostGrowth:
			return true, errTooLarge
		}
		if reason != nil {
			w.vm.Interrupt(reason)
		}
	}
}

func heapSize() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
