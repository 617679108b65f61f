// Package systempb holds the specs of zones and secrets, which travel as protobuf.
package systempb

// IsSpec implements api.Spec.
func (*Secret) IsSpec() {}

// IsSpec implements api.Spec.
func (*Zone) IsSpec() {}

// IsSpec implements api.Spec.
func (*ZoneInsight) IsSpec() {}

// IsEnabled reports whether the zone's resources are passed on to other zones.
func (x *Zone) IsEnabled() bool { return x.GetEnabled() == nil || x.GetEnabled().GetValue() }

// IsSpec implements api.Spec.
func (*Config) IsSpec() {}
