package envoy

import (
	"math"
	"strconv"

	commonfaultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/fault/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// faultFilter names one of an inbound's fault filters, of which each takes one fault.
func faultFilter(slot int) string {
	if slot == 0 {
		return "envoy.filters.http.fault"
	}
	return "envoy.filters.http.fault." + strconv.Itoa(slot+1)
}

func fault(f plain.Fault) *faultv3.HTTPFault {
	message := &faultv3.HTTPFault{}
	if f.Delay > 0 {
		message.Delay = &commonfaultv3.FaultDelay{
			FaultDelaySecifier: &commonfaultv3.FaultDelay_FixedDelay{FixedDelay: durationpb.New(f.Delay)}, Percentage: fraction(f.DelayPercent),
		}
	}
	if f.AbortStatus > 0 {
		message.Abort = &faultv3.FaultAbort{ErrorType: &faultv3.FaultAbort_HttpStatus{HttpStatus: f.AbortStatus}, Percentage: fraction(f.AbortPercent)}
	}
	if f.KiBPerSecond > 0 {
		message.ResponseRateLimit = &commonfaultv3.FaultRateLimit{
			LimitType:  &commonfaultv3.FaultRateLimit_FixedLimit_{FixedLimit: &commonfaultv3.FaultRateLimit_FixedLimit{LimitKbps: f.KiBPerSecond}},
			Percentage: fraction(f.BandwidthPercent),
		}
	}
	return message
}

func fraction(percent float64) *typev3.FractionalPercent {
	return &typev3.FractionalPercent{Numerator: uint32(math.Round(percent * 10_000)), Denominator: typev3.FractionalPercent_MILLION}
}
