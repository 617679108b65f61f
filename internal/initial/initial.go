// Package initial holds the policies that a new Mesh starts with.
package initial

import (
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
)

// Policies returns the policies that a new Mesh starts with, less the
// types in its skipCreatingInitialPolicies. They are Kuma's, by name and by
// content, and carry no labels.
func Policies(mesh *api.Resource) []*api.Resource {
	spec, _ := mesh.Spec.(*meshpb.Mesh)
	skipped := spec.GetSkipCreatingInitialPolicies()
	var policies []*api.Resource
	add := func(typ api.Type, prefix string, policy api.Policy) {
		if !slices.Contains(skipped, "*") && !slices.Contains(skipped, string(typ)) {
			policies = append(policies, &api.Resource{Key: api.Key{Type: typ, Mesh: mesh.Name, Name: prefix + "-" + mesh.Name}, Spec: policy})
		}
	}
	add(api.MeshTimeoutType, "mesh-timeout-all", defaultSidecarTimeouts())
	add(api.MeshTimeoutType, "mesh-gateways-timeout-all", defaultGatewayTimeouts())
	add(api.MeshRetryType, "mesh-retry-all", defaultRetries())
	add(api.MeshCircuitBreakerType, "mesh-circuit-breaker-all", defaultCircuitBreaker())
	return policies
}

func forWholeMesh[Settings any](settings Settings) []api.Entry[Settings] {
	return []api.Entry[Settings]{{TargetRef: api.TargetRef{Kind: api.KindMesh}, Default: settings}}
}

// Inbounds wait longer than outbounds, so that the caller's limit strikes first.
func defaultSidecarTimeouts() *api.MeshTimeout {
	return &api.MeshTimeout{
		TargetRef: &api.TargetRef{Kind: api.KindMesh, ProxyTypes: []string{"Sidecar"}},
		To: forWholeMesh(api.Timeouts{
			ConnectionTimeout: "5s", IdleTimeout: "1h0m0s",
			HTTP: api.HTTPTimeouts{RequestTimeout: "15s", StreamIdleTimeout: "30m0s"},
		}),
		From: forWholeMesh(api.Timeouts{
			ConnectionTimeout: "10s", IdleTimeout: "2h0m0s",
			HTTP: api.HTTPTimeouts{RequestTimeout: "0s", StreamIdleTimeout: "1h0m0s", MaxStreamDuration: "0s"},
		}),
	}
}

func defaultGatewayTimeouts() *api.MeshTimeout {
	return &api.MeshTimeout{
		TargetRef: &api.TargetRef{Kind: api.KindMesh, ProxyTypes: []string{"Gateway"}},
		To:        forWholeMesh(api.Timeouts{IdleTimeout: "1h0m0s", HTTP: api.HTTPTimeouts{StreamIdleTimeout: "5s"}}),
		From:      forWholeMesh(api.Timeouts{IdleTimeout: "5m0s", HTTP: api.HTTPTimeouts{StreamIdleTimeout: "5s", RequestHeadersTimeout: "500ms"}}),
	}
}

func defaultRetries() *api.MeshRetry {
	schedule := api.RetrySchedule{NumRetries: new(uint32(5)), PerTryTimeout: "16s", BackOff: &api.BackOff{BaseInterval: "25ms", MaxInterval: "250ms"}}
	return &api.MeshRetry{
		TargetRef: &api.TargetRef{Kind: api.KindMesh},
		To: forWholeMesh(api.Retries{
			TCP:  &api.TCPRetries{MaxConnectAttempt: new(uint32(5))},
			HTTP: &api.HTTPRetries{RetrySchedule: schedule},
			GRPC: &api.GRPCRetries{RetrySchedule: schedule},
		}),
	}
}

func defaultCircuitBreaker() *api.MeshCircuitBreaker {
	return &api.MeshCircuitBreaker{
		TargetRef: &api.TargetRef{Kind: api.KindMesh},
		To: forWholeMesh(api.CircuitBreaking{ConnectionLimits: &api.ConnectionLimits{
			MaxConnections: new(uint32(1024)), MaxPendingRequests: new(uint32(1024)), MaxRequests: new(uint32(1024)), MaxRetries: new(uint32(3)),
		}}),
	}
}
