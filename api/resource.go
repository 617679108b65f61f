// Package api defines the resources of kds: their types, their validation and
// their encodings.
//
// Each type has one [Descriptor], from which its REST path, its name in kdsctl,
// its schema and its direction of sync follow. A [Resource] that came from a
// store is shared between goroutines and must not be changed: [Resource.Clone]
// it first.
package api

import (
	"cmp"
	"maps"
	"strings"
	"time"
)

// Type names a kind of resource, such as "MeshTimeout".
type Type string

// Revision numbers the transactions of one store, from 1.
type Revision uint64

// DefaultMesh is the mesh of a resource that names none.
const DefaultMesh = "default"

// Key identifies a resource within a store. Mesh is empty for a type that is
// not mesh-scoped.
type Key struct {
	Type Type   `json:"type"`
	Mesh string `json:"mesh,omitempty"`
	Name string `json:"name"`
}

// String gives the form that messages use, such as "meshtimeout/slow".
func (k Key) String() string {
	text := strings.ToLower(string(k.Type)) + "/" + k.Name
	if k.Mesh != "" && k.Mesh != DefaultMesh {
		text += " in mesh " + k.Mesh
	}
	return text
}

// Compare orders keys by type, mesh and name.
func (k Key) Compare(other Key) int {
	if k.Type != other.Type {
		return cmp.Compare(k.Type, other.Type)
	}
	if k.Mesh != other.Mesh {
		return strings.Compare(k.Mesh, other.Mesh)
	}
	return strings.Compare(k.Name, other.Name)
}

// Spec is the body or the status of a resource: a pointer to a struct of this
// package, or to a message of meshpb or systempb.
type Spec interface {
	IsSpec()
}

// Source says where a synced copy came from. It is zero for a resource that was
// written to the process that holds it.
type Source struct {
	// Peer is the zone's name on the global, and "global" in a zone.
	Peer string
	// Name and Version are what the peer called the item on the wire.
	Name, Version string
}

// Resource is one object of any type.
type Resource struct {
	Key
	Labels map[string]string
	Spec   Spec
	// Status is nil unless the type has one and it is set.
	Status Spec
	Source Source

	// The store sets these. Version is the revision of the last write.
	Version           Revision
	Created, Modified time.Time

	// Unresolved is worked out for each answer of the REST API. It is neither stored nor synced.
	Unresolved []Unresolved

	foreign *foreignSpec
}

// Unresolved is a reference that leads nowhere.
type Unresolved struct {
	// Field is a path in the Universal form.
	Field  string `json:"field"`
	Reason string `json:"reason"`
}

// Clone returns a copy with labels of its own. Spec and Status are still
// shared: replace them, do not edit them.
func (r *Resource) Clone() *Resource {
	clone := *r
	clone.Labels = make(map[string]string, len(r.Labels)+3)
	maps.Copy(clone.Labels, r.Labels)
	return &clone
}

// DisplayName is the name as its author wrote it, without the suffix that sync
// or a namespace adds.
func (r *Resource) DisplayName() string { return cmp.Or(r.Labels[DisplayNameLabel], r.Name) }

// WrittenName is the name in the process that the resource was written to. Of a
// synced copy with a namespace, only a proxy says if that name did without it.
func (r *Resource) WrittenName() string {
	if r.Namespace() != "" && r.DisplayName() != r.Name && r.Labels[PlainNameLabel] == "" {
		return r.DisplayName() + "." + r.Namespace()
	}
	return r.DisplayName()
}

// Zone is the zone that the resource was written in, or "".
func (r *Resource) Zone() string { return r.Labels[ZoneLabel] }

// IsOwnedByKubernetes reports whether this process has taken the resource from its own cluster.
func (r *Resource) IsOwnedByKubernetes() bool {
	return r.Source.Peer == "" && r.Labels[OwnerLabel] == OwnerKubernetes
}

// Namespace is the Kubernetes namespace that the resource was written for, or "".
func (r *Resource) Namespace() string { return r.Labels[NamespaceLabel] }
