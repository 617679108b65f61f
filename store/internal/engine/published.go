package engine

import (
	"sync/atomic"

	"github.com/kds-mesh/kds/store"
)

// published is what the readers of an Engine or a Replica see.
type published struct {
	latest   atomic.Pointer[snapshot]
	failures atomic.Uint64
}

// Snapshot implements store.Store.
func (p *published) Snapshot() store.Snapshot { return p.latest.Load() }

// InLineage implements store.Store.
func (p *published) InLineage(cursor store.Cursor) bool { return p.latest.Load().head.holds(cursor) }

// FailedCommits counts those that the backend has refused or left in doubt.
func (p *published) FailedCommits() uint64 { return p.failures.Load() }

// show is for the writer. It wakes readers only for a new revision.
func (p *published) show(durable *state) {
	previous := p.latest.Load()
	if previous != nil && durable.head.Revision == previous.head.Revision {
		p.latest.Store(&snapshot{durable.clone(), previous.next})
		return
	}
	p.latest.Store(&snapshot{durable.clone(), make(chan struct{})})
	if previous != nil {
		close(previous.next)
	}
}
