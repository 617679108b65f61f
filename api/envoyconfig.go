package api

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/internal/meshca"
	"github.com/kds-mesh/kds/internal/rawconfig"
)

// EnvoyConfigType is the type of [EnvoyConfig]. Kuma does not have it.
const EnvoyConfigType Type = "EnvoyConfig"

// EnvoyConfig gives proxies Envoy's own resources, besides those of the mesh. It
// stands alone: it may name only what it holds, services of the mesh, and Secrets.
type EnvoyConfig struct {
	TargetRef TargetRef       `json:"targetRef"`
	Listeners []EnvoyResource `json:"listeners,omitzero"`
	Routes    []EnvoyResource `json:"routes,omitzero"`
	Clusters  []EnvoyCluster  `json:"clusters,omitzero"`
	Endpoints []EnvoyResource `json:"endpoints,omitzero"`
	Secrets   []EnvoyResource `json:"secrets,omitzero"`
}

// EnvoyResource is a message of Envoy's, as the JSON that its author wrote. A
// data source in a certificate or a secret may also be {"secret": NAME}.
type EnvoyResource struct{ json.RawMessage }

// KnownFields implements shape.Open.
func (*EnvoyResource) KnownFields() reflect.Type { return reflect.TypeFor[struct{}]() }

// EnvoyCluster is a cluster of Envoy's, which may also have the member backendRef.
type EnvoyCluster struct{ json.RawMessage }

type clusterFields struct {
	BackendRef *ServicePortRef `json:"backendRef,omitempty"`
}

// ServicePortRef points at a port of a service.
type ServicePortRef struct {
	TargetRef
	Port *uint32 `json:"port,omitempty" min:"1" max:"65535"`
}

// KnownFields implements shape.Open.
func (*EnvoyCluster) KnownFields() reflect.Type { return reflect.TypeFor[clusterFields]() }

// Backend returns the service that gives the cluster its endpoints and its TLS, or nil.
func (c EnvoyCluster) Backend() *BackendRef {
	var fields clusterFields
	if json.Unmarshal(c.RawMessage, &fields) != nil || fields.BackendRef == nil {
		return nil
	}
	return &BackendRef{TargetRef: fields.BackendRef.TargetRef, Port: fields.BackendRef.Port}
}

// IsSpec implements [Spec].
func (*EnvoyConfig) IsSpec() {}

// Target implements [Policy].
func (c *EnvoyConfig) Target() *TargetRef { return &c.TargetRef }

// Destinations implements [Policy].
func (*EnvoyConfig) Destinations() []TargetRef { return nil }

func envoyConfigDescriptor() *Descriptor {
	return policyDescriptor(EnvoyConfigType, "envoyconfigs", "ec", func() Spec { return &EnvoyConfig{} }, checkEnvoyConfig).
		applied("they give it to the proxies that it selects. Kuma does not have it")
}

func checkEnvoyConfig(root field, r *Resource) {
	spec, f := r.Spec.(*EnvoyConfig), root.at("spec")
	checkTarget(root, r, false)
	if len(spec.Listeners)+len(spec.Clusters) == 0 {
		f.warnf("has no effect without listeners or clusters")
	}
	for i, cluster := range spec.Clusters {
		if ref, at := cluster.Backend(), f.at("clusters").index(i).at("backendRef"); ref != nil {
			checkMembers(at, reflect.ValueOf(*ref))
			checkBackendRef(at, *ref)
		}
	}
	text, err := MarshalSpec(spec)
	if err != nil {
		f.invalidf("holds something that is not JSON")
		return
	}
	config, problems := rawconfig.Compile(text)
	for _, p := range problems {
		if p.Warning {
			f.at(p.Field).warnf("%s", p.Reason)
		} else {
			f.at(p.Field).invalidf("%s", p.Reason)
		}
	}
	if config == nil {
		return
	}
	for _, use := range config.SecretUses {
		switch {
		case !referencePattern.MatchString(use.Name):
			f.at(use.Field).invalidf("must be the name of a Secret: lower-case letters, digits, '-', '_' and '.'")
		case meshca.IsKeySecret(use.Name):
			f.at(use.Field).invalidf("is a key of the mesh itself, which no proxy gets")
		}
	}
}

func (c *EnvoyConfig) holdsSecret() bool {
	return slices.ContainsFunc(c.Clusters, func(r EnvoyCluster) bool { return envoyproto.HoldsCredential("", r.RawMessage) }) ||
		slices.ContainsFunc(slices.Concat(c.Listeners, c.Routes, c.Endpoints, c.Secrets), func(r EnvoyResource) bool {
			return envoyproto.HoldsCredential("", r.RawMessage)
		})
}
