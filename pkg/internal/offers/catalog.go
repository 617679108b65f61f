package offers

import (
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/store"
)

// catalog holds the offer of each service, and works one out again only when what it was made from changes.
type catalog struct {
	index    *policy.Index
	state    store.Snapshot
	entries  map[api.Key]entry
	watchers policy.Watchlist[api.Key]
	// sorted remembers what names returned, until that changes.
	sorted map[api.Type][]string
}

type entry struct {
	policy.Offer
	topics []policy.Topic
}

func newCatalog() *catalog {
	return &catalog{index: policy.NewIndex(), entries: map[api.Key]entry{}, watchers: policy.Watchlist[api.Key]{}, sorted: map[api.Type][]string{}}
}

// update moves to a later snapshot, and returns the types of proxy whose offers have changed in more than a number of instances.
func (c *catalog) update(state store.Snapshot) (changed map[api.Type]bool, recounted bool) {
	stale := map[api.Key]bool{}
	for _, topic := range c.index.Update(state) {
		for key := range c.watchers[topic] {
			stale[key] = true
		}
	}
	for _, current := range store.Diff(c.state, state,
		api.DataplaneType, api.ZoneIngressType, api.MeshServiceType, api.MeshMultiZoneServiceType, api.MeshExternalServiceType) {
		if current == nil {
			continue
		}
		for _, key := range policy.ServicesOf(current) {
			if _, known := c.entries[key]; !known {
				stale[key] = true
			}
		}
	}
	c.state = state
	changed = map[api.Type]bool{}
	for key := range stale {
		before := c.entries[key]
		after := c.refresh(key)
		if !slices.EqualFunc(before.Instances, after.Instances, func(a, b policy.Instances) bool { return a.ID == b.ID }) {
			changed[api.ZoneIngressType] = true
		} else if !slices.EqualFunc(before.Instances, after.Instances, func(a, b policy.Instances) bool { return a.Count == b.Count }) {
			recounted = true
		}
		if !slices.Equal(before.Ingress, after.Ingress) {
			changed[api.ZoneIngressType], c.sorted[api.ZoneIngressType] = true, nil
		}
		if !slices.Equal(before.Egress, after.Egress) {
			changed[api.ZoneEgressType], c.sorted[api.ZoneEgressType] = true, nil
		}
	}
	return changed, recounted
}

func inOrder(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

func (c *catalog) refresh(key api.Key) entry {
	c.watchers.Remove(key, policy.Topics{c.entries[key].topics})
	var e entry
	e.Offer, e.topics = c.index.Offer(key)
	e.Ingress, e.Egress = inOrder(e.Ingress), inOrder(e.Egress)
	c.watchers.Add(key, policy.Topics{e.topics})
	if c.entries[key] = e; len(e.topics) == 0 {
		delete(c.entries, key)
	}
	return e
}

// names returns, in order, those that a type of proxy is to serve.
func (c *catalog) names(typ api.Type) []string {
	if c.sorted[typ] != nil {
		return c.sorted[typ]
	}
	var names []string
	for _, e := range c.entries {
		if typ == api.ZoneEgressType {
			names = append(names, e.Egress...)
		} else {
			names = append(names, e.Ingress...)
		}
	}
	c.sorted[typ] = inOrder(names)
	return c.sorted[typ]
}
