package envoy

import (
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	httplimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	networklimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/local_ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/pkg/internal/plain"
)

const requestLimitFilter = "envoy.filters.http.local_ratelimit"

// connectionLimit is there even without a limit, because adding a filter would drain the chain.
// The chains of one listener count together.
func (m *Messages) connectionLimit(c chain, rate plain.Rate) *listenerv3.Filter {
	limit := &networklimitv3.LocalRateLimit{StatPrefix: c.statPrefix, TokenBucket: tokenBucket(rate), ShareKey: c.routes}
	if rate.Count == 0 {
		limit.TokenBucket, limit.ShareKey = tokenBucket(plain.Rate{Count: 1, Interval: time.Hour}), ""
		limit.RuntimeEnabled = &corev3.RuntimeFeatureFlag{DefaultValue: wrapperspb.Bool(false), RuntimeKey: "kds.unused_rate_limit"}
	}
	return m.filter("envoy.filters.network.local_ratelimit", limit)
}

// requestLimit goes on a virtual host or a route, and counts all the requests of that.
func (m *Messages) requestLimit(statPrefix string, limit plain.RequestLimit) *anypb.Any {
	if limit.Count == 0 {
		return m.pack(&routev3.FilterConfig{Disabled: true})
	}
	always := &corev3.RuntimeFractionalPercent{DefaultValue: &typev3.FractionalPercent{Numerator: 100}}
	return m.pack(&httplimitv3.LocalRateLimit{
		StatPrefix: statPrefix, TokenBucket: tokenBucket(limit.Rate), FilterEnabled: always, FilterEnforced: always,
		Status: &typev3.HttpStatus{Code: typev3.StatusCode(limit.Status)}, ResponseHeadersToAdd: headersToAdd(limit.Headers),
	})
}

func tokenBucket(rate plain.Rate) *typev3.TokenBucket {
	return &typev3.TokenBucket{MaxTokens: rate.Count, TokensPerFill: wrapperspb.UInt32(rate.Count), FillInterval: durationpb.New(rate.Interval)}
}
