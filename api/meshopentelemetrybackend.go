package api

import "strings"

// MeshOpenTelemetryBackendType is the type of [MeshOpenTelemetryBackend].
const MeshOpenTelemetryBackendType Type = "MeshOpenTelemetryBackend"

// MeshOpenTelemetryBackend is a collector that logs, traces and metrics can share.
type MeshOpenTelemetryBackend struct {
	Endpoint *CollectorEndpoint `json:"endpoint,omitempty"`
	// Protocol is grpc if absent.
	Protocol string                `json:"protocol,omitempty" enum:"grpc,http"`
	Env      *CollectorEnvironment `json:"env,omitempty"`
}

// CollectorEndpoint is where a collector listens.
type CollectorEndpoint struct {
	Address *string `json:"address,omitempty"`
	Port    *uint32 `json:"port,omitempty" min:"1" max:"65535"`
	Path    string  `json:"path,omitempty"`
}

// CollectorEnvironment says how far a proxy's OTEL_* variables count.
type CollectorEnvironment struct {
	Mode                 string `json:"mode,omitempty" enum:"Disabled,Optional,Required" default:"Optional"`
	Precedence           string `json:"precedence,omitempty" enum:"ExplicitFirst,EnvFirst" default:"EnvFirst"`
	AllowSignalOverrides *bool  `json:"allowSignalOverrides,omitempty"`
}

// Collector is how a policy names an OpenTelemetry collector: exactly one field is set.
type Collector struct {
	Endpoint   string        `json:"endpoint,omitempty"`
	BackendRef *CollectorRef `json:"backendRef,omitempty"`
}

// CollectorRef picks the oldest MeshOpenTelemetryBackend that has these labels.
type CollectorRef struct {
	Kind   string            `json:"kind" enum:"MeshOpenTelemetryBackend"`
	Labels map[string]string `json:"labels,omitzero"`
}

// IsSpec implements [Spec].
func (*MeshOpenTelemetryBackend) IsSpec() {}

func meshOpenTelemetryBackendDescriptor() *Descriptor {
	return &Descriptor{
		Type: MeshOpenTelemetryBackendType, Plural: "meshopentelemetrybackends", ShortName: "motb", MeshScoped: true, Namespaced: true,
		Flow:      FlowDown | FlowUp,
		NewSpec:   func() Spec { return &MeshOpenTelemetryBackend{} },
		NewStatus: func() Spec { return &ConditionStatus{} },
		check:     checkMeshOpenTelemetryBackend,
		Effect:    "they send it the logs and spans of the policies that name it",
	}
}

func checkMeshOpenTelemetryBackend(root field, r *Resource) {
	backend, f := r.Spec.(*MeshOpenTelemetryBackend), root.at("spec").at("endpoint")
	if backend.Env != nil && backend.Env.Mode != "Disabled" {
		root.at("spec").at("env").ignored("their proxies read no OTEL_* variables, and use the endpoint alone")
	}
	if backend.Endpoint == nil {
		return
	}
	if address := backend.Endpoint.Address; address != nil {
		checkHost(f.at("address"), *address)
	}
	switch path := backend.Endpoint.Path; {
	case path == "":
	case backend.Protocol != "http":
		f.at("path").invalidf("may be set only with protocol http")
	case !strings.HasPrefix(path, "/") || strings.ContainsAny(path, "?#"):
		f.at("path").invalidf("must start with / and have no query or fragment")
	}
}

func checkCollector(f field, collector Collector) {
	switch {
	case (collector.Endpoint == "") == (collector.BackendRef == nil):
		f.invalidf("needs either endpoint or backendRef")
	case collector.BackendRef != nil:
		checkAnySet(f.at("backendRef"), "labels", len(collector.BackendRef.Labels) > 0)
	case strings.ContainsAny(collector.Endpoint, "/?#"):
		f.at("endpoint").invalidf("must be HOST:PORT, not a URL")
	default:
		checkServer(f.at("endpoint"), collector.Endpoint, 4317)
	}
}
