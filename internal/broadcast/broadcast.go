// Package broadcast wakes all who wait for something to change.
package broadcast

import "sync/atomic"

// Signal costs one atomic read per change while nobody waits. The zero value is ready.
type Signal struct {
	next atomic.Pointer[chan struct{}]
}

// Next returns a channel that the next Notify closes. Take it before reading the state that it guards.
func (s *Signal) Next() <-chan struct{} {
	for {
		if next := s.next.Load(); next != nil {
			return *next
		}
		if next := make(chan struct{}); s.next.CompareAndSwap(nil, &next) {
			return next
		}
	}
}

// Notify wakes all who wait. Call it after changing the state.
func (s *Signal) Notify() {
	if next := s.next.Load(); next != nil && s.next.CompareAndSwap(next, nil) {
		close(*next)
	}
}
