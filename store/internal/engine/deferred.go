package engine

import (
	"errors"
	"sync"
	"time"
)

const statusDelay = time.Second

// Deferred wraps a backend for status: a commit returns at once, and the net
// effect of all commits reaches the backend a second later. After a failure it
// tries again each second, and Close reports the last outcome.
func Deferred(backend Backend) Backend { return &deferred{Backend: backend} }

type deferred struct {
	Backend

	flushing sync.Mutex

	mu      sync.Mutex
	pending *Commit
	timer   *time.Timer
	closed  bool
}

func (d *deferred) Commit(commit *Commit) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pending == nil {
		d.pending = NewCommit()
	}
	d.pending.absorb(commit)
	d.schedule()
	return nil
}

// schedule needs mu.
func (d *deferred) schedule() {
	if d.timer == nil && !d.closed {
		d.timer = time.AfterFunc(statusDelay, func() { _ = d.flush() })
	}
}

func (d *deferred) flush() error {
	d.flushing.Lock()
	defer d.flushing.Unlock()
	d.mu.Lock()
	commit := d.pending
	if d.timer != nil {
		d.timer.Stop()
	}
	d.pending, d.timer = nil, nil
	d.mu.Unlock()
	if commit == nil {
		return nil
	}
	err := d.Backend.Commit(commit)
	if err != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.pending != nil {
			commit.absorb(d.pending)
		}
		d.pending = commit
		d.schedule()
	}
	return err
}

func (d *deferred) Close() error {
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	return errors.Join(d.flush(), d.Backend.Close())
}
