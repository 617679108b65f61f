package simproxy

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/e2e/bench/internal/rawgrpc"
	"github.com/kds-mesh/kds/internal/envoyproto"
)

// versionField is that of a discoveryv3.Resource.
const versionField protowire.Number = 1

// Item is one version of an xDS resource.
type Item struct {
	// Encoded is the discoveryv3.Resource.
	Encoded []byte

	reference envoyproto.Reference
	needs     []envoyproto.Reference
	meets     *goal
}

// catalog holds every version that any proxy has got.
type catalog struct {
	mu    sync.RWMutex
	items map[string]*Item
}

func (c *catalog) find(encoded []byte, current *goal) (*Item, error) {
	var version []byte
	for number, value := range rawgrpc.Fields(encoded) {
		if number == versionField {
			version = value
			break
		}
	}
	c.mu.RLock()
	item := c.items[string(version)]
	c.mu.RUnlock()
	if item != nil {
		return item, nil
	}
	item, err := decode(encoded, current)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.items[string(version)] == nil {
		c.items[string(version)] = item
	}
	return c.items[string(version)], nil
}

func decode(encoded []byte, current *goal) (*Item, error) {
	var resource discoveryv3.Resource
	if err := proto.Unmarshal(encoded, &resource); err != nil {
		return nil, err
	}
	typ, isKnown := envoyproto.TypeOf(resource.GetResource().GetTypeUrl())
	message, err := resource.GetResource().UnmarshalNew()
	if err != nil || !isKnown || resource.GetVersion() == "" {
		return nil, fmt.Errorf("%q has no version, or is no xDS resource: %w", resource.GetName(), err)
	}
	item := &Item{Encoded: bytes.Clone(encoded), reference: envoyproto.Reference{Type: typ, Name: resource.GetName()}}
	if typ.IsWildcard() {
		item.needs = slices.DeleteFunc(envoyproto.References(message), func(r envoyproto.Reference) bool { return r.Type.IsWildcard() })
	}
	if current.Wants(message) {
		item.meets = current
	}
	return item, nil
}
