package envoy

import (
	"net/http"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	healthv3 "github.com/envoyproxy/go-control-plane/envoy/service/health/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// DrainCheck has an Envoy check its own admin port and report each second. The check passes only
// while Envoy says that it drains, so neither a slow start nor a timeout is taken for that.
func DrainCheck(adminPort uint16) *healthv3.HealthCheckSpecifier {
	second := durationpb.New(time.Second)
	return &healthv3.HealthCheckSpecifier{Interval: second, ClusterHealthChecks: []*healthv3.ClusterHealthCheck{{
		ClusterName:       "kds_draining",
		LocalityEndpoints: []*healthv3.LocalityEndpoints{{Endpoints: []*endpointv3.Endpoint{{Address: socketAddress("127.0.0.1", adminPort)}}}},
		HealthChecks: []*corev3.HealthCheck{{
			Timeout: durationpb.New(5 * time.Second), Interval: second, NoTrafficInterval: second,
			HealthyThreshold: wrapperspb.UInt32(1), UnhealthyThreshold: wrapperspb.UInt32(1),
			HealthChecker: &corev3.HealthCheck_HttpHealthCheck_{HttpHealthCheck: &corev3.HealthCheck_HttpHealthCheck{
				Path:             "/ready",
				ExpectedStatuses: []*typev3.Int64Range{{Start: http.StatusServiceUnavailable, End: http.StatusServiceUnavailable + 1}},
				Receive:          []*corev3.HealthCheck_Payload{{Payload: &corev3.HealthCheck_Payload_Binary{Binary: []byte("DRAINING")}}},
			}},
		}},
	}}}
}

// IsDraining reads a report on DrainCheck.
func IsDraining(report *healthv3.EndpointHealthResponse) bool {
	for _, cluster := range report.GetClusterEndpointsHealth() {
		for _, locality := range cluster.GetLocalityEndpointsHealth() {
			for _, checked := range locality.GetEndpointsHealth() {
				return checked.GetHealthStatus() == corev3.HealthStatus_HEALTHY
			}
		}
	}
	return false
}
