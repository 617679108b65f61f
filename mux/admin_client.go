package mux

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/kdspb"
)

type adminClientStream = grpc.BidiStreamingClient[kdspb.AdminResponse, kdspb.AdminRequest]

// answerQueries serves one admin stream until it ends. A global that has none is no failure.
func (c *Client) answerQueries(ctx context.Context, output AdminOutput, open func(context.Context, ...grpc.CallOption) (adminClientStream, error)) error {
	stream, err := open(ctx)
	for err == nil {
		var query *kdspb.AdminRequest
		if query, err = stream.Recv(); err == nil {
			// A failed send ends the stream, and the next read says why.
			_ = stream.Send(c.answer(ctx, output, query))
		}
	}
	if status.Code(err) == codes.Unimplemented {
		return nil
	}
	return err
}

func (c *Client) answer(ctx context.Context, output AdminOutput, query *kdspb.AdminRequest) *kdspb.AdminResponse {
	result, err := c.config.Admin(ctx, AdminQuery{
		Proxy:  api.Key{Type: api.Type(query.GetResourceType()), Mesh: query.GetResourceMesh(), Name: query.GetResourceName()},
		Output: output, UsedOnly: query.GetUsedOnly(), Question: query.GetKdsQuestion(),
		IncludeEndpoints: query.GetVariant() && output == ConfigDump, JSON: query.GetVariant() && output != ConfigDump,
	})
	// An oversized message would take the link down with it.
	if limit := c.end.Limits.MaxMessageSize; err == nil && len(result)+envelopeSize > limit {
		err = fmt.Errorf("the output is %d bytes, and the limit of a message is %d; ask the zone's own API", len(result), limit)
	}
	if err != nil {
		return &kdspb.AdminResponse{RequestId: query.GetRequestId(), Result: &kdspb.AdminResponse_Error{Error: strings.ToValidUTF8(clip(err.Error(), maxReasonLength), "?")}}
	}
	return &kdspb.AdminResponse{RequestId: query.GetRequestId(), Result: &kdspb.AdminResponse_Output{Output: result}}
}
