package envoy

import (
	"math"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/pkg/internal/plain"
)

func loadAssignment(clusterName string, endpoints plain.Endpoints) *endpointv3.ClusterLoadAssignment {
	assignment := &endpointv3.ClusterLoadAssignment{ClusterName: clusterName}
	if endpoints.Overprovisioning > 0 {
		assignment.Policy = &endpointv3.ClusterLoadAssignment_Policy{OverprovisioningFactor: wrapperspb.UInt32(endpoints.Overprovisioning)}
	}
	for _, locality := range endpoints.Localities {
		group := &endpointv3.LocalityLbEndpoints{Priority: locality.Priority}
		if locality.Zone != "" {
			group.Locality = &corev3.Locality{Zone: locality.Zone}
		}
		for _, e := range locality.Endpoints {
			member := endpoint(e.Host, e.Port)
			member.Metadata = tagMetadata(e.Tags)
			if e.Weight > 1 {
				member.LoadBalancingWeight = wrapperspb.UInt32(e.Weight)
			}
			group.LbEndpoints = append(group.LbEndpoints, member)
		}
		assignment.Endpoints = append(assignment.Endpoints, group)
	}
	return assignment
}

// crossZones adds what a cluster needs whose traffic may leave the zone.
func crossZones(message *clusterv3.Cluster, c plain.Cluster) {
	if c.Fixed != nil {
		message.ClusterDiscoveryType, message.EdsClusterConfig = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STRICT_DNS}, nil
		message.DnsLookupFamily, message.LoadAssignment = clusterv3.Cluster_V4_PREFERRED, loadAssignment(message.GetName(), *c.Fixed)
	}
	if c.Shared {
		// Envoy's default of 1024 suits one caller, not all of a zone's.
		unlimited := wrapperspb.UInt32(math.MaxUint32)
		message.CircuitBreakers = &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
			MaxConnections: unlimited, MaxPendingRequests: unlimited, MaxRequests: unlimited, MaxRetries: unlimited,
		}}}
	}
	if !c.EjectsDead {
		return
	}
	// A failure to connect counts as a gateway failure. Three are within the retries of one request.
	message.OutlierDetection = &clusterv3.OutlierDetection{
		ConsecutiveGatewayFailure: wrapperspb.UInt32(3), EnforcingConsecutiveGatewayFailure: wrapperspb.UInt32(100),
		EnforcingConsecutive_5Xx: wrapperspb.UInt32(0), EnforcingSuccessRate: wrapperspb.UInt32(0),
		Interval: durationpb.New(5 * time.Second), BaseEjectionTime: durationpb.New(10 * time.Second), MaxEjectionTime: durationpb.New(time.Minute),
		MaxEjectionPercent: wrapperspb.UInt32(100),
	}
	if len(message.GetHealthChecks()) == 0 {
		// Ejected endpoints get traffic again only when no other is left.
		commonBalancing(message).HealthyPanicThreshold = &typev3.Percent{Value: 1}
	}
}
