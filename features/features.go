// Package features names what a KDS peer can do beyond the protocol's core.
//
// Each side announces its features when a stream opens, in gRPC metadata and in
// node metadata. A link uses those that both announced.
package features

import (
	"maps"
	"slices"
)

// MetadataKey is the gRPC metadata key, and the field of node metadata, that lists features.
const MetadataKey = "features"

// The features that kds knows.
const (
	// HashSuffix: synced names end in a hash of their origin. Without it, names
	// go down as written and the global stores a zone's as <zone>.<name>.
	HashSuffix = "hash-suffix"
	// ZonePingHealth: the zone calls HealthCheck, and the global ends its streams
	// when it stops. Without it, only keepalive finds a dead zone.
	ZonePingHealth = "zone-ping-health"
	// ProducerPolicyFlow: the zone gets other zones' producer policies.
	ProducerPolicyFlow = "producer-policy-flow"
	// OptionalTopLevelTargetRef: the zone gets policies that have no spec.targetRef.
	OptionalTopLevelTargetRef = "optional-top-level-target-ref"
	// HostnameGeneratorMultiZoneSelector: the zone gets HostnameGenerators that
	// select MeshMultiZoneServices.
	HostnameGeneratorMultiZoneSelector = "hg-mz-selector"
	// ZoneToken: the zone gets the public keys that verify Kuma's zone tokens.
	ZoneToken = "zone-token"
	// Batches: the responses of all types up to one revision are chunked to fit
	// the message limit, committed together and acknowledged once, and a new
	// stream resumes from a cursor. Without it, each response stands alone.
	Batches = "kds-batches"
	// EnvoyConfig: resources of that type sync. Without it, neither end asks for
	// or answers for the type, and each keeps what it has.
	EnvoyConfig = "kds-envoy-config"
	// Watermark: the zone reports how far its proxies are, and follows the global
	// through the phases of a change of mTLS. It needs Batches. Without it, the
	// zone's proxies are unknown, and a phase halts for them.
	Watermark = "kds-watermark"
)

// Features is a set of feature names. The zero value is empty.
type Features map[string]bool

// Of returns the set of the given names.
func Of(names ...string) Features {
	set := make(Features, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// Supported returns the features of this release.
func Supported() Features {
	return Of(HashSuffix, ZonePingHealth, ProducerPolicyFlow, OptionalTopLevelTargetRef, HostnameGeneratorMultiZoneSelector, ZoneToken, Batches, EnvoyConfig, Watermark)
}

// HasFeature reports whether the set holds the feature.
func (f Features) HasFeature(name string) bool { return f[name] }

// Negotiate returns the features of f that a peer announced too.
func (f Features) Negotiate(announced ...string) Features {
	shared := Features{}
	for _, name := range announced {
		if f[name] {
			shared[name] = true
		}
	}
	if !shared[Batches] {
		delete(shared, Watermark)
	}
	return shared
}

// Names returns the features in order.
func (f Features) Names() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(name string) bool { return !f[name] })
}
