package policy

import (
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

func meshHealthCheckApplier() applier {
	return applier{typ: api.MeshHealthCheckType, cluster: (*builder).checkHealth}
}

func (b *builder) checkHealth(cluster *plain.Cluster, s service) {
	entries := outboundEntries(b, s, nil, func(p *api.MeshHealthCheck) []api.Entry[api.HealthChecking] { return p.To })
	if len(entries) == 0 {
		return
	}
	settings := merged(entries)
	setPanicThreshold(cluster, settings.HealthyPanicThreshold)
	cluster.Health.FailOnPanic = valueOr(settings.FailTrafficOnPanic, false)
	check := healthSchedule(settings)
	// As in Kuma, a TCP probe stands in only for one that is disabled, not for one that is left out.
	var protocol string
	var given, disabled bool
	switch {
	case b.speaksGRPC(s):
		protocol, given = "grpc", settings.GRPC != nil
		if disabled = given && valueOr(settings.GRPC.Disabled, false); given && !disabled {
			check.GRPC = &plain.GRPCProbe{Authority: valueOr(settings.GRPC.Authority, s.name()), Service: valueOr(settings.GRPC.ServiceName, "")}
		}
	case s.speaksHTTP():
		protocol, given = "http", settings.HTTP != nil
		if disabled = given && valueOr(settings.HTTP.Disabled, false); given && !disabled {
			check.HTTP = httpProbe(*settings.HTTP, s)
		}
	default:
		protocol, given, disabled = "tcp", settings.TCP != nil, true
	}
	if disabled {
		check.TCP = tcpProbe(settings.TCP)
	}
	if check.TCP != nil || check.HTTP != nil || check.GRPC != nil {
		cluster.Health.Check = &check
	}
	if strongest := entries[len(entries)-1]; !given && s.protocol != "" && strongest.to.Kind != api.KindMesh {
		b.problemf("meshhealthcheck/%s does not probe %s: its protocol needs the setting %s", strongest.policy.DisplayName(), s.name(), protocol)
	}
}

func healthSchedule(settings api.HealthChecking) plain.HealthCheck {
	return plain.HealthCheck{
		// Envoy counts in milliseconds, and would spin on less.
		Interval:              max(settings.Interval.Or(time.Minute), time.Millisecond),
		Timeout:               max(settings.Timeout.Or(15*time.Second), time.Millisecond),
		NoTrafficInterval:     max(settings.NoTrafficInterval.Or(time.Minute), time.Millisecond),
		InitialJitter:         settings.InitialJitter.Or(0),
		IntervalJitter:        settings.IntervalJitter.Or(0),
		IntervalJitterPercent: uint32(valueOr(settings.IntervalJitterPercent, 0)),
		UnhealthyThreshold:    uint32(valueOr(settings.UnhealthyThreshold, 5)),
		HealthyThreshold:      uint32(valueOr(settings.HealthyThreshold, 1)),
		ReuseConnection:       valueOr(settings.ReuseConnection, true),
		EventLogPath:          valueOr(settings.EventLogPath, ""),
		LogEveryFailure:       valueOr(settings.AlwaysLogHealthCheckFailures, false),
	}
}

func tcpProbe(settings *api.TCPProbe) *plain.TCPProbe {
	if settings == nil || valueOr(settings.Disabled, false) {
		return nil
	}
	return &plain.TCPProbe{
		Send:    valueOr(settings.Send, ""),
		Receive: slices.DeleteFunc(slices.Clone(settings.Receive), func(text string) bool { return text == "" }),
	}
}

func httpProbe(settings api.HTTPProbe, s service) *plain.HTTPProbe {
	probe := &plain.HTTPProbe{HTTP2: s.protocol == plain.HTTP2, Host: s.name(), Path: valueOr(settings.Path, "/"), Statuses: settings.ExpectedStatuses}
	// Envoy takes the host apart from the other headers.
	withoutHost := func(headers []api.Header) (others []api.Header) {
		for _, header := range headers {
			if header.Name == "host" {
				probe.Host = header.Value
			} else {
				others = append(others, header)
			}
		}
		return others
	}
	if headers := settings.RequestHeadersToAdd; headers != nil {
		probe.Headers.Add = withoutHost(headers.Add)
		probe.Headers.Set = withoutHost(headers.Set)
	}
	return probe
}
