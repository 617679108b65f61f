package reconcile

import (
	"iter"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// Snapshot is what one peer should hold at one revision.
type Snapshot struct {
	state   store.Snapshot
	peer    Peer
	types   []api.Type
	filter  ResourceFilter
	isAlike func(*api.Resource) bool
	view    *view
	holds   HoldFunc
	// held are the holds that state is seen through.
	held []*Hold
}

// at returns the snapshot of another state of the store.
func (s Snapshot) at(state store.Snapshot) Snapshot {
	if s.state, s.held = state, nil; s.holds != nil {
		s.held = s.holds(state, s.peer)
	}
	if len(s.held) > 0 {
		s.state = heldState{state, s.held}
	}
	return s
}

// Items yields each item, or the reason why a resource could not be made into one.
func (s Snapshot) Items() iter.Seq2[*Item, error] {
	return func(yield func(*Item, error) bool) {
		s.claimAll()
		for r := range s.resources() {
			if e := s.entry(r); e != nil && !yield(e.item, e.err) {
				return
			}
		}
	}
}

// resources yields all resources of the snapshot's types, unfiltered.
func (s Snapshot) resources() iter.Seq[*api.Resource] {
	return func(yield func(*api.Resource) bool) {
		for _, typ := range s.types {
			for r := range s.state.List(typ, "") {
				if !yield(r) {
					return
				}
			}
		}
	}
}

// entry returns the peer's form of a resource, or nil if there is none.
func (s Snapshot) entry(r *api.Resource) *entry {
	e := s.claim(r)
	if s.rival(r, e) != nil {
		return nil
	}
	return e
}

// claim is entry, whether or not another resource has the name.
func (s Snapshot) claim(r *api.Resource) *entry {
	if r == nil || !s.filter(s.state, s.peer, r) {
		return nil
	}
	return s.view.entry(r)
}

func (s Snapshot) digest() string {
	var sum digest
	for item, err := range s.Items() {
		if err == nil {
			sum.add(item.fingerprint)
		}
	}
	return sum.String()
}

// isShared reports whether the peer can use what is worked out for any.
func (s Snapshot) isShared() bool { return s.isAlike != nil && len(s.held) == 0 && len(s.types) > 0 }
