package simzone

import (
	"context"
	"errors"
	"sync"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api/kdspb"
	"github.com/kds-mesh/kds/e2e/bench/internal/rawgrpc"
	"github.com/kds-mesh/kds/e2e/bench/internal/simulation"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/store"
)

type (
	request  = discoveryv3.DeltaDiscoveryRequest
	response = discoveryv3.DeltaDiscoveryResponse
)

// The fields of node metadata that docs/protocol.md describes.
const (
	resumeField    = "kds-resume"
	watermarkField = "kds-watermark"
)

type resumeMark struct {
	Cursor store.Cursor `json:"cursor,omitzero"`
	Digest string       `json:"digest,omitempty"`
}

type zone struct {
	fleet *Fleet
	name  string
	// shared are the features that the global announced too.
	shared features.Features
	gate   simulation.Gate
	holding
	offer

	mu sync.Mutex
	// hasReceived and hasSent are about the first exchange of a connection.
	hasReceived, hasSent bool
	// wanted counts the items that meet the goal counted. Met is the last goal that the zone has reported.
	wanted       int
	counted, met *goal
}

// advance records progress, and tells the fleet if that meets the goal.
func (z *zone) advance(current *goal, change func()) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if z.counted != current {
		z.counted, z.wanted = current, 0
	}
	change()
	if z.met != current && z.hasReceived && z.hasSent && z.wanted == current.Count {
		if z.met = current; current.missing.Add(-1) == 0 {
			current.met <- time.Now()
		}
	}
}

func (z *zone) connect(address string) error {
	limits := mux.DefaultLimits()
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: limits.Keepalive, Timeout: limits.Keepalive}),
		grpc.WithStaticStreamWindowSize(rawgrpc.Window), grpc.WithStaticConnWindowSize(rawgrpc.Window),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(limits.MaxMessageSize), grpc.ForceCodecV2(rawgrpc.NewCodec())))
	if err != nil {
		return err
	}
	z.hasReceived, z.hasSent = false, false
	header := metadata.Pairs("client-id", z.name, "kds-version", "v3", "version", "simulated")
	header.Set(features.MetadataKey, features.Supported().Names()...)
	ctx := metadata.NewOutgoingContext(z.fleet.Context(), header)
	return errors.Join(z.serve(ctx, conn), conn.Close())
}

func (z *zone) serve(ctx context.Context, conn *grpc.ClientConn) error {
	syncService, globalService := kdspb.NewKDSSyncServiceClient(conn), kdspb.NewGlobalKDSServiceClient(conn)
	up, err := syncService.ZoneToGlobalSync(ctx)
	if err != nil {
		return err
	}
	header, err := up.Header()
	if err != nil {
		return err
	}
	z.shared = features.Supported().Negotiate(header.Get(features.MetadataKey)...)
	down, err := syncService.GlobalToZoneSync(ctx)
	if err != nil {
		return err
	}
	z.fleet.Go(z.name, func() error { return z.answer(up) })
	z.fleet.Go(z.name, func() error { return z.receive(down) })
	_, configsErr := globalService.StreamXDSConfigs(ctx)
	_, statsErr := globalService.StreamStats(ctx)
	_, clustersErr := globalService.StreamClusters(ctx)
	for err = errors.Join(configsErr, statsErr, clustersErr); err == nil; {
		var answer *kdspb.HealthCheckResponse
		if answer, err = globalService.HealthCheck(ctx, &kdspb.HealthCheckRequest{}); err == nil {
			select {
			case <-time.After(max(answer.GetInterval().AsDuration(), time.Second)):
			case <-ctx.Done():
			}
		}
	}
	return err
}

func (z *zone) hasBatches() bool { return z.shared.HasFeature(features.Batches) }

func (z *zone) node() *corev3.Node {
	var names []*structpb.Value
	for _, name := range features.Supported().Names() {
		names = append(names, structpb.NewStringValue(name))
	}
	object := func(name string, value *structpb.Value) *structpb.Value {
		return structpb.NewStructValue(&structpb.Struct{Fields: map[string]*structpb.Value{name: value}})
	}
	return &corev3.Node{Id: z.name, Metadata: &structpb.Struct{Fields: map[string]*structpb.Value{
		"version": object("kumaCp", object("version", structpb.NewStringValue("simulated"))),
		"config":  structpb.NewStringValue(`{"store":{}}`), "control-plane-id": structpb.NewStringValue(z.name),
		features.MetadataKey: structpb.NewListValue(&structpb.ListValue{Values: names}),
	}}}
}

func (z *zone) send(stream grpc.ClientStream, message proto.Message) error {
	z.fleet.bytes.Add(int64(proto.Size(message)))
	return stream.SendMsg(message)
}
