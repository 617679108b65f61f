// Package policy turns a zone's resources into the plain configuration of each
// proxy: it selects and merges policies by Kuma's rules, and resolves references.
//
// Everything that a result was computed from is returned with it as topics, and
// [Index.Update] says which topics changed. So a change costs work only for the
// proxies that it concerns. An Index is not safe for concurrent use.
//
// A build begins in build.go, and sidecar.go lays out the listeners and clusters. Routes
// and mTLS decide their shape. Each other type of policy has an applier, in the file of its name.
package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/internal/policyrole"
	"github.com/kds-mesh/kds/internal/servicetag"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/sni"
	"github.com/kds-mesh/kds/store"
)

// Topic is something that a result can depend on.
type Topic struct {
	subject subject
	inventory.Term
}

type subject uint8

const (
	// theResource is one resource by its key or, without a name, all of a type.
	theResource subject = iota
	// dataplanesWith is the Dataplanes of which a term is true.
	dataplanesWith
	// protocolOf is the protocol of a service tag.
	protocolOf
	// grpcOf is whether a service tag is gRPC.
	grpcOf
	// policiesFor is the policies that select by a term, or that may concern any proxy.
	policiesFor
	// policiesTo is the mesh-wide policies that name a destination.
	policiesTo
	// omittingHosts is the MeshRetries that avoid endpoints by tag.
	omittingHosts
	// servicesCalled is the names, labels and ports of the service resources with a display name, or of all.
	servicesCalled
	// termsOf is the state of a mesh's mTLS.
	termsOf
	// routingIn is the routing settings of a mesh.
	routingIn
	// anyDoor is whether there is an ingress of another zone, or an egress. everyDoor is where they all are.
	anyDoor
	everyDoor
	// offeredAs is what other zones' ingresses list under a service tag.
	offeredAs
	// servedAs is which ingresses and egresses serve a server name, and resourceNamed the services that have it.
	servedAs
	resourceNamed
	// subsetsOf is the routes that pick instances of a service tag.
	subsetsOf
	// listenerOf is the address and the server names of one of the zone's ingresses and egresses.
	listenerOf
	// onHost is the Dataplanes that have one address.
	onHost
	// onSocket is the Dataplanes with an inbound that callers dial at one address and port.
	onSocket
)

func named(s subject, mesh, name string) Topic {
	return Topic{s, inventory.Term{Mesh: mesh, Value: name}}
}

func topicOf(key api.Key) Topic {
	return Topic{theResource, inventory.Term{Mesh: key.Mesh, Key: string(key.Type), Value: key.Name}}
}

// Index is one snapshot of a zone's store, arranged for look-up.
type Index struct {
	state      store.Snapshot
	types      []api.Type
	appliers   []applier
	dataplanes *inventory.Inventory
	// filed holds the policies, the MeshServices, and the Dataplanes by address.
	filed inventory.Buckets[Topic]
	// protocols counts the inbounds of each service tag by protocol.
	protocols map[Topic]map[plain.Protocol]int
	// terms holds the meshes that have, or have had, mTLS.
	terms  map[string]identity.Terms
	nobody []byte
	zones
	// compiled holds the EnvoyConfigs that some proxy has needed since their last change.
	compiled map[api.Key]*compiledConfig
	calls    calls
	// moves counts the updates.
	moves int
}

// NewIndex returns an empty index.
func NewIndex() *Index {
	return &Index{
		dataplanes: inventory.New(), filed: inventory.Buckets[Topic]{}, compiled: map[api.Key]*compiledConfig{},
		protocols: map[Topic]map[plain.Protocol]int{}, terms: map[string]identity.Terms{},
		zones: newZones(), appliers: orderedAppliers(),
	}
}

// Update moves the index to a later snapshot, and returns the topics that changed.
func (x *Index) Update(state store.Snapshot) []Topic {
	return x.Trace(state, func(*api.Resource, []Topic) {})
}

// Trace is Update that also tells of each changed resource which topics it may have changed.
func (x *Index) Trace(state store.Snapshot, tell func(*api.Resource, []Topic)) []Topic {
	changed := map[Topic]bool{}
	var touched []Topic
	touch := func(topics ...Topic) {
		for _, topic := range topics {
			changed[topic] = true
		}
		touched = append(touched, topics...)
	}
	if x.types == nil {
		for _, d := range state.Types().All() {
			x.types = append(x.types, d.Type)
		}
	}
	meshes := map[string]bool{}
	for old, current := range store.Diff(x.state, state, x.types...) {
		r := cmp.Or(current, old)
		touched = nil
		touch(topicOf(r.Key), topicOf(api.Key{Type: r.Type, Mesh: r.Mesh}), topicOf(api.Key{Type: r.Type}))
		if slices.Contains(identity.Types(), r.Type) {
			meshes[cmp.Or(r.Mesh, r.Name)] = true
			touched = append(touched, named(termsOf, cmp.Or(r.Mesh, r.Name), ""))
		}
		touch(x.updateZones(old, current)...)
		switch r.Spec.(type) {
		case *meshpb.Dataplane:
			touch(x.replaceDataplane(old, current)...)
			touch(x.refile(old, current, hostTopics)...)
			touch(x.refile(old, current, socketTopics)...)
		case *api.MeshService:
			if topics := x.refile(old, current, serviceTopics); !resolvesAlike(old, current) {
				touch(topics...)
			}
		case api.Policy:
			delete(x.compiled, r.Key)
			touch(x.refile(old, current, policyTopics)...)
			touch(x.refile(old, current, omissionTopics)...)
		}
		tell(r, touched)
	}
	x.state = state
	x.moves++
	for mesh := range meshes {
		if x.updateTerms(mesh) {
			touch(named(termsOf, mesh, ""))
		}
	}
	for topic := range changed {
		x.calls.expire(topic)
	}
	return slices.Collect(maps.Keys(changed))
}

