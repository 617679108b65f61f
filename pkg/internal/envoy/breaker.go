package envoy

import (
	"math"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/api"
)

func circuitBreakers(limits *api.ConnectionLimits) *clusterv3.CircuitBreakers {
	if limits == nil {
		return nil
	}
	return &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
		MaxConnections: optional(limits.MaxConnections), MaxConnectionPools: optional(limits.MaxConnectionPools),
		MaxPendingRequests: optional(limits.MaxPendingRequests), MaxRequests: optional(limits.MaxRequests), MaxRetries: optional(limits.MaxRetries),
	}}}
}

// outlierDetection turns each detector on or off, because Envoy has some on by default.
func outlierDetection(settings *api.OutlierDetection) *clusterv3.OutlierDetection {
	if settings == nil {
		return nil
	}
	on := settings.Detectors
	message := &clusterv3.OutlierDetection{
		Interval:           durationpb.New(max(settings.Interval.Or(10*time.Second), time.Millisecond)),
		BaseEjectionTime:   durationpb.New(max(settings.BaseEjectionTime.Or(30*time.Second), time.Millisecond)),
		MaxEjectionPercent: optional(settings.MaxEjectionPercent),
		// Or the default of 10% would never eject one of fewer than ten endpoints.
		AlwaysEjectOneHost:             wrapperspb.Bool(settings.MaxEjectionPercent == nil || *settings.MaxEjectionPercent > 0),
		SplitExternalLocalOriginErrors: settings.SplitExternalAndLocalErrors != nil && *settings.SplitExternalAndLocalErrors,

		EnforcingSuccessRate: enforcing(on.SuccessRate != nil), EnforcingLocalOriginSuccessRate: enforcing(on.SuccessRate != nil),
		EnforcingFailurePercentage: enforcing(on.FailurePercentage != nil), EnforcingFailurePercentageLocalOrigin: enforcing(on.FailurePercentage != nil),
	}
	message.EnforcingConsecutive_5Xx, message.Consecutive_5Xx = streak(on.TotalFailures)
	message.EnforcingConsecutiveGatewayFailure, message.ConsecutiveGatewayFailure = streak(on.GatewayFailures)
	message.EnforcingConsecutiveLocalOriginFailure, message.ConsecutiveLocalOriginFailure = streak(on.LocalOriginFailures)
	if rate := on.SuccessRate; rate != nil {
		message.SuccessRateMinimumHosts, message.SuccessRateRequestVolume = optional(rate.MinimumHosts), optional(rate.RequestVolume)
		if rate.StandardDeviationFactor != nil {
			factor, _ := rate.StandardDeviationFactor.Float() // validated
			message.SuccessRateStdevFactor = wrapperspb.UInt32(uint32(min(math.Round(factor*1000), math.MaxUint32)))
		}
	}
	if rate := on.FailurePercentage; rate != nil {
		message.FailurePercentageMinimumHosts, message.FailurePercentageRequestVolume = optional(rate.MinimumHosts), optional(rate.RequestVolume)
		message.FailurePercentageThreshold = optional(rate.Threshold)
	}
	return message
}

func streak(detector *api.FailureStreak) (enforced, length *wrapperspb.UInt32Value) {
	if detector == nil {
		return enforcing(false), nil
	}
	return enforcing(true), optional(detector.Consecutive)
}

// enforcing is the percentage of a detector's verdicts that count.
func enforcing(on bool) *wrapperspb.UInt32Value {
	if on {
		return wrapperspb.UInt32(100)
	}
	return wrapperspb.UInt32(0)
}

// optional leaves an unset number to Envoy's default.
func optional(number *uint32) *wrapperspb.UInt32Value {
	if number == nil {
		return nil
	}
	return wrapperspb.UInt32(*number)
}
