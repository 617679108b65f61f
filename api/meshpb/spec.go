// Package meshpb holds the specs of meshes and proxies, which travel as protobuf.
package meshpb

// IsSpec implements api.Spec.
func (*Mesh) IsSpec() {}

// IsSpec implements api.Spec.
func (*Dataplane) IsSpec() {}

// IsSpec implements api.Spec.
func (*DataplaneInsight) IsSpec() {}

// IsSpec implements api.Spec.
func (*ZoneIngress) IsSpec() {}

// IsSpec implements api.Spec.
func (*ZoneEgress) IsSpec() {}

// IsSpec implements api.Spec.
func (*ZoneIngressInsight) IsSpec() {}

// IsSpec implements api.Spec.
func (*ZoneEgressInsight) IsSpec() {}

// IsSpec implements api.Spec.
func (*MeshInsight) IsSpec() {}

// IsSpec implements api.Spec.
func (*ServiceInsight) IsSpec() {}
