package reconcile

import (
	"iter"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// Hold keeps peers on earlier versions of some resources. All of them share it, so it must not be changed.
type Hold struct {
	// Stable holds the versions that those peers get, each with the Version that it had. Nil means none.
	Stable map[api.Key]*api.Resource
}

// HoldFunc returns the holds that apply to a peer. It runs for each peer at each
// revision, so it must be cheap, and it should return the same pointer for the same hold.
type HoldFunc func(state store.Reader, peer Peer) []*Hold

// reheld returns the keys of the holds that have begun or ended between two snapshots. The change feed does not have them.
func reheld(before, after Snapshot) map[api.Key]bool {
	if slices.Equal(before.held, after.held) {
		return nil
	}
	keys := map[api.Key]bool{}
	for _, hold := range slices.Concat(before.held, after.held) {
		if slices.Contains(before.held, hold) && slices.Contains(after.held, hold) {
			continue
		}
		for key := range hold.Stable {
			keys[key] = true
		}
	}
	return keys
}

// heldState is a state of the store as a peer under some holds is to see it.
type heldState struct {
	store.Snapshot
	holds []*Hold
}

func (h heldState) stable(key api.Key) (r *api.Resource, isHeld bool) {
	for _, hold := range h.holds {
		if r, isHeld = hold.Stable[key]; isHeld {
			break
		}
	}
	return r, isHeld
}

func (h heldState) Get(key api.Key) *api.Resource {
	if r, isHeld := h.stable(key); isHeld {
		return r
	}
	return h.Snapshot.Get(key)
}

// List yields the stable versions last, in no order.
func (h heldState) List(typ api.Type, mesh string) iter.Seq[*api.Resource] {
	return func(yield func(*api.Resource) bool) {
		for r := range h.Snapshot.List(typ, mesh) {
			if _, isHeld := h.stable(r.Key); !isHeld && !yield(r) {
				return
			}
		}
		for _, hold := range h.holds {
			for key, r := range hold.Stable {
				if r != nil && key.Type == typ && (mesh == "" || key.Mesh == mesh) && !yield(r) {
					return
				}
			}
		}
	}
}

func (h heldState) Changes(since api.Revision) (iter.Seq[store.Change], bool) {
	changes, complete := h.Snapshot.Changes(since)
	return func(yield func(store.Change) bool) {
		for change := range changes {
			if _, isHeld := h.stable(change.Resource.Key); !isHeld && !yield(change) {
				return
			}
		}
	}, complete
}