// Resource returns one of the index's snapshot, or nil.
func (x *Index) Resource(key api.Key) *api.Resource { return x.state.Get(key) }

func (x *Index) refile(old, current *api.Resource, topicsOf func(*api.Resource) []Topic) []Topic {
	var before, after []Topic
	if old != nil {
		before = topicsOf(old)
		x.filed.Remove(old, before)
	}
	if current != nil {
		after = topicsOf(current)
		x.filed.Add(current, after)
	}
	return append(before, after...)
}

func (x *Index) replaceDataplane(old, current *api.Resource) []Topic {
	x.dataplanes.Replace(old, current)
	var changed []Topic
	for _, term := range append(inventory.Terms(old), inventory.Terms(current)...) {
		changed = append(changed, Topic{dataplanesWith, term})
	}
	before := map[Topic]plain.Protocol{}
	x.countProtocols(old, -1, before)
	x.countProtocols(current, +1, before)
	for topic, protocol := range before {
		if x.protocol(topic) != protocol {
			changed = append(changed, topic)
		}
	}
	return changed
}

// countProtocols notes in before the protocol of each service at its first change.
func (x *Index) countProtocols(dataplane *api.Resource, step int, before map[Topic]plain.Protocol) {
	if dataplane == nil {
		return
	}
	for _, inbound := range dataplane.Spec.(*meshpb.Dataplane).GetNetworking().GetInbound() {
		if inbound.GetState() == meshpb.Inbound_Ignored {
			continue
		}
		x.countProtocol(named(protocolOf, dataplane.Mesh, inbound.Service()), plain.ProtocolOf(inbound.AppProtocol()), step, before)
		x.countProtocol(named(grpcOf, dataplane.Mesh, inbound.Service()), grpcOrTCP(inbound.AppProtocol()), step, before)
	}
}

func (x *Index) countProtocol(topic Topic, protocol plain.Protocol, step int, before map[Topic]plain.Protocol) {
	if _, noted := before[topic]; !noted {
		before[topic] = x.protocol(topic)
	}
	if x.protocols[topic] == nil {
		x.protocols[topic] = map[plain.Protocol]int{}
	}
	if x.protocols[topic][protocol] += step; x.protocols[topic][protocol] == 0 {
		delete(x.protocols[topic], protocol)
	}
	if len(x.protocols[topic]) == 0 {
		delete(x.protocols, topic)
	}
}

// protocol is what all inbounds of a service speak: TCP if they differ, and "" if there are none.
func (x *Index) protocol(topic Topic) plain.Protocol {
	if len(x.protocols[topic]) > 1 {
		return plain.TCP
	}
	for protocol := range x.protocols[topic] {
		return protocol
	}
	return ""
}

func serviceTopics(service *api.Resource) []Topic {
	topics := []Topic{named(servicesCalled, service.Mesh, service.DisplayName()), named(servicesCalled, service.Mesh, "")}
	for _, port := range portsOf(service) {
		topics = append(topics, named(resourceNamed, "", sni.OfResource(service, port.Port)))
	}
	return topics
}

// resolvesAlike is true when a change of a service concerns only its endpoints.
func resolvesAlike(old, current *api.Resource) bool {
	return old != nil && current != nil && maps.Equal(old.Labels, current.Labels) &&
		slices.Equal(identitiesOf(old.Mesh, old.Spec.(*api.MeshService)), identitiesOf(old.Mesh, current.Spec.(*api.MeshService))) &&
		slices.EqualFunc(old.Spec.(*api.MeshService).Ports, current.Spec.(*api.MeshService).Ports, func(a, b api.ServicePort) bool {
			return a.Name == b.Name && a.Port == b.Port && a.AppProtocol == b.AppProtocol
		})
}

// policyTopics files a policy by whom it selects if that narrows anything, or else by what it is to.
func policyTopics(r *api.Resource) []Topic {
	policy := r.Spec.(api.Policy)
	term := selectorTerm(r.Mesh, policy.Target().OrMesh())
	everywhere := []Topic{{policiesFor, term}}
	if term.Facet != inventory.Any || len(policy.Destinations()) == 0 || policyrole.ConfiguresInbounds(policy) {
		return everywhere
	}
	var topics []Topic
	for _, ref := range policy.Destinations() {
		name := cmp.Or(ref.Name, ref.Labels[api.DisplayNameLabel])
		if ref.Kind != api.KindMeshService || name == "" {
			return everywhere
		}
		topics = append(topics, named(policiesTo, r.Mesh, name))
		if tag, ok := servicetag.Parse(name); ok {
			topics = append(topics, named(policiesTo, r.Mesh, tag.Name))
		}
	}
	return topics
}
