package mux

import (
	"fmt"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/reconcile"
)

const (
	// envelopeSize is room for all of a message but its items and its mark.
	envelopeSize = 1 << 10
	// entryOverhead covers the tags, lengths and type URL around one item or name.
	entryOverhead = 96
	// preferredChunk keeps the buffers of one send small.
	preferredChunk = 1 << 20
)

func itemSize(item *reconcile.Item) int {
	return len(item.ID.Name) + len(item.Version) + len(item.Payload.GetValue()) + entryOverhead
}

// chunker packs a delta into responses of one type each, of at most limit bytes
// unless one item is larger.
type chunker struct {
	limit int
	parts []*part
	// size is that of the last response.
	size int
}

func (c *chunker) roomFor(typ api.Type, size int) *part {
	if last := len(c.parts) - 1; last >= 0 && c.parts[last].typ == typ && c.size+size <= c.limit {
		c.size += size
		return c.parts[last]
	}
	c.parts, c.size = append(c.parts, &part{typ: typ}), envelopeSize+size
	return c.parts[len(c.parts)-1]
}

// withoutOversized takes out of a delta each item that no message can hold, and
// the removals of the same change, so that they fail alone and by name.
func withoutOversized(delta reconcile.Delta, limit int) (reconcile.Delta, []reconcile.Rejection) {
	isOversized := func(item *reconcile.Item) bool { return envelopeSize+itemSize(item) > limit }
	if !slices.ContainsFunc(delta.Items, isOversized) {
		return delta, nil
	}
	var unsent []reconcile.Rejection
	waiting := map[reconcile.ItemID]bool{}
	for _, item := range delta.Items {
		if !isOversized(item) {
			continue
		}
		unsent = append(unsent, reconcile.Rejection{Item: item.ID, Reason: fmt.Sprintf(
			"not sent: its %d bytes exceed the message limit of %d", envelopeSize+itemSize(item), limit)})
		for _, tie := range delta.Ties {
			if !slices.Contains(tie.Written, item.ID) {
				continue
			}
			for _, id := range tie.Removed {
				waiting[id] = true
				unsent = append(unsent, reconcile.Rejection{Item: id, Reason: fmt.Sprintf("is not deleted until %s, of the same change, can be sent", item.ID)})
			}
		}
	}
	delta.Items = slices.DeleteFunc(slices.Clone(delta.Items), isOversized)
	delta.Removed = slices.DeleteFunc(slices.Clone(delta.Removed), func(id reconcile.ItemID) bool { return waiting[id] })
	return delta, unsent
}

// pack returns at least one response. Within a type, removals come last: a peer
// without batches then never lacks both an item and its replacement.
func pack(delta reconcile.Delta, types []api.Type, limit int) *chunker {
	c := &chunker{limit: limit}
	runs := runsOfOneType(delta.Items)
	for _, typ := range types {
		for _, run := range runs {
			if run[0].ID.Type == typ {
				c.addRun(run)
			}
		}
		for _, id := range delta.Removed {
			if id.Type == typ {
				p := c.roomFor(typ, len(id.Name)+entryOverhead)
				p.removed = append(p.removed, id.Name)
			}
		}
	}
	if len(c.parts) == 0 {
		c.roomFor(types[0], 0)
	}
	return c
}

func runsOfOneType(items []*reconcile.Item) (runs [][]*reconcile.Item) {
	for start, end := 0, 1; start < len(items); end++ {
		if end == len(items) || items[end].ID.Type != items[start].ID.Type {
			runs, start = append(runs, items[start:end]), end
		}
	}
	return runs
}

// addRun copies no list, unless a response takes items of several runs.
func (c *chunker) addRun(run []*reconcile.Item) {
	var p *part
	start := 0
	for i, item := range run {
		if next := c.roomFor(item.ID.Type, itemSize(item)); next != p {
			p, start = next, i
		}
		if len(p.items) == i-start {
			p.items = run[start : i+1 : i+1]
		} else {
			p.items = append(p.items, item)
		}
	}
}

// addMark ends a batch. Ties that do not fit into one message go ahead in others.
func (c *chunker) addMark(mark batchMark) {
	typ := c.parts[len(c.parts)-1].typ
	text := encodeMark(mark)
	if len(text)+envelopeSize > c.limit {
		for _, tie := range splitTies(mark.Ties, max((c.limit-envelopeSize)/1500, 1)) {
			c.roomFor(typ, c.limit).mark = encodeMark(batchMark{Ties: []reconcile.Tie{tie}, More: true})
		}
		mark.Ties = nil
		text = encodeMark(mark)
	}
	c.roomFor(typ, len(text)).mark = text
}

// splitTies spells ties as parts with at most size names on each side. An empty
// part starts each tie; joinTies is the reverse.
func splitTies(ties []reconcile.Tie, size int) []reconcile.Tie {
	var parts []reconcile.Tie
	for _, tie := range ties {
		parts = append(parts, reconcile.Tie{})
		for i := 0; i < max(len(tie.Written), len(tie.Removed)); i += size {
			window := func(ids []reconcile.ItemID) []reconcile.ItemID { return ids[min(i, len(ids)):min(i+size, len(ids))] }
			parts = append(parts, reconcile.Tie{Written: window(tie.Written), Removed: window(tie.Removed)})
		}
	}
	return parts
}

func joinTies(ties, parts []reconcile.Tie) []reconcile.Tie {
	for _, part := range parts {
		if len(ties) == 0 || len(part.Written)+len(part.Removed) == 0 {
			ties = append(ties, reconcile.Tie{})
		}
		last := &ties[len(ties)-1]
		last.Written, last.Removed = append(last.Written, part.Written...), append(last.Removed, part.Removed...)
	}
	return ties
}
