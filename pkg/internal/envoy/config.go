package envoy

import (
	"iter"

	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/internal/envoyproto"
)

// Type is a type of xDS resource.
type Type = envoyproto.Type

// Reference names a resource.
type Reference = envoyproto.Reference

// VersionLength is that of each Resource.Version.
const VersionLength = 32

// Resource is one encoded xDS resource with what it refers to. It is shared and must not be changed.
type Resource struct {
	Name string
	// Version is a hash of Payload.
	Version string
	Payload *anypb.Any
	// Needs is what Envoy subscribes to before it uses this resource.
	Needs []Reference
	// Clusters are those that it sends traffic to.
	Clusters []string
	// Sockets are those that a listener binds.
	Sockets []envoyproto.Socket
}

// Config is the resources of one proxy by type and name, less what changes by
// itself: the endpoints of services, and the certificates that the zone issues.
type Config [envoyproto.TypeCount]map[string]*Resource

// NewConfig returns an empty Config.
func NewConfig() *Config {
	config := &Config{}
	for t := range config {
		config[t] = map[string]*Resource{}
	}
	return config
}

// Get returns a resource, or nil. So does a nil Config.
func (c *Config) Get(reference Reference) *Resource {
	if c == nil {
		return nil
	}
	return c[reference.Type][reference.Name]
}

// Set puts a resource in, or takes it out for nil.
func (c *Config) Set(reference Reference, resource *Resource) {
	if c[reference.Type][reference.Name] = resource; resource == nil {
		delete(c[reference.Type], reference.Name)
	}
}

// All yields the resources by type, and within a type in no order.
func (c *Config) All() iter.Seq2[Reference, *Resource] {
	return func(yield func(Reference, *Resource) bool) {
		for t := range envoyproto.TypeCount {
			for name, resource := range c[t] {
				if !yield(Reference{Type: t, Name: name}, resource) {
					return
				}
			}
		}
	}
}
