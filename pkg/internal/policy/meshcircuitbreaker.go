package policy

import (
	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// meshCircuitBreakerApplier is last so that its panic threshold wins over a MeshHealthCheck's.
func meshCircuitBreakerApplier() applier {
	return applier{typ: api.MeshCircuitBreakerType, isLast: true, cluster: (*builder).breakOutbound, application: (*builder).breakInbound}
}

func (b *builder) breakOutbound(cluster *plain.Cluster, s service) {
	setBreaker(cluster, merged(outboundEntries(b, s, nil, func(p *api.MeshCircuitBreaker) []api.Entry[api.CircuitBreaking] { return p.To })))
}

func (b *builder) breakInbound(cluster *plain.Cluster, inbound *meshpb.Inbound) {
	setBreaker(cluster, merged(inboundEntries(b, inbound, func(p *api.MeshCircuitBreaker) []api.CircuitBreaking { return defaultsOf(p.From, p.Rules) })))
}

func setBreaker(cluster *plain.Cluster, settings api.CircuitBreaking) {
	cluster.Limits = settings.ConnectionLimits
	cluster.EjectsDead = cluster.EjectsDead && settings.OutlierDetection == nil
	if outliers := settings.OutlierDetection; outliers != nil && !valueOr(outliers.Disabled, false) {
		cluster.Health.Outliers = outliers
		setPanicThreshold(cluster, outliers.HealthyPanicThreshold)
	}
}

func setPanicThreshold(cluster *plain.Cluster, threshold *api.IntOrString) {
	if threshold != nil {
		cluster.Health.PanicBelow = new(decimal(*threshold))
	}
}
