package mux

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api/kdspb"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/buildinfo"
)

// Keys of gRPC metadata and fields of node metadata.
const (
	clientIDKey        = "client-id"
	protocolVersionKey = "kds-version"
	versionKey         = "version"
	instanceKey        = "control-plane-id"

	currentProtocol = "v3"
	// A peer that names no version has this one. It gets the same service: the
	// two differ only in streams that came before the delta ones.
	previousProtocol = "v2"

	// What a peer says of itself ends up in status, so its size is bounded.
	maxPeerText = 128
)

// introduce works out, once for all links, what this process says of itself.
func (e *end) introduce() {
	version := buildinfo.Version()
	e.header = metadata.Pairs(protocolVersionKey, currentProtocol, versionKey, version)
	e.header.Set(features.MetadataKey, e.Features.Names()...)
	var names []*structpb.Value
	for _, name := range e.Features.Names() {
		names = append(names, structpb.NewStringValue(name))
	}
	object := func(name string, value *structpb.Value) *structpb.Value {
		return structpb.NewStructValue(&structpb.Struct{Fields: map[string]*structpb.Value{name: value}})
	}
	e.nodeFields = map[string]*structpb.Value{
		versionKey:           object("kumaCp", object("version", structpb.NewStringValue(version))),
		"config":             structpb.NewStringValue(`{"store":{}}`), // without a store, a Kuma global panics on an admin query
		instanceKey:          structpb.NewStringValue(e.InstanceID),
		features.MetadataKey: structpb.NewListValue(&structpb.ListValue{Values: names}),
	}
}

// node is for the first request of a stream. The caller may add fields.
func (e *end) node() *corev3.Node {
	return &corev3.Node{Id: e.nodeID, Metadata: &structpb.Struct{Fields: maps.Clone(e.nodeFields)}}
}

// negotiate gives all peers of this release one set. With a thousand links, what each has of its own is in no CPU cache.
func (e *end) negotiate(announced ...string) features.Features {
	if shared := e.Features.Negotiate(announced...); !maps.Equal(shared, e.Features) {
		return shared
	}
	return e.Features
}

func firstValue(md metadata.MD, key string) string {
	if values := md.Get(key); len(values) > 0 {
		return values[0]
	}
	return ""
}

func checkProtocol(md metadata.MD) error {
	if version := cmp.Or(firstValue(md, protocolVersionKey), previousProtocol); version != currentProtocol && version != previousProtocol {
		return fmt.Errorf("the peer speaks KDS %.20q; this process speaks %s and %s", version, currentProtocol, previousProtocol)
	}
	return nil
}

// learn adds what a peer says in its node. Kuma names most of its features only there.
func (l *link) learn(node *corev3.Node) features.Features {
	fields := node.GetMetadata().GetFields()
	announced := l.peer.Features.Names()
	for _, name := range fields[features.MetadataKey].GetListValue().GetValues() {
		// These change how both streams open, so only gRPC metadata can announce them.
		if !slices.Contains([]string{features.Batches, features.EnvoyConfig, features.Watermark}, name.GetStringValue()) {
			announced = append(announced, name.GetStringValue())
		}
	}
	shared := l.end.negotiate(announced...)
	version := fields[versionKey].GetStructValue().GetFields()["kumaCp"].GetStructValue().GetFields()["version"].GetStringValue()
	l.update(func(s *Status) {
		s.Features = shared.Names()
		s.Version = cmp.Or(clip(version, maxPeerText), s.Version)
		s.Instance = clip(fields[instanceKey].GetStringValue(), maxPeerText)
	})
	return shared
}

// handshake opens the upward stream first. On it the global speaks first, so its
// features are known before the zone subscribes on the other.
func handshake(l *link, service kdspb.KDSSyncServiceClient) (grpc.BidiStreamingClient[response, request], error) {
	watchdog := l.newWatchdog("the global did not answer")
	defer watchdog.rest()
	up, err := service.ZoneToGlobalSync(l.ctx)
	if err != nil {
		return nil, err
	}
	header, err := up.Header()
	if err == nil && header == nil {
		_, err = up.Recv() // the stream has ended, and this says why
	}
	if status.Code(err) == codes.Unimplemented {
		return nil, fmt.Errorf("the peer is no global, or has only the streams of KDS %s; this zone needs the delta streams of KDS %s", previousProtocol, currentProtocol)
	}
	if err != nil {
		return nil, err
	}
	l.greet(header)
	return up, checkProtocol(header)
}

func refuseOldProtocol(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	if strings.Contains(method, ".MultiplexService/") || strings.Contains(method, ".KumaDiscoveryService/") {
		return status.Errorf(codes.FailedPrecondition,
			"the zone uses the state-of-the-world streams of KDS %s; this global speaks KDS %s over delta streams: upgrade the zone",
			previousProtocol, currentProtocol)
	}
	return status.Errorf(codes.Unimplemented, "unknown method %.200q", method)
}
