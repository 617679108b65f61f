package envoy

import (
	"net/netip"
	"time"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	upstreamhttpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
)

// The fields of node metadata by which a proxy says who it is.
const (
	MeshField      = "dataplane.mesh"
	NameField      = "dataplane.name"
	AdminPortField = "dataplane.admin.port"
)

const zoneCluster = "kds_zone"

// Bootstrap is what an Envoy needs to reach its zone.
type Bootstrap struct {
	Mesh, Name string
	// ZoneHost may be a host name.
	ZoneHost string
	ZonePort uint16
	Delta    bool
	// Admin is the zero value for no admin port. Its port 0 lets Envoy choose.
	Admin netip.AddrPort
}

// JSON returns the bootstrap, which Envoy also reads as YAML.
func (b Bootstrap) JSON() ([]byte, error) {
	zone, err := b.zoneCluster()
	if err != nil {
		return nil, err
	}
	metadata := map[string]*structpb.Value{MeshField: structpb.NewStringValue(b.Mesh), NameField: structpb.NewStringValue(b.Name)}
	message := &bootstrapv3.Bootstrap{
		Node:             &corev3.Node{Id: b.Mesh + "." + b.Name, Cluster: b.Mesh, Metadata: &structpb.Struct{Fields: metadata}},
		StaticResources:  &bootstrapv3.Bootstrap_StaticResources{Clusters: []*clusterv3.Cluster{zone}},
		DynamicResources: &bootstrapv3.Bootstrap_DynamicResources{AdsConfig: b.ads(), CdsConfig: fromADS(), LdsConfig: fromADS()},
		LayeredRuntime: &bootstrapv3.LayeredRuntime{Layers: []*bootstrapv3.RuntimeLayer{{
			Name: "kds",
			LayerSpecifier: &bootstrapv3.RuntimeLayer_StaticLayer{StaticLayer: &structpb.Struct{Fields: map[string]*structpb.Value{
				// The default of 100 rejects ordinary expressions, such as one for a UUID.
				"re2.max_program_size.error_level": structpb.NewNumberValue(10_000),
			}}},
		}}},
	}
	if b.Admin.IsValid() {
		message.Admin = &bootstrapv3.Admin{Address: socketAddress(b.Admin.Addr().String(), b.Admin.Port())}
		metadata[AdminPortField] = structpb.NewNumberValue(float64(b.Admin.Port()))
	}
	if err := message.Validate(); err != nil {
		return nil, err
	}
	return protojson.MarshalOptions{UseProtoNames: true}.Marshal(message)
}

func (b Bootstrap) ads() *corev3.ApiConfigSource {
	source := &corev3.ApiConfigSource{
		ApiType: corev3.ApiConfigSource_GRPC, TransportApiVersion: corev3.ApiVersion_V3,
		// The node lists every extension, which is 61 KB.
		SetNodeOnFirstMessageOnly: true,
		GrpcServices: []*corev3.GrpcService{{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{
			ClusterName: zoneCluster,
			// The default lets a proxy stay away for 30 s after its zone is back.
			RetryPolicy: &corev3.RetryPolicy{RetryBackOff: &corev3.BackoffStrategy{
				BaseInterval: durationpb.New(250 * time.Millisecond), MaxInterval: durationpb.New(3 * time.Second),
			}},
		}}}},
	}
	if b.Delta {
		source.ApiType = corev3.ApiConfigSource_DELTA_GRPC
	}
	return source
}

func (b Bootstrap) zoneCluster() (*clusterv3.Cluster, error) {
	zone := &clusterv3.Cluster{
		Name: zoneCluster, ConnectTimeout: durationpb.New(5 * time.Second),
		ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STATIC},
		LoadAssignment: &endpointv3.ClusterLoadAssignment{ClusterName: zoneCluster, Endpoints: []*endpointv3.LocalityLbEndpoints{{
			LbEndpoints: []*endpointv3.LbEndpoint{endpoint(b.ZoneHost, b.ZonePort)},
		}}},
	}
	if _, err := netip.ParseAddr(b.ZoneHost); err != nil {
		zone.ClusterDiscoveryType, zone.DnsLookupFamily = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STRICT_DNS}, clusterv3.Cluster_V4_PREFERRED
	}
	return zone, setHTTPOptions(zone, nil, &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig{
		ProtocolConfig: &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: &corev3.Http2ProtocolOptions{
			// Without pings, a proxy would never notice a zone that vanished without closing.
			ConnectionKeepalive: &corev3.KeepaliveSettings{Interval: durationpb.New(30 * time.Second), Timeout: durationpb.New(15 * time.Second)},
		}},
	})
}
