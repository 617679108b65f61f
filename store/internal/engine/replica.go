package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/internal/membership"
	"github.com/kds-mesh/kds/store"
)

// lineagePatience bounds the catching up before a cursor is judged.
const lineagePatience = 5 * time.Second

// Log is a backend that several processes write to. It is called from one goroutine at a time.
type Log interface {
	// Read returns what others have committed since the last call.
	Read() (News, error)
	// Write locks all other writers out, gives decide what Read would return, and commits its result unless that is nil.
	Write(decide func(News) *Commit) error
	// Abandon is told that the log cannot be followed any more. All later calls must fail.
	Abandon(cause error)
}

// News is what a Log has that its reader lacks. Its Head is zero if that has not changed.
type News struct {
	*Commit
	// IsWhole means that it is all that the log holds. It is so after every break of the connection.
	IsWhole bool
	// Admit says why the owner of a context may not write. Within Write that holds until the commit.
	Admit func(context.Context) error
}

// Replica implements store.Store on a Log. A transaction runs once, under the log's
// lock and after catching up. Those that wait together share a commit. Only what the
// log has confirmed is published, so a commit in doubt comes back as news or not at all.
type Replica struct {
	published
	log       Log
	status    *merged
	committed broadcast.Signal
	wake      chan struct{}
	stopped   chan struct{}

	mu     sync.Mutex
	queue  []*request
	closed bool

	// Only run touches these.
	current *state
	// needsEpoch is set after a break, in which the log may have lost revisions that others have seen.
	needsEpoch bool
}

// request is a transaction or, without change, a wish to catch up.
type request struct {
	ctx    context.Context //nolint:containedctx // that of the caller who waits
	change func(store.Tx) error
	done   chan struct{}

	revision api.Revision
	err      error
	panicked any
}

