// Package meshpb holds the specs of meshes and proxies, which travel as protobuf.
package meshpb

// IsSpec implements api.Spec.
func (*Mesh) IsSpec() {}

// IsSpec implements api.Spec.
func (*Dataplane) IsSpec() {}

// IsSpec implements api.Spec.
func (*DataplaneInsight) IsSpec() {}
