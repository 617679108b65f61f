package envoy

import (
	"encoding/hex"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filesinkv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/health_check/event_sinks/file/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/pkg/internal/plain"
)

func (m *Messages) setHealth(cluster *clusterv3.Cluster, health plain.Health) {
	cluster.OutlierDetection = outlierDetection(health.Outliers)
	if health.PanicBelow != nil {
		commonBalancing(cluster).HealthyPanicThreshold = &typev3.Percent{Value: *health.PanicBelow}
	}
	if health.FailOnPanic {
		commonBalancing(cluster).LocalityConfigSpecifier = &clusterv3.Cluster_CommonLbConfig_ZoneAwareLbConfig_{
			ZoneAwareLbConfig: &clusterv3.Cluster_CommonLbConfig_ZoneAwareLbConfig{FailTrafficOnPanic: true},
		}
	}
	if health.Check != nil {
		cluster.HealthChecks = []*corev3.HealthCheck{m.healthCheck(*health.Check)}
		// Envoy would keep an endpoint that was taken out for as long as it answers, and so until requests to it fail.
		cluster.IgnoreHealthOnHostRemoval = true
		// Endpoints that await their first check would count as unhealthy, and many new ones would cause a panic.
		commonBalancing(cluster).IgnoreNewHostsUntilFirstHc = true
	}
}

func commonBalancing(cluster *clusterv3.Cluster) *clusterv3.Cluster_CommonLbConfig {
	if cluster.CommonLbConfig == nil {
		cluster.CommonLbConfig = &clusterv3.Cluster_CommonLbConfig{}
	}
	return cluster.CommonLbConfig
}

func (m *Messages) healthCheck(c plain.HealthCheck) *corev3.HealthCheck {
	check := &corev3.HealthCheck{
		Interval: durationpb.New(c.Interval), Timeout: durationpb.New(c.Timeout), NoTrafficInterval: durationpb.New(c.NoTrafficInterval),
		InitialJitter: durationpb.New(c.InitialJitter), IntervalJitter: durationpb.New(c.IntervalJitter), IntervalJitterPercent: c.IntervalJitterPercent,
		UnhealthyThreshold: wrapperspb.UInt32(c.UnhealthyThreshold), HealthyThreshold: wrapperspb.UInt32(c.HealthyThreshold),
		ReuseConnection: wrapperspb.Bool(c.ReuseConnection), AlwaysLogHealthCheckFailures: c.LogEveryFailure,
	}
	if c.EventLogPath != "" {
		check.EventLogger = []*corev3.TypedExtensionConfig{{
			Name: "envoy.health_check.event_sinks.file", TypedConfig: m.pack(&filesinkv3.HealthCheckEventFileSink{EventLogPath: c.EventLogPath}),
		}}
	}
	switch {
	case c.HTTP != nil:
		check.HealthChecker = &corev3.HealthCheck_HttpHealthCheck_{HttpHealthCheck: httpProbe(*c.HTTP)}
	case c.GRPC != nil:
		check.HealthChecker = &corev3.HealthCheck_GrpcHealthCheck_{
			GrpcHealthCheck: &corev3.HealthCheck_GrpcHealthCheck{Authority: c.GRPC.Authority, ServiceName: c.GRPC.Service},
		}
	default:
		check.HealthChecker = &corev3.HealthCheck_TcpHealthCheck_{TcpHealthCheck: tcpProbe(*c.TCP)}
	}
	return check
}

func httpProbe(p plain.HTTPProbe) *corev3.HealthCheck_HttpHealthCheck {
	probe := &corev3.HealthCheck_HttpHealthCheck{Host: p.Host, Path: p.Path, RequestHeadersToAdd: headersToAdd(p.Headers)}
	if p.HTTP2 {
		probe.CodecClientType = typev3.CodecClientType_HTTP2
	}
	for _, status := range p.Statuses {
		probe.ExpectedStatuses = append(probe.ExpectedStatuses, &typev3.Int64Range{Start: int64(status), End: int64(status) + 1})
	}
	return probe
}

func tcpProbe(p plain.TCPProbe) *corev3.HealthCheck_TcpHealthCheck {
	payload := func(text string) *corev3.HealthCheck_Payload {
		// Envoy accepts a binary payload too, and never sends it.
		return &corev3.HealthCheck_Payload{Payload: &corev3.HealthCheck_Payload_Text{Text: hex.EncodeToString([]byte(text))}}
	}
	probe := &corev3.HealthCheck_TcpHealthCheck{}
	if p.Send != "" {
		probe.Send = payload(p.Send)
	}
	for _, text := range p.Receive {
		probe.Receive = append(probe.Receive, payload(text))
	}
	return probe
}
