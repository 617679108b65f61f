package mux

import (
	"fmt"
	"slices"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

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

type response = discoveryv3.DeltaDiscoveryResponse

type request = discoveryv3.DeltaDiscoveryRequest

func itemSize(item *reconcile.Item) int {
	return len(item.ID.Name) + len(item.Version) + len(item.Payload.GetValue()) + entryOverhead
}

// chunker packs a delta into responses of one type each, of at most limit bytes
// unless one item is larger.
type chunker struct {
	limit     int
	responses []*response
	// size is that of the last response.
	size int
}

func (c *chunker) roomFor(typ api.Type, size int) *response {
	if last := len(c.responses) - 1; last >= 0 && c.responses[last].GetTypeUrl() == string(typ) && c.size+size <= c.limit {
		c.size += size
		return c.responses[last]
	}
	c.responses, c.size = append(c.responses, &response{TypeUrl: string(typ)}), envelopeSize+size
	return c.responses[len(c.responses)-1]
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
	for _, typ := range types {
		for _, item := range delta.Items {
			if item.ID.Type == typ {
				r := c.roomFor(typ, itemSize(item))
				r.Resources = append(r.Resources, &discoveryv3.Resource{Name: item.ID.Name, Version: item.Version, Resource: item.Payload})
			}
		}
		for _, id := range delta.Removed {
			if id.Type == typ {
				r := c.roomFor(typ, len(id.Name)+entryOverhead)
				r.RemovedResources = append(r.RemovedResources, id.Name)
			}
		}
	}
	if len(c.responses) == 0 {
		c.roomFor(types[0], 0)
	}
	return c
}

// addMark ends a batch. Ties that do not fit into one message go ahead in others.
func (c *chunker) addMark(mark batchMark) {
	typ := api.Type(c.responses[len(c.responses)-1].GetTypeUrl())
	text := encodeMark(mark)
	if len(text)+envelopeSize > c.limit {
		for _, tie := range splitTies(mark.Ties, max((c.limit-envelopeSize)/1500, 1)) {
			c.roomFor(typ, c.limit).SystemVersionInfo = encodeMark(batchMark{Ties: []reconcile.Tie{tie}, More: true})
		}
		mark.Ties = nil
		text = encodeMark(mark)
	}
	c.roomFor(typ, len(text)).SystemVersionInfo = text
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

// names lists what a response carries.
func names(r *response) []reconcile.ItemID {
	typ := api.Type(r.GetTypeUrl())
	var ids []reconcile.ItemID
	for _, resource := range r.GetResources() {
		ids = append(ids, reconcile.ItemID{Type: typ, Name: resource.GetName()})
	}
	for _, name := range r.GetRemovedResources() {
		ids = append(ids, reconcile.ItemID{Type: typ, Name: name})
	}
	return ids
}
