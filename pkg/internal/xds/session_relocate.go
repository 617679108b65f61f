package xds

import (
	"fmt"
	"runtime"
	"sync"
	"weak"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// relocated is a resource as a transport other than ADS sends it. It has the version of its original.
type relocated struct {
	envoy.Resource
	// json is set for REST.
	json []byte
}

type relocation struct {
	version   string
	transport envoy.Transport
}

// relocator rewrites each version once per transport, for as long as any proxy holds it.
type relocator struct {
	mu     sync.Mutex
	shared map[relocation]weak.Pointer[relocated]
}

// newRelocator allocates it apart from the sessions, or its cleanups would keep them and all that they hold.
func newRelocator() *relocator {
	return &relocator{shared: map[relocation]weak.Pointer[relocated]{}}
}

func (r *relocator) relocate(resource *envoy.Resource, to envoy.Transport) (*relocated, error) {
	key := relocation{resource.Version, to}
	r.mu.Lock()
	existing := r.shared[key].Value()
	r.mu.Unlock()
	if existing != nil {
		return existing, nil
	}
	made := &relocated{Resource: *resource}
	if made.Payload, _ = envoy.Relocate(resource.Payload, to.Source); to == envoy.REST {
		var err error
		if made.json, err = protojson.Marshal(made.Payload); err != nil {
			return nil, fmt.Errorf("%s has no form in JSON: %w", resource.Name, err)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shared[key] = weak.Make(made)
	runtime.AddCleanup(made, r.forget, key)
	return made, nil
}

func (r *relocator) forget(key relocation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shared[key].Value() == nil {
		delete(r.shared, key)
	}
}
