// Package envoy spells plain configuration as Envoy's resources. It makes no
// decisions. Its output is deterministic, because Envoy drains a listener whose
// lists merely change their order.
package envoy

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"sync/atomic"
	"weak"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// Encoder makes resources. Equal ones share their bytes for as long as any proxy
// holds them, and are not made again meanwhile. It is safe for concurrent use.
type Encoder struct {
	shared  table[string, weak.Pointer[Resource]]
	pieces  table[fingerprint, piece]
	encodes atomic.Int64
}

// NewEncoder returns an Encoder.
func NewEncoder() *Encoder {
	e := &Encoder{}
	e.shared.isGone, e.pieces.isGone = func(p weak.Pointer[Resource]) bool { return p.Value() == nil }, piece.isGone
	return e
}

// Encodes counts the resources that have been encoded so far.
func (e *Encoder) Encodes() int { return int(e.encodes.Load()) }

// Config encodes the configuration of one proxy.
func (e *Encoder) Config(proxy *plain.Proxy) (*Config, error) {
	if config := e.assemble(proxy); config != nil {
		return config, checkNeeds(config, proxy.Identities)
	}
	return e.wholeConfig(proxy)
}

func (e *Encoder) wholeConfig(proxy *plain.Proxy) (*Config, error) {
	m, config := spell(proxy), NewConfig()
	for _, r := range e.encodeMessages(m) {
		if config[r.typ][r.Name] != nil {
			m.fail(fmt.Errorf("two %s resources have the name %q", r.typ, r.Name))
		}
		config[r.typ][r.Name] = r.Resource
	}
	if m.err != nil {
		return nil, m.err
	}
	return config, checkNeeds(config, proxy.Identities)
}

type typed struct {
	typ Type
	*Resource
}

// encodeMessages returns none if the messages have a fault, or get one.
func (e *Encoder) encodeMessages(m *Messages) []typed {
	if m.err != nil {
		return nil
	}
	resources := slices.Concat(
		encodeAll(e, m, envoyproto.Cluster, m.Clusters), encodeAll(e, m, envoyproto.Endpoints, m.Endpoints),
		encodeAll(e, m, envoyproto.Secret, m.Secrets), encodeAll(e, m, envoyproto.Listener, slices.Concat(m.Listeners, m.FixedListeners)),
		encodeAll(e, m, envoyproto.Route, m.Routes), encodeAll(e, m, envoyproto.Extension, m.Extensions))
	if m.err != nil {
		return nil
	}
	return resources
}

func encodeAll[M validated](e *Encoder, m *Messages, t Type, messages []M) (resources []typed) {
	for _, message := range messages {
		resource, err := e.encode(message)
		m.fail(err)
		resources = append(resources, typed{t, resource})
	}
	return resources
}

// checkNeeds finds what Envoy would wait for without end.
func checkNeeds(config *Config, identities []plain.Identity) error {
	for owner, resource := range config.All() {
		for _, need := range resource.Needs {
			isIssued := need.Type == envoyproto.Secret && slices.ContainsFunc(identities, func(i plain.Identity) bool { return i.Name == need.Name })
			if need.Type != envoyproto.Endpoints && !isIssued && config.Get(need) == nil {
				return fmt.Errorf("%s needs %q over %s, and there is none", owner.Name, need.Name, need.Type)
			}
		}
	}
	return nil
}

// Cluster encodes one cluster.
func (e *Encoder) Cluster(c plain.Cluster) (*Resource, error) {
	m := &Messages{}
	if message := m.cluster(c); m.err == nil {
		return e.encode(message)
	}
	return nil, m.err
}

// Endpoints encodes the addresses of a cluster.
func (e *Encoder) Endpoints(clusterName string, endpoints plain.Endpoints) (*Resource, error) {
	return e.encode(loadAssignment(clusterName, endpoints))
}

// Secret encodes one secret.
func (e *Encoder) Secret(s plain.Secret) (*Resource, error) { return e.encode(secret(s)) }

// Decode makes a resource of the payload of an earlier one.
func (e *Encoder) Decode(payload *anypb.Any) (*Resource, error) {
	decoded, err := payload.UnmarshalNew()
	if err != nil {
		return nil, err
	}
	message, ok := decoded.(validated)
	if !ok {
		return nil, fmt.Errorf("%s is no xDS resource", payload.GetTypeUrl())
	}
	return e.share(payload, func(r *Resource) { r.describe(message) }), nil
}

func nameOf(message validated) string {
	switch named := message.(type) {
	case *endpointv3.ClusterLoadAssignment:
		return named.GetClusterName()
	case interface{ GetName() string }:
		return named.GetName()
	default:
		return ""
	}
}

func (e *Encoder) encode(message validated) (*Resource, error) {
	payload, err := pack(message)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", nameOf(message), err)
	}
	return e.share(payload, func(r *Resource) { r.describe(message) }), nil
}

// share calls describe only for a payload that no proxy holds.
func (e *Encoder) share(payload *anypb.Any, describe func(*Resource)) *Resource {
	e.encodes.Add(1)
	hash := sha256.New()
	hash.Write([]byte(payload.GetTypeUrl()))
	hash.Write(payload.GetValue())
	version := hex.EncodeToString(hash.Sum(nil)[:VersionLength/2])
	if existing := e.shared.get(version).Value(); existing != nil {
		return existing
	}
	// The walk of a large message is slow, so it holds no lock.
	resource := &Resource{Version: version, Payload: payload}
	describe(resource)
	return cmp.Or(e.shared.put(version, weak.Make(resource)).Value(), resource)
}

func (r *Resource) describe(message validated) {
	r.Name, r.Sockets = nameOf(message), envoyproto.Sockets(message)
	if r.Payload.GetTypeUrl() == envoyproto.Endpoints.URL() { // they name nothing, and change the most
		return
	}
	for _, reference := range envoyproto.References(message) {
		if reference.Type == envoyproto.Cluster {
			r.Clusters = append(r.Clusters, reference.Name)
		} else {
			r.Needs = append(r.Needs, reference)
		}
	}
}
