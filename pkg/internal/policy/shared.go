package policy

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unique"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// maxCalls bounds the calls that an index remembers. With more it starts again, which drops those of proxies that have gone.
const maxCalls = 20_000

// class is the proxies that differ in nothing which the policies of an outbound usually ask about.
type class struct {
	id unique.Handle[string]
	// member stands for them all. It has nothing of any one of them.
	member  *api.Resource
	general []*api.Resource
}

type callKey struct {
	class             unique.Handle[string]
	kind, name, pairs string
	port              uint32
}

// call is what an outbound to one service does in every proxy of a class. It must not be changed.
type call struct {
	called  service
	err     error
	handler plain.Handler
	// with has the clusters, secrets, identities and problems that come with the handler.
	with plain.Proxy
	// isPersonal is set if it asked about the proxy after all, and so holds for none.
	isPersonal bool
	// unconcerned are the types whose outbound hook need not run.
	unconcerned []api.Type
	// topics are what a proxy depends on for it, and expiry those and what the class does.
	topics, expiry []Topic
}

// calls remembers each until one of its topics changes.
type calls struct {
	byKey    map[callKey]*call
	expiring Watchlist[callKey]
	// merges counts the outbounds whose policies have been merged.
	merges int
}

func (c *calls) remember(key callKey, made *call) {
	if c.byKey == nil || len(c.byKey) == maxCalls {
		c.byKey, c.expiring = map[callKey]*call{}, Watchlist[callKey]{}
	}
	c.byKey[key] = made
	c.expiring.Add(key, Topics{made.expiry})
}

func (c *calls) expire(changed Topic) {
	for key := range c.expiring[changed] {
		c.expiring.Remove(key, Topics{c.byKey[key].expiry})
		delete(c.byKey, key)
	}
}

// Merges counts the outbounds whose policies have been merged so far.
func (x *Index) Merges() int { return x.calls.merges }

// Compose is Build for many proxies. It merges the policies of an outbound once for all
// that are alike, so its results share memory. Pause is called after each such merge,
// and may let others use the index. The result is of the index as it is in the end.
func (x *Index) Compose(key api.Key, pause func()) (*plain.Proxy, Topics) {
	b := x.newSharingBuilder(key)
	if b.class != nil && pause != nil {
		moves := x.moves
		for _, outbound := range b.proxy.Spec.(*meshpb.Dataplane).GetNetworking().GetOutbound() {
			if _, isNew := x.callOf(b.class, outbound); isNew {
				pause()
			}
		}
		if x.moves != moves {
			b = x.newSharingBuilder(key)
		}
	}
	proxy := b.build()
	return proxy, append(b.sharedTopics, b.sortedDependencies())
}

func (x *Index) newSharingBuilder(key api.Key) *builder {
	b := x.newBuilder(key)
	if b.selectGeneral(); b.proxy != nil && key.Type == api.DataplaneType {
		b.class = classOf(b.proxy, b.general)
	}
	return b
}

func classOf(proxy *api.Resource, general []*api.Resource) *class {
	networking := &meshpb.Networking{}
	id := []string{proxy.Mesh, proxy.Zone(), proxy.Namespace(), "sidecar"}
	if proxy.Spec.(*meshpb.Dataplane).GetNetworking().GetGateway() != nil {
		networking.Gateway, id[3] = &meshpb.Gateway{}, "gateway"
	}
	c := &class{member: &api.Resource{
		Key:    api.Key{Type: api.DataplaneType, Mesh: proxy.Mesh},
		Labels: map[string]string{api.ZoneLabel: proxy.Zone(), api.NamespaceLabel: proxy.Namespace()}, Spec: &meshpb.Dataplane{Networking: networking},
	}}
	// Most policies that select few proxies are about their inbounds, and must not split a class.
	for _, policy := range general {
		if policy.Type == api.MeshTLSType || len(policy.Spec.(api.Policy).Destinations()) > 0 {
			c.general = append(c.general, policy)
		}
	}
	slices.SortFunc(c.general, func(x, y *api.Resource) int { return x.Compare(y.Key) })
	for _, policy := range c.general {
		id = append(id, string(policy.Type), policy.Name, strconv.FormatUint(uint64(policy.Version), 10))
	}
	c.id = unique.Make(strings.Join(id, "\x00"))
	return c
}

