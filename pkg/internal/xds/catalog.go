package xds

import (
	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/store"
)

// catalog holds what is built from the store for the connected proxies, and knows
// which of it a change makes stale. Nothing is rebuilt until a stream asks, so a
// slow proxy skips the versions in between. Server.mu guards it.
type catalog struct {
	index    *policy.Index
	encoder  *envoy.Encoder
	revision api.Revision
	watchers policy.Watchlist[*product]
	// endpoints are shared by all the proxies that use a cluster.
	endpoints map[endpointsKey]*endpointSet
}

// product is something built.
type product struct {
	fresh  bool
	topics policy.Topics
	// onStale is given the first revision that may be the reason.
	onStale func(since api.Revision)
}

type endpointsKey struct {
	mesh, cluster string
}

type endpointSet struct {
	product
	endpointsKey
	// former are the topics that it had before.
	former   policy.Topics
	users    map[*stream]bool
	resource *envoy.Resource
	// problems says why some endpoints are left out.
	problems []string
}

func newCatalog() *catalog {
	return &catalog{index: policy.NewIndex(), encoder: envoy.NewEncoder(), watchers: policy.Watchlist[*product]{}, endpoints: map[endpointsKey]*endpointSet{}}
}

// update moves to a later snapshot, and tells each product that it makes stale.
func (c *catalog) update(state store.Snapshot, tell func(*api.Resource, []policy.Topic)) {
	for _, topic := range c.index.Trace(state, tell) {
		for p := range c.watchers[topic] {
			if p.fresh {
				p.fresh = false
				p.onStale(c.revision + 1)
			}
		}
	}
	c.revision = state.Cursor().Revision
}

// watch marks a product fresh until one of the topics changes.
func (c *catalog) watch(p *product, topics policy.Topics) {
	if p.fresh = true; !topics.Equal(p.topics) {
		c.watchers.Remove(p, p.topics)
		c.watchers.Add(p, topics)
	}
	p.topics = topics
}

// useEndpoints returns a set that may be stale.
func (c *catalog) useEndpoints(user *stream, cluster string) *endpointSet {
	key := endpointsKey{user.key.Mesh, cluster}
	set := c.endpoints[key]
	if set == nil {
		set = &endpointSet{endpointsKey: key, users: map[*stream]bool{}}
		set.onStale = func(since api.Revision) {
			for user := range set.users {
				user.endpointsMoved(set, since)
			}
		}
		c.endpoints[key] = set
	}
	set.users[user] = true
	return set
}

func (c *catalog) freshen(set *endpointSet) error {
	if set.fresh {
		return nil
	}
	// A name that is not ours gets no addresses, which at least ends the warming of its cluster.
	var endpoints plain.Endpoints
	var topics []policy.Topic
	to, ok := plain.ParseDestination(set.cluster)
	if ok {
		endpoints, topics = c.index.Endpoints(set.mesh, to)
	}
	// Callers hear later than their ingress or egress that a service has gone. It keeps the last endpoints until it drops the cluster.
	if isPassage := to.Kind == plain.Entering || to.Kind == plain.Leaving; !isPassage || !endpoints.IsEmpty() || set.resource == nil {
		resource, err := c.encoder.Endpoints(set.cluster, endpoints)
		if err != nil {
			return err
		}
		set.resource, set.problems = resource, endpoints.Problems
		if endpoints.IsEmpty() {
			set.problems = append(set.problems, set.cluster+" has no ready endpoint, so what is sent to it fails")
		}
	}
	set.former = set.topics
	c.watch(&set.product, policy.Topics{topics})
	return nil
}

func (c *catalog) releaseEndpoints(user *stream, set *endpointSet) {
	if delete(set.users, user); len(set.users) == 0 {
		c.watch(&set.product, nil)
		delete(c.endpoints, set.endpointsKey)
	}
}
