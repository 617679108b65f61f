package faultproxy

import (
	"sync"
	"time"

	"github.com/kds-mesh/kds/internal/broadcast"
)

// Direction is the way that bytes take through a proxy.
type Direction int

// The directions.
const (
	ToServer Direction = iota
	ToClient
)

// weather is the faults that last, and so strike later connections too.
type weather struct {
	mu      sync.Mutex
	holds   [2]int
	delay   time.Duration
	changed broadcast.Signal
}

// Partition holds back what goes in the given directions, a close too. As TCP would, it delivers all once healed.
func (p *Proxy) Partition(directions ...Direction) (heal func()) {
	return p.weather.lasting(func(sign int) {
		for _, direction := range directions {
			p.weather.holds[direction] += sign
		}
	})
}

// Delay makes all that passes later, in each direction.
func (p *Proxy) Delay(by time.Duration) (heal func()) {
	return p.weather.lasting(func(sign int) { p.weather.delay += time.Duration(sign) * by })
}

func (w *weather) lasting(change func(sign int)) (heal func()) {
	apply := func(sign int) {
		defer w.changed.Notify()
		w.mu.Lock()
		defer w.mu.Unlock()
		change(sign)
	}
	apply(1)
	return func() { apply(-1) }
}

// await returns once what has just been read may pass, or closed is.
func (w *weather) await(direction Direction, closed <-chan struct{}) {
	for read := time.Now(); ; {
		changed := w.changed.Next()
		w.mu.Lock()
		isHeld, left := w.holds[direction] > 0, w.delay-time.Since(read)
		w.mu.Unlock()
		var due <-chan time.Time
		if !isHeld {
			if left <= 0 {
				return
			}
			due = time.After(left)
		}
		select {
		case <-due:
		case <-changed:
		case <-closed:
			return
		}
	}
}
