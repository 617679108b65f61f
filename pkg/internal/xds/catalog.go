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
	watchers map[policy.Topic]map[*product]bool
	// endpoints are shared by all the proxies that use a cluster.
	endpoints map[endpointsKey]*endpointSet
}

// product is something built, and who is to hear when it goes stale.
type product struct {
	fresh bool
	// former are the topics that it had before.
	topics, former []policy.Topic
	users          map[*stream]bool
}

type endpointsKey struct {
	mesh, cluster string
}

type endpointSet struct {
	product
	resource *envoy.Resource
	// problems says why some endpoints are left out.
	problems []string
}

func newCatalog() *catalog {
	return &catalog{
		index: policy.NewIndex(), encoder: envoy.NewEncoder(),
		watchers: map[policy.Topic]map[*product]bool{}, endpoints: map[endpointsKey]*endpointSet{},
	}
}

// update moves to a later snapshot, and calls affected for each stream that it concerns.
func (c *catalog) update(state store.Snapshot, tell func(*api.Resource, []policy.Topic), affected func(*stream)) {
	for _, topic := range c.index.Trace(state, tell) {
		for p := range c.watchers[topic] {
			if !p.fresh {
				continue
			}
			p.fresh = false
			for user := range p.users {
				affected(user)
			}
		}
	}
	c.revision = state.Cursor().Revision
}

// watch marks a product fresh until one of the topics changes.
func (c *catalog) watch(p *product, topics []policy.Topic) {
	for _, topic := range p.topics {
		if delete(c.watchers[topic], p); len(c.watchers[topic]) == 0 {
			delete(c.watchers, topic)
		}
	}
	for _, topic := range topics {
		if c.watchers[topic] == nil {
			c.watchers[topic] = map[*product]bool{}
		}
		c.watchers[topic][p] = true
	}
	p.fresh, p.topics, p.former = true, topics, p.topics
}

func (c *catalog) useEndpoints(user *stream, cluster string) (*envoy.Resource, error) {
	key := endpointsKey{user.key.Mesh, cluster}
	set := c.endpoints[key]
	if set == nil {
		set = &endpointSet{product: product{users: map[*stream]bool{}}}
		c.endpoints[key] = set
	}
	if set.users[user] = true; set.fresh {
		return set.resource, nil
	}
	// A name that is not ours gets no addresses, which at least ends the warming of its cluster.
	var endpoints plain.Endpoints
	var topics []policy.Topic
	to, ok := plain.ParseDestination(cluster)
	if ok {
		endpoints, topics = c.index.Endpoints(key.mesh, to)
	}
	// Callers hear later than their ingress or egress that a service has gone. It keeps the last endpoints until it drops the cluster.
	if isPassage := to.Kind == plain.Entering || to.Kind == plain.Leaving; !isPassage || !endpoints.IsEmpty() || set.resource == nil {
		resource, err := c.encoder.Endpoints(cluster, endpoints)
		if err != nil {
			return nil, err
		}
		set.resource, set.problems = resource, endpoints.Problems
		if endpoints.IsEmpty() {
			set.problems = append(set.problems, cluster+" has no ready endpoint, so what is sent to it fails")
		}
	}
	c.watch(&set.product, topics)
	return set.resource, nil
}

// problemsWithEndpoints is about a cluster that the user has taken with useEndpoints.
func (c *catalog) problemsWithEndpoints(user *stream, cluster string) []string {
	return c.endpoints[endpointsKey{user.key.Mesh, cluster}].problems
}

func (c *catalog) releaseEndpoints(user *stream, cluster string) {
	key := endpointsKey{user.key.Mesh, cluster}
	if set := c.endpoints[key]; set != nil {
		if delete(set.users, user); len(set.users) == 0 {
			c.watch(&set.product, nil)
			delete(c.endpoints, key)
		}
	}
}
