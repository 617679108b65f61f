package mux

import (
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/reconcile"
)

const (
	violationInvalid = "rejected"
	violationHeld    = "held"

	maxReasonLength = 1000
)

// encodeNack names the rejected items in the message, for any peer, and in the
// details, for one of ours. Details of more than budget bytes go on in further
// parts; each part but the last has the code Aborted.
func encodeNack(nack *reconcile.NackError, budget int) []*statuspb.Status {
	var parts []*statuspb.Status
	var failure errdetails.PreconditionFailure
	endPart := func(code codes.Code) {
		part := &statuspb.Status{Code: int32(code), Message: strings.ToValidUTF8(clip(nack.Error(), 4*maxReasonLength), "?")}
		if details, err := anypb.New(&failure); err == nil {
			part.Details = []*anypb.Any{details}
		}
		parts, failure.Violations = append(parts, part), nil
	}
	size := 0
	for _, rejection := range nack.Rejections {
		violation := &errdetails.PreconditionFailure_Violation{
			Type:        violationInvalid,
			Subject:     clip(string(rejection.Item.Type)+"/"+rejection.Item.Name, maxReasonLength),
			Description: strings.ToValidUTF8(clip(rejection.Reason, maxReasonLength), "?"),
		}
		if rejection.Held {
			violation.Type = violationHeld
		}
		needed := len(violation.GetSubject()) + len(violation.GetDescription()) + 32
		if size += needed; size > budget && len(failure.GetViolations()) > 0 {
			endPart(codes.Aborted)
			size = needed
		}
		failure.Violations = append(failure.Violations, violation)
	}
	endPart(codes.InvalidArgument)
	return parts
}

func isContinued(nack *statuspb.Status) bool { return nack.GetCode() == int32(codes.Aborted) }

// decodeNack returns the verdicts of a NACK. Kuma names no items, so then each
// item of the rejected response is a suspect until it has been sent alone.
func decodeNack(status *statuspb.Status, suspects []reconcile.ItemID) []reconcile.Rejection {
	var rejections []reconcile.Rejection
	var failure errdetails.PreconditionFailure
	if slices.ContainsFunc(status.GetDetails(), func(details *anypb.Any) bool { return details.UnmarshalTo(&failure) == nil }) {
		for _, violation := range failure.GetViolations() {
			typ, name, _ := strings.Cut(violation.GetSubject(), "/")
			rejections = append(rejections, reconcile.Rejection{
				Item:   reconcile.ItemID{Type: api.Type(typ), Name: name},
				Reason: clip(violation.GetDescription(), maxReasonLength),
				Held:   violation.GetType() == violationHeld,
			})
		}
		return rejections
	}
	reason := clip(status.GetMessage(), maxReasonLength)
	if len(suspects) > 1 {
		reason = "it or another item of its response was rejected: " + reason
	}
	for _, id := range suspects {
		rejections = append(rejections, reconcile.Rejection{Item: id, Reason: reason})
	}
	return rejections
}
