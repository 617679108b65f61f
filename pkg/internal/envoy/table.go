package envoy

import (
	"maps"
	"sync"
)

// table holds values that point weakly at resources, and drops those whose resources have gone. It is safe for concurrent use.
type table[K comparable, V any] struct {
	isGone func(V) bool

	mu      sync.Mutex
	entries map[K]V
	// sweepAt is the size at which to look for what has gone. It keeps that work constant per entry.
	sweepAt int
}

func (t *table[K, V]) get(key K) V {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.entries[key]
}

// put keeps a value that is there and has not gone. It returns the one that the table then has.
func (t *table[K, V]) put(key K, value V) V {
	const fewest = 64
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries == nil {
		t.entries = map[K]V{}
	}
	if existing, found := t.entries[key]; found && !t.isGone(existing) {
		return existing
	}
	if len(t.entries) >= t.sweepAt {
		maps.DeleteFunc(t.entries, func(_ K, value V) bool { return t.isGone(value) })
		t.sweepAt = max(len(t.entries)*3/2, fewest)
	}
	t.entries[key] = value
	return value
}
