package envoy

import (
	"bytes"
	"fmt"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/kds-mesh/kds/internal/envoyproto"
)

// Transport is the way in which a proxy gets its configuration.
type Transport string

// The transports.
const (
	// Delta and StateOfTheWorld are the two forms of ADS.
	Delta           Transport = "delta"
	StateOfTheWorld Transport = "sotw"
	// Separate and SeparateDelta are the same forms of the gRPC service of each type.
	Separate      Transport = "grpc"
	SeparateDelta Transport = "grpc-delta"
	REST          Transport = "rest"
	Files         Transport = "file"
)

const (
	// RetryInterval is the longest that a subscription outside ADS stays away from a zone that is back.
	RetryInterval = time.Second
	// A poll is held until there is news, so the delay costs nothing when idle. It is how long an ACK takes.
	refreshDelay = 200 * time.Millisecond
	pollTimeout  = 50 * time.Second
)

// Locator returns the source of a resource, or of all clusters or listeners.
type Locator func(envoyproto.Reference) *corev3.ConfigSource

// Source is the Locator of every transport but Files.
func (t Transport) Source(envoyproto.Reference) *corev3.ConfigSource {
	source := &corev3.ConfigSource{ResourceApiVersion: corev3.ApiVersion_V3, InitialFetchTimeout: durationpb.New(0)}
	if t.isAggregated() {
		source.ConfigSourceSpecifier = &corev3.ConfigSource_Ads{Ads: &corev3.AggregatedConfigSource{}}
	} else {
		source.ConfigSourceSpecifier = &corev3.ConfigSource_ApiConfigSource{ApiConfigSource: t.service()}
	}
	return source
}

func (t Transport) isAggregated() bool { return t == Delta || t == StateOfTheWorld }

func (t Transport) service() *corev3.ApiConfigSource {
	if t == REST {
		return &corev3.ApiConfigSource{
			ApiType: corev3.ApiConfigSource_REST, TransportApiVersion: corev3.ApiVersion_V3, ClusterNames: []string{zoneCluster},
			RefreshDelay: durationpb.New(refreshDelay), RequestTimeout: durationpb.New(pollTimeout),
		}
	}
	// The default lets a proxy stay away for 30 s after its zone is back.
	backoff := &corev3.BackoffStrategy{BaseInterval: durationpb.New(250 * time.Millisecond), MaxInterval: durationpb.New(RetryInterval)}
	if t.isAggregated() {
		backoff.MaxInterval = durationpb.New(3 * time.Second)
	}
	service := &corev3.ApiConfigSource{
		ApiType: corev3.ApiConfigSource_GRPC, TransportApiVersion: corev3.ApiVersion_V3,
		// The node lists every extension, which is 61 KB.
		SetNodeOnFirstMessageOnly: true,
		GrpcServices: []*corev3.GrpcService{{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{
			EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: zoneCluster, RetryPolicy: &corev3.RetryPolicy{RetryBackOff: backoff}},
		}}},
	}
	if t == Delta || t == SeparateDelta {
		service.ApiType = corev3.ApiConfigSource_DELTA_GRPC
	}
	return service
}

// Relocate returns a resource whose ADS sources are replaced, and what it gets from them.
func Relocate(payload *anypb.Any, locate Locator) (relocated *anypb.Any, needs []envoyproto.Reference) {
	if payload.GetTypeUrl() == envoyproto.Endpoints.URL() { // they name nothing, and change the most
		return payload, nil
	}
	relocated = &anypb.Any{TypeUrl: payload.GetTypeUrl(), Value: payload.GetValue()}
	envoyproto.Visit(relocated, func(message proto.Message) bool {
		need, source := envoyproto.Subscription(message)
		if source.GetAds() == nil {
			return false
		}
		source.ConfigSourceSpecifier, needs = locate(need).GetConfigSourceSpecifier(), append(needs, need)
		return true
	})
	return relocated, needs
}

// JSONResponse is a DiscoveryResponse of resources that are in JSON already, as REST and files carry it.
type JSONResponse struct {
	Version, TypeURL string
	Resources        [][]byte
}

// Encode returns its text. The version and the URL are ours, and need no escaping.
func (r JSONResponse) Encode() []byte {
	return fmt.Appendf(nil, `{"version_info":%q,"type_url":%q,"resources":[%s]}`+"\n", r.Version, r.TypeURL, bytes.Join(r.Resources, []byte(",")))
}
