// Package envoy spells plain configuration as Envoy's resources. It makes no
// decisions. Its output is deterministic, because Envoy drains a listener whose
// lists merely change their order.
package envoy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"weak"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// Encoder makes resources. Equal ones share their bytes for as long as any proxy
// holds them. It is safe for concurrent use.
type Encoder struct {
	mu     sync.Mutex
	shared map[string]weak.Pointer[Resource]
}

// NewEncoder returns an Encoder.
func NewEncoder() *Encoder { return &Encoder{shared: map[string]weak.Pointer[Resource]{}} }

// Config encodes the configuration of one proxy.
func (e *Encoder) Config(proxy *plain.Proxy) (*Config, error) {
	m, config := spell(proxy), NewConfig()
	if m.err != nil {
		return nil, m.err
	}
	encodeAll(e, m, config, envoyproto.Cluster, m.Clusters)
	encodeAll(e, m, config, envoyproto.Endpoints, m.Endpoints)
	encodeAll(e, m, config, envoyproto.Secret, m.Secrets)
	encodeAll(e, m, config, envoyproto.Listener, slices.Concat(m.Listeners, m.FixedListeners))
	encodeAll(e, m, config, envoyproto.Route, m.Routes)
	encodeAll(e, m, config, envoyproto.Extension, m.Extensions)
	if m.err != nil {
		return nil, m.err
	}
	return config, checkNeeds(config, proxy.Identities)
}

func encodeAll[M validated](e *Encoder, m *Messages, config *Config, t Type, messages []M) {
	for _, message := range messages {
		resource, err := e.encode(message)
		switch {
		case err != nil:
			m.fail(err)
		case config[t][resource.Name] != nil:
			m.fail(fmt.Errorf("two %s resources have the name %q", t, resource.Name))
		default:
			config[t][resource.Name] = resource
		}
	}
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
	return e.share(message, payload), nil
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
	return e.share(message, payload), nil
}

func (e *Encoder) share(message validated, payload *anypb.Any) *Resource {
	hash := sha256.New()
	hash.Write([]byte(payload.GetTypeUrl()))
	hash.Write(payload.GetValue())
	version := hex.EncodeToString(hash.Sum(nil)[:16])

	e.mu.Lock()
	existing := e.shared[version].Value()
	e.mu.Unlock()
	if existing != nil {
		return existing
	}
	// The walk of a large message is slow, so it holds no lock.
	resource := &Resource{Name: nameOf(message), Version: version, Payload: payload, Sockets: envoyproto.Sockets(message)}
	if payload.GetTypeUrl() != envoyproto.Endpoints.URL() { // they name nothing, and change the most
		for _, reference := range envoyproto.References(message) {
			if reference.Type == envoyproto.Cluster {
				resource.Clusters = append(resource.Clusters, reference.Name)
			} else {
				resource.Needs = append(resource.Needs, reference)
			}
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if existing := e.shared[version].Value(); existing != nil {
		return existing
	}
	e.shared[version] = weak.Make(resource)
	runtime.AddCleanup(resource, e.forget, version)
	return resource
}

func (e *Encoder) forget(version string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.shared[version].Value() == nil {
		delete(e.shared, version)
	}
}
