package policy

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

func meshRetryApplier() applier {
	return applier{
		typ: api.MeshRetryType,
		tcp: func(b *builder, proxy *plain.TCPProxy, called service) {
			proxy.ConnectAttempts = b.connectAttempts(called)
		},
		route: func(b *builder, route *plain.Route, called service, from *api.Resource) {
			if route.Redirect == nil {
				route.Retry = b.requestRetries(called, from)
			}
		},
	}
}

func (b *builder) retries(s service, route *api.Resource) api.Retries {
	return merged(outboundEntries(b, s, route, func(p *api.MeshRetry) []api.Entry[api.Retries] { return p.To }))
}

// connectAttempts is how often a TCP listener tries to reach a service, or 0 for once.
func (b *builder) connectAttempts(s service) uint32 {
	if tcp := b.retries(s, nil).TCP; tcp != nil {
		return valueOr(tcp.MaxConnectAttempt, 0)
	}
	return 0
}

// requestRetries returns nil if the requests to a service, or those of one route, are sent only once.
func (b *builder) requestRetries(s service, route *api.Resource) *plain.Retry {
	var retry plain.Retry
	switch settings, isGRPC := b.retries(s, route), b.speaksGRPC(s); {
	case isGRPC && settings.GRPC != nil:
		retry = grpcRetry(*settings.GRPC)
	case !isGRPC && settings.HTTP != nil:
		retry = httpRetry(*settings.HTTP)
	}
	// Kuma accepts such a match, and Envoy would reject every route beside it.
	if slices.ContainsFunc(slices.Concat(retry.Requests, retry.ResponseHeaders), isMalformed) {
		b.problemf("requests to %s are not retried: a header match of their MeshRetry is malformed", s.name())
		return nil
	}
	if retry.Count == 0 {
		return nil
	}
	return &retry
}

func isMalformed(match api.HeaderMatch) bool {
	_, err := regexp.Compile(match.Value)
	return match.Type == api.MatchRegex && err != nil || match.Name == "" || strings.ContainsAny(string(match.Name), "\x00\r\n")
}

func grpcRetry(settings api.GRPCRetries) plain.Retry {
	retry := scheduled(settings.RetrySchedule)
	if retry.On = settings.RetryOn; len(retry.On) == 0 {
		retry.On = []string{"Canceled", "ConnectFailure", "GatewayError", "RefusedStream", "Reset", "ResourceExhausted", "Unavailable"}
	}
	return retry
}

func httpRetry(settings api.HTTPRetries) plain.Retry {
	retry := scheduled(settings.RetrySchedule)
	for _, condition := range settings.RetryOn {
		if status, err := strconv.ParseUint(string(condition), 10, 16); err == nil {
			retry.Statuses = append(retry.Statuses, uint32(status))
		} else if method, ok := strings.CutPrefix(string(condition), "HttpMethod"); ok {
			retry.Requests = append(retry.Requests, api.HeaderMatch{Type: api.MatchExact, Name: ":method", Value: strings.ToUpper(method)})
		} else {
			retry.On = append(retry.On, string(condition))
		}
	}
	if len(retry.On) == 0 {
		retry.On = []string{"GatewayError", "ConnectFailure", "RefusedStream"}
	}
	retry.Requests, retry.ResponseHeaders = append(retry.Requests, settings.RetriableRequestHeaders...), settings.RetriableResponseHeaders
	retry.Avoid, retry.Picks = settings.HostSelection, max(valueOr(settings.HostSelectionMaxAttempts, 0), 0)
	return retry
}

// scheduled also mends the intervals that Kuma accepts and Envoy does not.
func scheduled(schedule api.RetrySchedule) plain.Retry {
	retry := plain.Retry{Count: valueOr(schedule.NumRetries, 1), PerTryTimeout: max(schedule.PerTryTimeout.Or(0), 0)}
	backOff := valueOr(schedule.BackOff, api.BackOff{})
	base := cmp.Or(max(backOff.BaseInterval.Or(0), 0), 25*time.Millisecond)
	retry.MaxBackOff = max(cmp.Or(max(backOff.MaxInterval.Or(0), 0), 10*base), time.Millisecond)
	retry.BaseBackOff = min(base, retry.MaxBackOff)
	if byServer := schedule.RateLimitedBackOff; byServer != nil && len(byServer.ResetHeaders) > 0 {
		retry.ResetHeaders, retry.MaxReset = byServer.ResetHeaders, byServer.MaxInterval.Or(5*time.Minute)
	}
	return retry
}