// selectsByClass reports whether a target takes either all the proxies of a class or none.
func selectsByClass(target api.TargetRef) bool {
	return target.Kind == api.KindMesh || target.Kind == api.KindMeshHTTPRoute ||
		target.Kind == api.KindDataplane && target.Name == "" && target.SectionName == "" && len(target.Labels) == 0
}

func (c *class) keyOf(outbound *meshpb.Outbound) callKey {
	joined := func(pairs map[string]string) string {
		var text []byte
		for _, key := range slices.Sorted(maps.Keys(pairs)) {
			text = strconv.AppendQuote(strconv.AppendQuote(text, key), pairs[key])
		}
		return string(text)
	}
	if ref := outbound.GetBackendRef(); ref != nil {
		return callKey{c.id, "ref " + ref.GetKind(), ref.GetName(), joined(ref.GetLabels()), ref.GetPort()}
	}
	key := callKey{class: c.id, name: outbound.GetTags()[meshpb.ServiceTag]}
	if len(outbound.GetTags()) > 1 || key.name == "" {
		key.pairs = joined(outbound.GetTags())
	}
	return key
}

func (x *Index) callOf(c *class, outbound *meshpb.Outbound) (made *call, isNew bool) {
	key := c.keyOf(outbound)
	if known := x.calls.byKey[key]; known != nil {
		return known, false
	}
	b := &builder{Index: x, proxy: c.member, general: c.general, topics: map[Topic]bool{}, clusters: map[plain.Destination]plain.Cluster{}}
	made = &call{}
	if made.called, made.err = b.calledService(outbound); made.err == nil {
		made.handler = b.handler(made.called)
		made.unconcerned = b.unconcernedWith(made.called)
	}
	made.with, made.isPersonal, made.topics = b.result, b.isPersonal, b.sortedDependencies()
	made.with.Clusters = slices.Collect(maps.Values(b.clusters))
	made.expiry = append(slices.Clip(made.topics), Topic{policiesFor, inventory.Term{Mesh: c.member.Mesh}})
	for _, policy := range c.general {
		made.expiry = append(made.expiry, topicOf(policy.Key))
	}
	x.calls.remember(key, made)
	return made, true
}

// adopt gives the proxy all that comes with the shared call of an outbound. It returns nil if there is none.
func (b *builder) adopt(outbound *meshpb.Outbound) *call {
	if b.class == nil {
		return nil
	}
	shared, _ := b.callOf(b.class, outbound)
	if shared.isPersonal {
		return nil
	}
	b.sharedTopics = append(b.sharedTopics, shared.topics)
	for _, cluster := range shared.with.Clusters {
		b.clusters[cluster.Destination] = cluster
	}
	for _, id := range shared.with.Identities {
		if !b.hasIdentity(id.Name) {
			id.URIs = b.dataplaneURIs()
			b.result.Identities = append(b.result.Identities, id)
		}
	}
	for _, secret := range shared.with.Secrets {
		b.addSecret(secret)
	}
	for _, problem := range shared.with.Problems {
		b.problemf("%s", problem)
	}
	return shared
}

// sortedDependencies lets a caller see cheaply that they are as before.
func (b *builder) sortedDependencies() []Topic {
	topics := b.dependencies()
	slices.SortFunc(topics, func(x, y Topic) int {
		if kind := cmp.Or(cmp.Compare(x.subject, y.subject), cmp.Compare(x.Facet, y.Facet)); kind != 0 {
			return kind
		}
		return cmp.Or(strings.Compare(x.Key, y.Key), strings.Compare(x.Value, y.Value), strings.Compare(x.Mesh, y.Mesh))
	})
	return topics
}
