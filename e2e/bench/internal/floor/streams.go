package floor

import (
	"bytes"
	"context"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/kdspb"
	"github.com/kds-mesh/kds/e2e/bench/internal/rawgrpc"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/mux"
)

type (
	request     = discoveryv3.DeltaDiscoveryRequest
	response    = discoveryv3.DeltaDiscoveryResponse
	adminStream = grpc.BidiStreamingServer[kdspb.AdminResponse, kdspb.AdminRequest]
)

const resumeField = "kds-resume"

// GlobalToZoneSync sends everything, or nothing to a zone that presents any digest.
func (s *server) GlobalToZoneSync(stream grpc.BidiStreamingServer[request, response]) (err error) {
	var isSubscribed, resumes bool
	read := rawgrpc.Reader(func(message []byte) error {
		isSubscribed, resumes = bytes.Contains(message, []byte(resumeField)), bytes.Contains(message, []byte(`"digest"`))
		return nil
	})
	for !isSubscribed && err == nil {
		err = stream.RecvMsg(read)
	}
	for _, encoded := range s.responses {
		if !resumes && err == nil {
			err = stream.SendMsg(encoded.without(metadata.ValueFromIncomingContext(stream.Context(), "client-id")[0]))
		}
	}
	s.mu.Lock()
	s.streams = append(s.streams, stream)
	s.mu.Unlock()
	if err == nil {
		err = stream.SendMsg(mem.BufferSlice{mem.SliceBuffer(ending(string(api.MeshType), `{"first":true}`))})
	}
	for drop := rawgrpc.Reader(func([]byte) error { return nil }); err == nil; {
		err = stream.RecvMsg(drop)
	}
	return err
}

// ZoneToGlobalSync subscribes to as many types as kds does, and acknowledges whatever comes.
func (s *server) ZoneToGlobalSync(stream grpc.BidiStreamingServer[response, request]) error {
	err := stream.SendHeader(metadata.Pairs(features.MetadataKey, features.Batches))
	for _, subscription := range s.subscriptions {
		if err == nil {
			err = stream.Send(subscription)
		}
	}
	for err == nil {
		var answer *response
		if answer, err = stream.Recv(); err == nil {
			err = stream.Send(&request{TypeUrl: answer.GetTypeUrl(), ResponseNonce: answer.GetNonce()})
		}
	}
	return err
}

func subscriptions() (requests []*request) {
	for _, d := range api.NewTypes().All() {
		if d.Flow.Has(api.FlowUp) {
			requests = append(requests, &request{TypeUrl: string(d.Type), ResourceNamesSubscribe: []string{"*"}})
		}
	}
	requests[len(requests)-1].Node = &corev3.Node{Metadata: &structpb.Struct{Fields: map[string]*structpb.Value{resumeField: structpb.NewStringValue("{}")}}}
	return requests
}

func (s *server) HealthCheck(context.Context, *kdspb.HealthCheckRequest) (*kdspb.HealthCheckResponse, error) {
	return &kdspb.HealthCheckResponse{Interval: durationpb.New(mux.DefaultLimits().HealthCheckInterval)}, nil
}

func (s *server) StreamXDSConfigs(stream adminStream) error { return hold(stream) }
func (s *server) StreamStats(stream adminStream) error      { return hold(stream) }
func (s *server) StreamClusters(stream adminStream) error   { return hold(stream) }

func hold(stream adminStream) error {
	<-stream.Context().Done()
	return nil
}
