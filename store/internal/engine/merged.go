package engine

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/store"
)

const mergeDelay = 200 * time.Millisecond

// merged is the status store of a Replica. A write never waits for the log, and
// reaches the other replicas a little later. Of two writes to one key the later
// stays, unless a former leader made it. Each replica counts its own revisions.
type merged struct {
	*Engine
	log Log
	// wake is for the news of others, and written for the own.
	wake, written chan struct{}
	stop          func()
	stopped       chan struct{}

	unsentMu sync.Mutex
	unsent   *Commit
	// authors has the context in which each unsent entry was written.
	authors map[api.Key]context.Context
}

func openMerged(types *api.Types, log Log) (*merged, error) {
	local, err := open(types, unkept{NewCommit()})
	if err != nil {
		return nil, err
	}
	m := &merged{
		Engine: local, log: log, wake: make(chan struct{}, 1), written: make(chan struct{}, 1), stopped: make(chan struct{}),
		unsent: NewCommit(), authors: map[api.Key]context.Context{},
	}
	if err := m.receive(); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	m.stop = stop
	go m.run(ctx)
	return m, nil
}

// Update implements store.Store.
func (m *merged) Update(ctx context.Context, change func(store.Tx) error) (api.Revision, error) {
	return m.Engine.Update(ctx, func(t store.Tx) error {
		if err := change(t); err != nil || t.(*tx).refusal != nil || t.(*tx).writes.IsEmpty() {
			return err
		}
		m.unsentMu.Lock()
		defer m.unsentMu.Unlock()
		for key, change := range t.(*tx).writes.Entries {
			if change != nil { // forgetting a tombstone is each replica's own affair
				m.unsent.Entries[key], m.authors[key] = change, ctx
			}
		}
		m.unsent.absorb(&Commit{Records: t.(*tx).writes.Records})
		loop.Wake(m.written)
		return nil
	})
}

func (m *merged) run(ctx context.Context) {
	defer close(m.stopped)
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			_ = m.send() // status is not worth failing a stop for while the log is away
			return
		case <-m.wake:
			_ = m.receive() // the log wakes this again when it is back
		case <-m.written:
			if due == nil {
				due = time.After(mergeDelay)
			}
		case <-due:
			if due = nil; m.send() != nil {
				due = time.After(statusDelay)
			}
		}
	}
}

func (m *merged) receive() error {
	news, err := m.log.Read()
	if err == nil {
		m.merge(news)
	}
	return err
}

func (m *merged) send() error {
	var sent *Commit
	err := m.log.Write(func(news News) *Commit {
		m.merge(news)
		m.unsentMu.Lock()
		defer m.unsentMu.Unlock()
		if m.unsent.IsEmpty() {
			return nil
		}
		sent, m.unsent = m.unsent, NewCommit()
		rows := &Commit{Entries: make(map[api.Key]*store.Change, len(sent.Entries)), Records: sent.Records}
		for key, change := range sent.Entries {
			if rows.Entries[key] = change; change.Deleted {
				rows.Entries[key] = nil
			}
		}
		return rows
	})
	m.unsentMu.Lock()
	defer m.unsentMu.Unlock()
	if err != nil && sent != nil {
		sent.absorb(m.unsent)
		m.unsent = sent
	}
	maps.DeleteFunc(m.authors, func(key api.Key, _ context.Context) bool { return m.unsent.Entries[key] == nil })
	return err
}

// merge takes in what others wrote, except where an own write is still to be sent and is not older.
func (m *merged) merge(news News) {
	// It fails only once the store is closed.
	_, _ = m.Engine.Update(context.Background(), func(local store.Tx) error {
		t := local.(*tx)
		m.unsentMu.Lock()
		defer m.unsentMu.Unlock()
		// A leader loses its place only with its connection, so the news that tells of it is whole, and undoes these here too.
		maps.DeleteFunc(m.unsent.Entries, func(key api.Key, _ *store.Change) bool { return news.Admit(m.authors[key]) != nil })
		if news.IsWhole {
			t.markMissing(news.Commit)
		}
		for key, change := range news.Entries {
			if own := m.unsent.Entries[key]; own != nil && (change == nil || !change.Resource.Modified.After(own.Resource.Modified)) {
				continue
			}
			delete(m.unsent.Entries, key)
			if change == nil {
				t.Delete(key)
			} else if held := t.Get(key); held == nil || !held.Modified.Equal(change.Resource.Modified) || held.Source != change.Resource.Source {
				change.Resource.Version = t.revision
				t.write(*change)
			}
		}
		for name, value := range news.Records {
			if _, isOwn := m.unsent.Records[name]; !isOwn {
				t.SetRecord(name, value)
			}
		}
		return nil
	})
}

// Close sends what is left, if the log takes it.
func (m *merged) Close() error {
	m.stop()
	<-m.stopped
	return m.Engine.Close()
}
