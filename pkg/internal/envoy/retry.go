package envoy

import (
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	omitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/host/omit_host_metadata/v3"
	previoushostsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/host/previous_hosts/v3"
	previousprioritiesv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/priority/previous_priorities/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

func (m *Messages) retryPolicy(r *plain.Retry) *routev3.RetryPolicy {
	if r == nil {
		return nil
	}
	policy := &routev3.RetryPolicy{
		RetryOn: retryConditions(r), RetriableStatusCodes: r.Statuses, NumRetries: wrapperspb.UInt32(r.Count),
		RetryBackOff:                  &routev3.RetryPolicy_RetryBackOff{BaseInterval: durationpb.New(r.BaseBackOff), MaxInterval: durationpb.New(r.MaxBackOff)},
		HostSelectionRetryMaxAttempts: r.Picks,
	}
	if r.PerTryTimeout > 0 {
		policy.PerTryTimeout = durationpb.New(r.PerTryTimeout)
	}
	for _, match := range r.Requests {
		policy.RetriableRequestHeaders = append(policy.RetriableRequestHeaders, headerMatcher(match))
	}
	for _, match := range r.ResponseHeaders {
		policy.RetriableHeaders = append(policy.RetriableHeaders, headerMatcher(match))
	}
	if len(r.ResetHeaders) > 0 {
		policy.RateLimitedRetryBackOff = &routev3.RetryPolicy_RateLimitedRetryBackOff{MaxInterval: durationpb.New(r.MaxReset)}
	}
	for _, header := range r.ResetHeaders {
		reset := &routev3.RetryPolicy_ResetHeader{Name: string(header.Name)}
		if header.Format == "UnixTimestamp" {
			reset.Format = routev3.RetryPolicy_UNIX_TIMESTAMP
		}
		policy.RateLimitedRetryBackOff.ResetHeaders = append(policy.RateLimitedRetryBackOff.ResetHeaders, reset)
	}
	for _, exclusion := range r.Avoid {
		m.avoid(policy, exclusion)
	}
	return policy
}

func retryConditions(r *plain.Retry) string {
	spelling := map[string]string{
		"5xx": "5xx", "GatewayError": "gateway-error", "Reset": "reset", "Retriable4xx": "retriable-4xx", "ConnectFailure": "connect-failure",
		"EnvoyRatelimited": "envoy-ratelimited", "RefusedStream": "refused-stream", "Http3PostConnectFailure": "http3-post-connect-failure",
		"Canceled": "cancelled", "DeadlineExceeded": "deadline-exceeded", "Internal": "internal",
		"ResourceExhausted": "resource-exhausted", "Unavailable": "unavailable",
	}
	var conditions []string
	for _, name := range r.On {
		conditions = append(conditions, spelling[name])
	}
	if len(r.Statuses) > 0 {
		conditions = append(conditions, "retriable-status-codes")
	}
	if len(r.ResponseHeaders) > 0 {
		conditions = append(conditions, "retriable-headers")
	}
	return strings.Join(conditions, ",")
}

func (m *Messages) avoid(policy *routev3.RetryPolicy, exclusion api.HostExclusion) {
	omit := func(name string, config validated) {
		policy.RetryHostPredicate = append(policy.RetryHostPredicate, &routev3.RetryPolicy_RetryHostPredicate{
			Name: "envoy.retry_host_predicates." + name, ConfigType: &routev3.RetryPolicy_RetryHostPredicate_TypedConfig{TypedConfig: m.pack(config)},
		})
	}
	switch exclusion.Predicate {
	case "OmitPreviousHosts":
		omit("previous_hosts", &previoushostsv3.PreviousHostsPredicate{})
	case "OmitHostsWithTags":
		omit("omit_host_metadata", &omitv3.OmitHostMetadataConfig{MetadataMatch: tagMetadata(exclusion.Tags)})
	case "OmitPreviousPriorities":
		policy.RetryPriority = &routev3.RetryPolicy_RetryPriority{
			Name: "envoy.retry_priorities.previous_priorities",
			ConfigType: &routev3.RetryPolicy_RetryPriority_TypedConfig{
				TypedConfig: m.pack(&previousprioritiesv3.PreviousPrioritiesConfig{UpdateFrequency: *exclusion.UpdateFrequency}),
			},
		}
	}
}

// tagMetadata is how Envoy knows the tags of an endpoint.
func tagMetadata(tags map[string]string) *corev3.Metadata {
	if len(tags) == 0 {
		return nil
	}
	fields := map[string]*structpb.Value{}
	for key, value := range tags {
		fields[key] = structpb.NewStringValue(value)
	}
	return &corev3.Metadata{FilterMetadata: map[string]*structpb.Struct{"envoy.lb": {Fields: fields}}}
}
