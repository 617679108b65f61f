package envoy

import (
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

func setBalancer(cluster *clusterv3.Cluster, b plain.Balancer) {
	switch b.Algorithm {
	case "Random":
		cluster.LbPolicy = clusterv3.Cluster_RANDOM
	case "LeastRequest":
		config := &clusterv3.Cluster_LeastRequestLbConfig{ChoiceCount: wrapperspb.UInt32(b.Choices)}
		if b.Bias != nil {
			config.ActiveRequestBias = &corev3.RuntimeDouble{DefaultValue: *b.Bias, RuntimeKey: "kds.active_request_bias"}
		}
		cluster.LbPolicy, cluster.LbConfig = clusterv3.Cluster_LEAST_REQUEST, &clusterv3.Cluster_LeastRequestLbConfig_{LeastRequestLbConfig: config}
	case "RingHash":
		config := &clusterv3.Cluster_RingHashLbConfig{MinimumRingSize: wrapperspb.UInt64(uint64(b.MinRingSize)), MaximumRingSize: wrapperspb.UInt64(uint64(b.MaxRingSize))}
		if b.Murmur {
			config.HashFunction = clusterv3.Cluster_RingHashLbConfig_MURMUR_HASH_2
		}
		cluster.LbPolicy, cluster.LbConfig = clusterv3.Cluster_RING_HASH, &clusterv3.Cluster_RingHashLbConfig_{RingHashLbConfig: config}
	case "Maglev":
		config := &clusterv3.Cluster_MaglevLbConfig{TableSize: wrapperspb.UInt64(uint64(b.TableSize))}
		cluster.LbPolicy, cluster.LbConfig = clusterv3.Cluster_MAGLEV, &clusterv3.Cluster_MaglevLbConfig_{MaglevLbConfig: config}
	}
}

func requestHash(inputs []api.HashInput) []*routev3.RouteAction_HashPolicy {
	var policies []*routev3.RouteAction_HashPolicy
	for _, input := range inputs {
		policy := &routev3.RouteAction_HashPolicy{Terminal: input.Terminal != nil && *input.Terminal}
		switch input.Type {
		case "Header":
			policy.PolicySpecifier = &routev3.RouteAction_HashPolicy_Header_{Header: &routev3.RouteAction_HashPolicy_Header{HeaderName: input.Header.Name}}
		case "Cookie":
			policy.PolicySpecifier = &routev3.RouteAction_HashPolicy_Cookie_{Cookie: hashedCookie(*input.Cookie)}
		case "QueryParameter":
			policy.PolicySpecifier = &routev3.RouteAction_HashPolicy_QueryParameter_{
				QueryParameter: &routev3.RouteAction_HashPolicy_QueryParameter{Name: input.QueryParameter.Name},
			}
		case "FilterState":
			policy.PolicySpecifier = &routev3.RouteAction_HashPolicy_FilterState_{FilterState: &routev3.RouteAction_HashPolicy_FilterState{Key: input.FilterState.Key}}
		default:
			policy.PolicySpecifier = &routev3.RouteAction_HashPolicy_ConnectionProperties_{
				ConnectionProperties: &routev3.RouteAction_HashPolicy_ConnectionProperties{SourceIp: input.Connection.SourceIP != nil && *input.Connection.SourceIP},
			}
		}
		policies = append(policies, policy)
	}
	return policies
}

func hashedCookie(given api.HashedCookie) *routev3.RouteAction_HashPolicy_Cookie {
	cookie := &routev3.RouteAction_HashPolicy_Cookie{Name: given.Name}
	if ttl := given.TTL.Or(-1); ttl >= 0 {
		cookie.Ttl = durationpb.New(ttl)
	}
	if given.Path != nil {
		cookie.Path = *given.Path
	}
	return cookie
}

func connectionHash(input *api.HashInput) []*typev3.HashPolicy {
	switch {
	case input == nil:
		return nil
	case input.Type == "FilterState":
		return []*typev3.HashPolicy{{PolicySpecifier: &typev3.HashPolicy_FilterState_{FilterState: &typev3.HashPolicy_FilterState{Key: input.FilterState.Key}}}}
	default:
		return []*typev3.HashPolicy{{PolicySpecifier: &typev3.HashPolicy_SourceIp_{SourceIp: &typev3.HashPolicy_SourceIp{}}}}
	}
}
