// Package engine is the part of a store that every backend shares: the state in
// memory, transactions, the change feed and group commit.
//
// A transaction runs against the newest state, durable or not, and then waits
// for a commit. Those that arrive during one commit share the next. Readers see
// only what is durable.
package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// Engine implements store.Store on a Backend.
type Engine struct {
	published
	backend Backend
	status  store.Store

	// committing is held during a commit, and taken before mu.
	committing sync.Mutex
	// undo takes back the commits that were left in doubt, with the next. Committing guards it.
	undo *Commit

	mu sync.Mutex
	// newest includes the transactions that still wait; durable does not.
	newest, durable *state
	waiting         *group
	closed          bool
}

// group is the transactions that share one commit. Engine.committing guards its outcome.
type group struct {
	writes *Commit
	done   bool
	err    error
}

// Open loads a store and its status store, and begins a new epoch in both.
// Closing it closes both backends; a failure here closes neither.
func Open(types *api.Types, resources, status Backend) (*Engine, error) {
	statusStore, err := open(types, status)
	if err != nil {
		return nil, err
	}
	e, err := open(types, resources)
	if err != nil {
		return nil, err
	}
	e.status = statusStore
	return e, nil
}

func open(types *api.Types, backend Backend) (*Engine, error) {
	loaded, err := backend.Load()
	if err != nil {
		return nil, err
	}
	loaded.Head = loaded.Head.started()
	if err := backend.Commit(&Commit{Head: loaded.Head}); err != nil {
		return nil, err
	}
	initial := newState(types, loaded)
	e := &Engine{backend: backend, undo: NewCommit(), newest: initial, durable: initial, waiting: &group{writes: NewCommit()}}
	e.show(initial)
	return e, nil
}

// Status implements store.Store.
func (e *Engine) Status() store.Store { return e.status }

// Update implements store.Store.
func (e *Engine) Update(ctx context.Context, change func(store.Tx) error) (api.Revision, error) {
	revision, joined, err := e.run(ctx, change)
	if err != nil {
		return 0, err
	}
	// Even a transaction that wrote nothing waits: what it read may not be durable yet.
	e.committing.Lock()
	defer e.committing.Unlock()
	if !joined.done {
		e.commit()
	}
	if joined.err != nil {
		return 0, joined.err
	}
	return revision, nil
}

func (e *Engine) run(ctx context.Context, change func(store.Tx) error) (api.Revision, *group, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return 0, nil, store.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return 0, nil, err
	}
	t, err := transact(e.newest, change)
	if err != nil {
		return 0, nil, err
	}
	if !t.writes.IsEmpty() {
		t.writes.Head = t.head
		e.waiting.writes.absorb(t.writes)
		e.newest = t.state
	}
	return t.head.Revision, e.waiting, nil
}

func (e *Engine) commit() {
	e.mu.Lock()
	current, result := e.waiting, e.newest
	e.waiting = &group{writes: NewCommit()}
	e.mu.Unlock()

	current.done = true
	writes := current.writes
	// Even a transaction that changes nothing needs the undo: its answer says that the file holds what it has read.
	if !e.undo.IsEmpty() {
		writes = NewCommit()
		writes.absorb(e.undo)
		writes.absorb(current.writes)
		writes.Head = result.head
	}
	if writes.IsEmpty() {
		return
	}
	err := e.backend.Commit(writes)

	e.mu.Lock()
	defer e.mu.Unlock()
	if err != nil {
		if e.failures.Add(1); errors.Is(err, store.ErrInDoubt) {
			e.undo.absorb(e.durable.undoing(writes))
		}
		// The transactions that ran meanwhile built on the failed ones.
		current.err = fmt.Errorf("write to the store: %w", err)
		e.waiting.done, e.waiting.err = true, current.err
		e.waiting, e.newest = &group{writes: NewCommit()}, e.durable
		return
	}
	e.durable, e.undo = result, NewCommit()
	e.show(result)
}

// Close implements store.Store.
func (e *Engine) Close() error {
	e.committing.Lock()
	defer e.committing.Unlock()
	e.mu.Lock()
	wasClosed := e.closed
	e.closed = true
	last := e.waiting
	e.mu.Unlock()
	if wasClosed {
		return nil
	}
	e.commit()
	var undoErr, statusErr error
	if !e.undo.IsEmpty() {
		undoErr = last.err
	}
	if e.status != nil {
		statusErr = e.status.Close()
	}
	return errors.Join(undoErr, statusErr, e.backend.Close())
}
