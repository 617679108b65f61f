package reconcile

import (
	"maps"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// plan collects the writes and removals of one delta, each with the revision that caused it.
type plan struct {
	items []*Item
	// writtenAt has a revision for each item.
	writtenAt []api.Revision
	removedAt map[ItemID]api.Revision
}

func (p *plan) write(item *Item, revision api.Revision) {
	p.items, p.writtenAt = append(p.items, item), append(p.writtenAt, revision)
}

// remove takes 0 for an unknown revision.
func (p *plan) remove(id ItemID, revision api.Revision) {
	if p.removedAt == nil {
		p.removedAt = map[ItemID]api.Revision{}
	}
	p.removedAt[id] = revision
}

func (p *plan) delta(cursor store.Cursor) Delta {
	delta := Delta{Items: p.items, Cursor: cursor}
	if len(p.removedAt) == 0 {
		return delta
	}
	ties, written := map[api.Revision]Tie{}, delta.byID()
	for _, id := range slices.SortedFunc(maps.Keys(p.removedAt), ItemID.compare) {
		// Another resource may have taken over the name.
		if written[id] == nil {
			tie := ties[p.removedAt[id]]
			delta.Removed, tie.Removed = append(delta.Removed, id), append(tie.Removed, id)
			ties[p.removedAt[id]] = tie
		}
	}
	for i, item := range p.items {
		if tie, ok := ties[p.writtenAt[i]]; ok {
			tie.Written = append(tie.Written, item.ID)
			ties[p.writtenAt[i]] = tie
		}
	}
	for _, revision := range slices.Sorted(maps.Keys(ties)) {
		if len(ties[revision].Written) > 0 {
			delta.Ties = append(delta.Ties, ties[revision])
		}
	}
	return delta
}
