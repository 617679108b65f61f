package pin

import (
	"context"
	"iter"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// Synced returns a zone's store as its link is to see it. Get, Copy and From give the
// global's version of a pinned resource, and Put and Delete change that one alone.
// They also keep the version that they replace. Lists and the feed have what is served.
func Synced(s store.Store) store.Store { return &syncedStore{s} }

type syncedStore struct {
	store.Store
}

func (s *syncedStore) Snapshot() store.Snapshot { return syncedSnapshot{s.Store.Snapshot()} }

func (s *syncedStore) Update(ctx context.Context, change func(store.Tx) error) (api.Revision, error) {
	return s.Store.Update(ctx, func(tx store.Tx) error {
		synced := &syncedTx{Tx: tx, view: viewOf(tx)}
		if err := change(synced); err != nil {
			return err
		}
		if synced.hasDeleted {
			boundDeleted(tx)
		}
		return synced.err
	})
}

// view reads a state with the global's versions in the place of the pinned ones.
type view struct {
	served store.Reader
	pins   []*pin
}

func viewOf(state store.Reader) view { return view{state, load(state)} }

func (v view) pinAt(key api.Key) *pin {
	return v.first(func(p *pin) bool { return p.Key == key || p.Latest == key })
}

func (v view) first(matches func(*pin) bool) *pin {
	if i := slices.IndexFunc(v.pins, matches); i >= 0 {
		return v.pins[i]
	}
	return nil
}

func (v view) get(key api.Key) *api.Resource {
	switch p := v.pinAt(key); {
	case p == nil:
		return v.served.Get(key)
	case p.Latest == key:
		return p.latest(v.served)
	default:
		return nil
	}
}

func (v view) copyOf(peer string, typ api.Type, wireName string) *api.Resource {
	if p := v.first(func(p *pin) bool {
		return p.Latest.Type == typ && p.LatestSource.Peer == peer && p.LatestSource.Name == wireName
	}); p != nil {
		return p.latest(v.served)
	}
	if r := v.served.Copy(peer, typ, wireName); r != nil && v.pinAt(r.Key) == nil {
		return r
	}
	return nil
}

func (v view) from(peer string) iter.Seq[*api.Resource] {
	return func(yield func(*api.Resource) bool) {
		for r := range v.served.From(peer) {
			if v.pinAt(r.Key) == nil && !yield(r) {
				return
			}
		}
		for _, p := range v.pins {
			if r := p.latest(v.served); r != nil && r.Source.Peer == peer && !yield(r) {
				return
			}
		}
	}
}

type syncedSnapshot struct {
	store.Snapshot
}

func (s syncedSnapshot) Get(key api.Key) *api.Resource { return viewOf(s.Snapshot).get(key) }

func (s syncedSnapshot) From(peer string) iter.Seq[*api.Resource] {
	return viewOf(s.Snapshot).from(peer)
}

func (s syncedSnapshot) Copy(peer string, typ api.Type, wireName string) *api.Resource {
	return viewOf(s.Snapshot).copyOf(peer, typ, wireName)
}

type syncedTx struct {
	store.Tx
	view       view
	hasDeleted bool
	// err fails the transaction for Delete, which returns none.
	err error
}

func (t *syncedTx) Get(key api.Key) *api.Resource { return t.view.get(key) }

func (t *syncedTx) From(peer string) iter.Seq[*api.Resource] { return t.view.from(peer) }

func (t *syncedTx) Copy(peer string, typ api.Type, wireName string) *api.Resource {
	return t.view.copyOf(peer, typ, wireName)
}

func (t *syncedTx) Put(r *api.Resource) (outcome store.Outcome, err error) {
	before := t.Get(r.Key)
	if p := t.view.first(func(p *pin) bool { return p.covers(r) }); p != nil {
		outcome, err = outcomeOf(before, r), t.setAside(p, r)
	} else {
		outcome, err = t.Tx.Put(r)
	}
	if err != nil || outcome == store.Unchanged {
		return outcome, err
	}
	keepReplaced(t.Tx, before, r)
	return outcome, nil
}

func (t *syncedTx) setAside(p *pin, latest *api.Resource) error {
	mark(t.Tx, lastSetAside)
	return p.save(t.Tx, latest)
}

func (t *syncedTx) Delete(key api.Key) bool {
	before := t.Get(key)
	if before == nil {
		return false
	}
	if p := t.view.pinAt(key); p == nil {
		t.Tx.Delete(key)
	} else if err := t.setAside(p, nil); err != nil {
		t.err = err
	}
	t.hasDeleted = keepDeleted(t.Tx, before) || t.hasDeleted
	return true
}