// OpenReplica loads a store and its status store, and begins a new epoch.
func OpenReplica(ctx context.Context, types *api.Types, resources, status Log) (*Replica, error) {
	shared, err := openMerged(types, status)
	if err != nil {
		return nil, err
	}
	r := &Replica{log: resources, status: shared, wake: make(chan struct{}, 1), stopped: make(chan struct{}), current: newState(types, NewCommit())}
	r.show(r.current)
	go r.run()
	// The lock is not held while all is loaded.
	if err = r.Confirm(ctx); err == nil {
		_, err = r.Update(ctx, func(store.Tx) error { return nil })
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// Status implements store.Store.
func (r *Replica) Status() store.Store { return r.status }

// Committed returns a channel that is closed at the next commit of any replica, even one of records alone.
func (r *Replica) Committed() <-chan struct{} { return r.committed.Next() }

// InLineage implements store.Store. A replica that is behind the cursor catches up first.
func (r *Replica) InLineage(cursor store.Cursor) bool {
	if head := r.latest.Load().head; cursor.Identity == head.Identity && cursor.Revision > head.Revision {
		ctx, cancel := context.WithTimeout(context.Background(), lineagePatience)
		defer cancel()
		_ = r.Confirm(ctx) // if it fails, the cursor is not known to be in the lineage
	}
	return r.published.InLineage(cursor)
}

// Wake says that the log of resources may have news.
func (r *Replica) Wake() { loop.Wake(r.wake) }

// WakeStatus says that the log of status may have news.
func (r *Replica) WakeStatus() { loop.Wake(r.status.wake) }

// Confirm returns once Snapshot holds all that any replica had committed when it was called.
func (r *Replica) Confirm(ctx context.Context) error {
	waiting, err := r.enqueue(ctx, nil)
	if err != nil {
		return err
	}
	select {
	case <-waiting.done:
		return waiting.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Update implements store.Store.
func (r *Replica) Update(ctx context.Context, change func(store.Tx) error) (api.Revision, error) {
	waiting, err := r.enqueue(ctx, change)
	if err != nil {
		return 0, err
	}
	if <-waiting.done; waiting.panicked != nil {
		panic(waiting.panicked)
	}
	if waiting.err != nil {
		return 0, waiting.err
	}
	return waiting.revision, nil
}

func (r *Replica) enqueue(ctx context.Context, change func(store.Tx) error) (*request, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, store.ErrClosed
	}
	waiting := &request{ctx: ctx, change: change, done: make(chan struct{})}
	r.queue = append(r.queue, waiting)
	r.Wake()
	return waiting, nil
}

func (r *Replica) run() {
	defer close(r.stopped)
	for closed := false; !closed; {
		<-r.wake
		r.mu.Lock()
		group := r.queue
		r.queue, closed = nil, r.closed
		r.mu.Unlock()
		if closed && len(group) == 0 {
			return
		}
		err := r.serve(group)
		for _, waiting := range group {
			// A refusal that rests on a transaction which was then lost does not stand either.
			if err != nil && (waiting.err == nil || !errors.Is(err, store.ErrInDoubt)) {
				waiting.err = err
			}
			close(waiting.done)
		}
	}
}

func (r *Replica) serve(group []*request) error {
	for _, waiting := range group {
		if waiting.change != nil {
			return r.write(group)
		}
	}
	news, err := r.log.Read()
	if err != nil {
		return err
	}
	return r.catchUp(news)
}

func (r *Replica) write(group []*request) error {
	var result *state
	var behind error
	err := r.log.Write(func(news News) *Commit {
		if behind = r.catchUp(news); behind != nil {
			return nil
		}
		newest, writes := r.current, NewCommit()
		if r.needsEpoch {
			newest = newest.clone()
			newest.head = newest.head.started()
		}
		for _, waiting := range group {
			if t := waiting.runOn(newest, news.Admit); t != nil {
				writes.absorb(t.writes)
				newest = t.state
			}
		}
		if newest == r.current {
			return nil
		}
		writes.Head, result = newest.head, newest
		return writes
	})
	if err = errors.Join(behind, err); err != nil {
		r.failures.Add(1)
	} else if result != nil {
		r.needsEpoch = false
		r.publish(result)
	}
	return err
}

// runOn returns the transaction if it has written anything.
func (q *request) runOn(base *state, admit func(context.Context) error) *tx {
	if q.change == nil {
		return nil
	}
	if q.err = errors.Join(q.ctx.Err(), admit(q.ctx)); q.err != nil {
		return nil
	}
	defer func() { q.panicked = recover() }() // it belongs to the caller's goroutine
	var t *tx
	if t, q.err = transact(base, q.change); q.err != nil {
		return nil
	}
	if q.revision = t.head.Revision; t.writes.IsEmpty() {
		return nil
	}
	return t
}

func (r *Replica) catchUp(news News) error {
	if !news.IsWhole && news.Head.Identity == "" {
		if news.Head = r.current.head; news.IsEmpty() {
			return nil
		}
	}
	if held := r.current.head; held.Identity != "" && !news.Head.holds(held.cursorAt(held.Revision)) {
		r.log.Abandon(membership.ErrRewound)
		return errors.Join(store.ErrUnavailable, membership.ErrRewound)
	}
	next := r.current.clone()
	if news.IsWhole {
		r.needsEpoch = true
		next.markMissing(news.Commit)
	}
	next.head = news.Head
	for key, change := range news.Entries {
		switch old := next.entry(key); {
		case change == nil && old != nil:
			next.forget(*old)
		case change == nil:
		case old == nil || old.Resource.Version != change.Resource.Version: // readers tell changes by pointer
			next.set(*change)
		}
	}
	for name, value := range news.Records {
		next.setRecord(name, value)
	}
	r.publish(next)
	return nil
}

// markMissing adds to whole the removal of all that s has besides.
func (s *state) markMissing(whole *Commit) {
	s.byKey.Scan(func(held store.Change) bool {
		if whole.Entries[held.Resource.Key] == nil {
			whole.Entries[held.Resource.Key] = nil
		}
		return true
	})
	s.records.Scan(func(held record) bool {
		if whole.Records[held.name] == nil {
			whole.Records[held.name] = nil
		}
		return true
	})
}

func (r *Replica) publish(result *state) {
	r.current = result
	r.show(result)
	r.committed.Notify()
}

// Close implements store.Store. It leaves the logs open.
func (r *Replica) Close() error {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.Wake()
	<-r.stopped
	return r.status.Close()
}
