package api

import (
	"slices"
	"strings"
)

//go:generate go run ../internal/gather policies *Descriptor
//go:generate go run ./internal/typetable ../docs/types.md

// Types is an immutable table of descriptors.
type Types struct {
	ordered []*Descriptor
	byType  map[Type]*Descriptor
}

// NewTypes returns the table of every type that kds knows.
func NewTypes() *Types {
	// A type stands after those that it refers to: a peer without batches gets
	// them in this order. Policies, which nothing refers to, need no line here:
	// go generate lists every descriptor that has none.
	return newTypes(slices.Concat([]*Descriptor{
		meshDescriptor(),
		zoneDescriptor(),
		rolloutPlanDescriptor(),
		configDescriptor(),
		globalSecretDescriptor(),
		secretDescriptor(),
		meshPhaseDescriptor(),
		zoneIngressDescriptor(),
		zoneEgressDescriptor(),
		workloadDescriptor(),
		dataplaneDescriptor(),
		hostnameGeneratorDescriptor(),
		meshServiceDescriptor(),
		meshExternalServiceDescriptor(),
		meshMultiZoneServiceDescriptor(),
		meshZoneAddressDescriptor(),
		meshIdentityDescriptor(),
		meshTrustDescriptor(),
		meshOpenTelemetryBackendDescriptor(),
		meshHTTPRouteDescriptor(),
		meshTCPRouteDescriptor(),
	}, policies(), []*Descriptor{
		envoyConfigDescriptor(),
		zoneInsightDescriptor(),
		dataplaneInsightDescriptor(),
		zoneIngressInsightDescriptor(),
		zoneEgressInsightDescriptor(),
		meshInsightDescriptor(),
		serviceInsightDescriptor(),
	}))
}

func newTypes(descriptors []*Descriptor) *Types {
	types := &Types{ordered: descriptors, byType: map[Type]*Descriptor{}}
	for _, d := range descriptors {
		types.byType[d.Type] = d
	}
	return types
}

// All returns the descriptors in a fixed order.
func (t *Types) All() []*Descriptor { return slices.Clone(t.ordered) }

// Get returns the descriptor of a type, or nil.
func (t *Types) Get(typ Type) *Descriptor { return t.byType[typ] }

// Find returns the descriptor that a user means by a type, plural or short name
// in any case, or nil.
func (t *Types) Find(name string) *Descriptor {
	for _, d := range t.ordered {
		for _, spelling := range []string{string(d.Type), d.Plural, d.PluralAlias, d.ShortName} {
			if spelling != "" && strings.EqualFold(spelling, name) {
				return d
			}
		}
	}
	return nil
}
