package api

import (
	"slices"

	"github.com/kds-mesh/kds/api/meshpb"
)

// DefaultPolicies returns the policies that a new Mesh starts with, less the
// types in its skipCreatingInitialPolicies. They are Kuma's, by name and by
// content, and carry no labels.
func DefaultPolicies(mesh *Resource) []*Resource {
	spec, _ := mesh.Spec.(*meshpb.Mesh)
	skipped := spec.GetSkipCreatingInitialPolicies()
	var policies []*Resource
	add := func(typ Type, prefix string, policy Policy) {
		if !slices.Contains(skipped, "*") && !slices.Contains(skipped, string(typ)) {
			policies = append(policies, &Resource{Key: Key{Type: typ, Mesh: mesh.Name, Name: prefix + "-" + mesh.Name}, Spec: policy})
		}
	}
	add(MeshTimeoutType, "mesh-timeout-all", defaultSidecarTimeouts())
	add(MeshTimeoutType, "mesh-gateways-timeout-all", defaultGatewayTimeouts())
	add(MeshRetryType, "mesh-retry-all", defaultRetries())
	add(MeshCircuitBreakerType, "mesh-circuit-breaker-all", defaultCircuitBreaker())
	return policies
}

func forWholeMesh[Settings any](settings Settings) []Entry[Settings] {
	return []Entry[Settings]{{TargetRef: TargetRef{Kind: KindMesh}, Default: settings}}
}

// Inbounds wait longer than outbounds, so that the caller's limit strikes first.
func defaultSidecarTimeouts() *MeshTimeout {
	return &MeshTimeout{
		TargetRef: &TargetRef{Kind: KindMesh, ProxyTypes: []string{"Sidecar"}},
		To: forWholeMesh(Timeouts{
			ConnectionTimeout: "5s", IdleTimeout: "1h0m0s",
			HTTP: HTTPTimeouts{RequestTimeout: "15s", StreamIdleTimeout: "30m0s"},
		}),
		From: forWholeMesh(Timeouts{
			ConnectionTimeout: "10s", IdleTimeout: "2h0m0s",
			HTTP: HTTPTimeouts{RequestTimeout: "0s", StreamIdleTimeout: "1h0m0s", MaxStreamDuration: "0s"},
		}),
	}
}

func defaultGatewayTimeouts() *MeshTimeout {
	return &MeshTimeout{
		TargetRef: &TargetRef{Kind: KindMesh, ProxyTypes: []string{"Gateway"}},
		To:        forWholeMesh(Timeouts{IdleTimeout: "1h0m0s", HTTP: HTTPTimeouts{StreamIdleTimeout: "5s"}}),
		From:      forWholeMesh(Timeouts{IdleTimeout: "5m0s", HTTP: HTTPTimeouts{StreamIdleTimeout: "5s", RequestHeadersTimeout: "500ms"}}),
	}
}

func defaultRetries() *MeshRetry {
	schedule := RetrySchedule{NumRetries: new(uint32(5)), PerTryTimeout: "16s", BackOff: &BackOff{BaseInterval: "25ms", MaxInterval: "250ms"}}
	return &MeshRetry{
		TargetRef: &TargetRef{Kind: KindMesh},
		To: forWholeMesh(Retries{
			TCP:  &TCPRetries{MaxConnectAttempt: new(uint32(5))},
			HTTP: &HTTPRetries{RetrySchedule: schedule},
			GRPC: &GRPCRetries{RetrySchedule: schedule},
		}),
	}
}

func defaultCircuitBreaker() *MeshCircuitBreaker {
	return &MeshCircuitBreaker{
		TargetRef: &TargetRef{Kind: KindMesh},
		To: forWholeMesh(CircuitBreaking{ConnectionLimits: &ConnectionLimits{
			MaxConnections: new(uint32(1024)), MaxPendingRequests: new(uint32(1024)), MaxRequests: new(uint32(1024)), MaxRetries: new(uint32(3)),
		}}),
	}
}
