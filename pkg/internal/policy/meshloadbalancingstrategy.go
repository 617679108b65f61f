package policy

import (
	"math/big"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// meshLoadBalancingStrategyApplier leaves out locality, which goes with the endpoints: see locality.go.
func meshLoadBalancingStrategyApplier() applier {
	return applier{
		typ:     api.MeshLoadBalancingStrategyType,
		cluster: func(b *builder, cluster *plain.Cluster, s service) { cluster.Balancer = b.balancer(s) },
		tcp: func(b *builder, proxy *plain.TCPProxy, called service) {
			proxy.Hash = connectionHashInput(b.hashInputs(called, nil, proxy.Backends))
		},
		route: func(b *builder, route *plain.Route, called service, from *api.Resource) {
			if route.Redirect == nil {
				route.Hash = b.hashInputs(called, from, route.Backends)
			}
		},
	}
}

func (b *builder) balancingEntries(s service, route *api.Resource) []entry[api.LoadBalancing] {
	return outboundEntries(b, s, route, func(p *api.MeshLoadBalancingStrategy) []api.Entry[api.LoadBalancing] { return p.To })
}

// balancer is the algorithm of a MeshLoadBalancingStrategy, with the sizes mended that Kuma accepts and Envoy does not.
func (b *builder) balancer(s service) plain.Balancer {
	settings := merged(b.balancingEntries(s, nil)).LoadBalancer
	if settings == nil {
		return plain.Balancer{}
	}
	balancer := plain.Balancer{Algorithm: settings.Type}
	switch settings.Type {
	case "LeastRequest":
		own := valueOr(settings.LeastRequest, api.LeastRequestBalancer{})
		if balancer.Choices = valueOr(own.ChoiceCount, 2); own.ActiveRequestBias != nil {
			balancer.Bias = new(decimal(*own.ActiveRequestBias))
		}
	case "RingHash":
		own := valueOr(settings.RingHash, api.RingHashBalancer{})
		balancer.Murmur, balancer.MaxRingSize = own.HashFunction == "MurmurHash2", valueOr(own.MaxRingSize, 8<<20)
		balancer.MinRingSize = min(valueOr(own.MinRingSize, 1024), balancer.MaxRingSize)
	case "Maglev":
		balancer.TableSize = valueOr(valueOr(settings.Maglev, api.MaglevBalancer{}).TableSize, 65537)
		for !big.NewInt(int64(balancer.TableSize)).ProbablyPrime(0) { // exact at this size
			balancer.TableSize++
		}
	}
	return balancer
}

// hashInputs returns what goes into the hash of the calls to a service, or of those of one route.
func (b *builder) hashInputs(called service, route *api.Resource, backends []plain.Backend) []api.HashInput {
	entries := b.balancingEntries(called, route)
	settings := merged(entries)
	inputs := settings.HashPolicies
	switch own := settings.LoadBalancer; {
	case inputs != nil || own == nil:
	case own.Type == "RingHash" && own.RingHash != nil:
		inputs = own.RingHash.HashPolicies
	case own.Type == "Maglev" && own.Maglev != nil:
		inputs = own.Maglev.HashPolicies
	}
	if len(inputs) == 0 || slices.ContainsFunc(backends, func(backend plain.Backend) bool { return b.clusters[backend.To].Balancer.Hashes() }) {
		return inputs
	}
	// A mesh-wide list is there for the services that do hash.
	if strongest := entries[len(entries)-1]; strongest.to.Kind != api.KindMesh && len(strongest.conf.HashPolicies) > 0 {
		b.problemf("meshloadbalancingstrategy/%s: hashPolicies have no effect on calls to %s: no backend has the loadBalancer RingHash or Maglev",
			strongest.policy.DisplayName(), called.name())
	}
	return nil
}

// connectionHashInput is the first of the inputs that a TCP connection has, or nil.
func connectionHashInput(inputs []api.HashInput) *api.HashInput {
	for _, input := range inputs {
		if input.Type == "FilterState" || input.Connection != nil && valueOr(input.Connection.SourceIP, false) {
			return &input
		}
	}
	return nil
}
