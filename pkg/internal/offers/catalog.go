package offers

import (
	"maps"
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
	watchers map[policy.Topic]map[api.Key]bool
}

type entry struct {
	policy.Offer
	topics []policy.Topic
}

func newCatalog() *catalog {
	return &catalog{index: policy.NewIndex(), entries: map[api.Key]entry{}, watchers: map[policy.Topic]map[api.Key]bool{}}
}

// update moves to a later snapshot, and returns the types of proxy whose offers have changed.
func (c *catalog) update(state store.Snapshot) map[api.Type]bool {
	stale := map[api.Key]bool{}
	for _, topic := range c.index.Update(state) {
		maps.Copy(stale, c.watchers[topic])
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
	changed := map[api.Type]bool{}
	for key := range stale {
		before := c.entries[key]
		after := c.refresh(key)
		if !slices.Equal(before.Ingress, after.Ingress) || !slices.EqualFunc(before.Instances, after.Instances, sameInstances) {
			changed[api.ZoneIngressType] = true
		}
		if !slices.Equal(before.Egress, after.Egress) {
			changed[api.ZoneEgressType] = true
		}
	}
	return changed
}

func sameInstances(a, b policy.Instances) bool {
	return a.Count == b.Count && maps.Equal(a.Tags, b.Tags)
}

func (c *catalog) refresh(key api.Key) entry {
	for _, topic := range c.entries[key].topics {
		if delete(c.watchers[topic], key); len(c.watchers[topic]) == 0 {
			delete(c.watchers, topic)
		}
	}
	var e entry
	e.Offer, e.topics = c.index.Offer(key)
	slices.Sort(e.Ingress)
	slices.Sort(e.Egress)
	for _, topic := range e.topics {
		if c.watchers[topic] == nil {
			c.watchers[topic] = map[api.Key]bool{}
		}
		c.watchers[topic][key] = true
	}
	if c.entries[key] = e; len(e.topics) == 0 {
		delete(c.entries, key)
	}
	return e
}

// names returns those that a type of proxy is to serve.
func (c *catalog) names(typ api.Type) map[string]bool {
	names := map[string]bool{}
	for _, e := range c.entries {
		offered := e.Ingress
		if typ == api.ZoneEgressType {
			offered = e.Egress
		}
		for _, name := range offered {
			names[name] = true
		}
	}
	return names
}
