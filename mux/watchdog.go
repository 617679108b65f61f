package mux

import (
	"errors"
	"fmt"
	"time"
)

var errStalled = errors.New("stalled")

// watchdog ends the link unless it is fed or put to rest in time. It fires on a
// goroutine of its own, so it also frees a send that blocks.
type watchdog struct {
	timer   *time.Timer
	timeout time.Duration
	armed   bool
}

func (l *link) newWatchdog(awaited string) *watchdog {
	timeout := l.end.Limits.ResponseTimeout
	return &watchdog{timeout: timeout, armed: true, timer: time.AfterFunc(timeout, func() {
		l.fail(fmt.Errorf("%w: %s within %s", errStalled, awaited, timeout))
	})}
}

func (w *watchdog) feed() {
	w.armed = true
	w.timer.Reset(w.timeout)
}

// arm starts the watchdog, unless it already runs.
func (w *watchdog) arm() {
	if !w.armed {
		w.feed()
	}
}

func (w *watchdog) rest() {
	if w.armed {
		w.armed = false
		w.timer.Stop()
	}
}
