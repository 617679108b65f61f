package reconcile

import (
	"maps"
	"slices"

	"github.com/kds-mesh/kds/store"
)

// rejections is what a peer has been sent and has not taken.
type rejections struct {
	byID map[ItemID]rejected
	// ties holds the transactions whose removals wait for a rejected write.
	ties []Tie
}

type rejected struct {
	Rejection
	// item is nil for a removal.
	item *Item
}

func (r *rejections) has(id ItemID) bool {
	_, found := r.byID[id]
	return found
}

func (r *rejections) settle(delta Delta, verdicts []Rejection) {
	if len(verdicts) == 0 && len(r.byID) == 0 {
		return
	}
	if r.byID == nil {
		r.byID = map[ItemID]rejected{}
	}
	sent := delta.byID()
	for id := range sent {
		delete(r.byID, id)
	}
	for _, verdict := range verdicts {
		if item, wasSent := sent[verdict.Item]; wasSent {
			r.byID[verdict.Item] = rejected{verdict, item}
		}
	}
	// A tie that the delta touched was sent again with it.
	r.ties = slices.DeleteFunc(r.ties, func(tie Tie) bool { return tie.touches(sent) })
	for _, tie := range delta.Ties {
		if open := r.openPart(tie); len(open.Written) > 0 && len(open.Removed) > 0 {
			r.ties = append(r.ties, open)
		}
	}
}

func (r *rejections) openPart(tie Tie) Tie {
	settled := func(id ItemID) bool { return !r.has(id) }
	return Tie{slices.DeleteFunc(slices.Clone(tie.Written), settled), slices.DeleteFunc(slices.Clone(tie.Removed), settled)}
}

// withTieMates adds to a delta what waits for one of its items, so that a
// correction and the removals that it held take effect together.
func (r *rejections) withTieMates(delta Delta) Delta {
	if len(r.ties) == 0 {
		return delta
	}
	present := delta.byID()
	for _, tie := range r.ties {
		if !tie.touches(present) {
			continue
		}
		for _, id := range slices.Concat(tie.Written, tie.Removed) {
			if _, found := present[id]; !found && r.has(id) {
				present[id] = r.byID[id].item
				r.present(&delta, id)
			}
		}
		delta.Ties = append(delta.Ties, tie)
	}
	return delta
}

func (r *rejections) retry(cursor store.Cursor) Delta {
	delta := Delta{Cursor: cursor, Ties: slices.Clone(r.ties)}
	for _, rejection := range r.list() {
		if !rejection.Held {
			r.present(&delta, rejection.Item)
		}
	}
	return delta
}

func (r *rejections) present(delta *Delta, id ItemID) {
	if item := r.byID[id].item; item != nil {
		delta.Items = append(delta.Items, item)
	} else {
		delta.Removed = append(delta.Removed, id)
	}
}

func (r *rejections) list() []Rejection {
	var list []Rejection
	for _, id := range slices.SortedFunc(maps.Keys(r.byID), ItemID.compare) {
		list = append(list, r.byID[id].Rejection)
	}
	return list
}
