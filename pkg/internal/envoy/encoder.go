// Package envoy spells plain configuration as Envoy's resources. It makes no
// decisions. Its output is deterministic, because Envoy drains a listener whose
// lists merely change their order.
package envoy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/netip"
	"runtime"
	"sync"
	"weak"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// Resource is one encoded xDS resource with what it refers to. It is shared and must not be changed.
type Resource struct {
	Name string
	// Version is a hash of Payload.
	Version string
	Payload *anypb.Any
	// Needs is the name that Envoy subscribes to before it uses this resource:
	// the endpoints of a cluster, or the routes of a listener. It may be empty.
	Needs string
	// Clusters are those that a listener or a route sends traffic to.
	Clusters []string
}

// Config is the resources of one proxy by name, less its endpoints.
type Config struct {
	Clusters, Listeners, Routes map[string]*Resource
}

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
	config := &Config{Clusters: map[string]*Resource{}, Listeners: map[string]*Resource{}, Routes: map[string]*Resource{}}
	for _, c := range proxy.Clusters {
		resource, err := e.Cluster(c)
		if err != nil {
			return nil, err
		}
		config.Clusters[resource.Name] = resource
	}
	for _, l := range proxy.Listeners {
		if err := e.addListener(config, l); err != nil {
			return nil, err
		}
	}
	return config, nil
}

// Cluster encodes one cluster.
func (e *Encoder) Cluster(c plain.Cluster) (*Resource, error) {
	message, err := cluster(c)
	if err != nil {
		return nil, err
	}
	return e.encode(Resource{Name: message.GetName(), Needs: message.GetName()}, message)
}

// Endpoints encodes the addresses of a cluster.
func (e *Encoder) Endpoints(clusterName string, addresses []netip.AddrPort) (*Resource, error) {
	return e.encode(Resource{Name: clusterName}, loadAssignment(clusterName, addresses))
}

// addListener names a listener and its routes after the socket alone, so that
// whatever else changes is a change in place.
func (e *Encoder) addListener(config *Config, l plain.Listener) error {
	name := l.Address.String()
	described := Resource{Name: name}
	if l.HTTP == nil {
		described.Clusters = []string{l.TCP.To.String()}
	} else {
		routes, err := e.encode(Resource{Name: name, Clusters: clustersOf(l.HTTP.Routes)}, routeConfiguration(name, l.HTTP.Routes))
		if err != nil {
			return err
		}
		config.Routes[name], described.Needs = routes, name
	}
	message, err := listener(name, l)
	if err != nil {
		return err
	}
	config.Listeners[name], err = e.encode(described, message)
	return err
}

// validated is a message with Envoy's own rules. One breach would make Envoy reject the whole response.
type validated interface {
	proto.Message
	Validate() error
}

func pack(message validated) (*anypb.Any, error) {
	if err := message.Validate(); err != nil {
		return nil, err
	}
	packed := &anypb.Any{}
	return packed, anypb.MarshalFrom(packed, message, proto.MarshalOptions{Deterministic: true})
}

func (e *Encoder) encode(resource Resource, message validated) (*Resource, error) {
	var err error
	if resource.Payload, err = pack(message); err != nil {
		return nil, fmt.Errorf("%s: %w", resource.Name, err)
	}
	hash := sha256.New()
	hash.Write([]byte(resource.Payload.GetTypeUrl()))
	hash.Write(resource.Payload.GetValue())
	resource.Version = hex.EncodeToString(hash.Sum(nil)[:16])

	e.mu.Lock()
	defer e.mu.Unlock()
	if existing := e.shared[resource.Version].Value(); existing != nil {
		return existing, nil
	}
	e.shared[resource.Version] = weak.Make(&resource)
	runtime.AddCleanup(&resource, e.forget, resource.Version)
	return &resource, nil
}

func (e *Encoder) forget(version string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.shared[version].Value() == nil {
		delete(e.shared, version)
	}
}
