package envoy

import (
	"cmp"
	"net/netip"
	"time"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api"
)

// The fields of node metadata by which a proxy says who it is.
const (
	MeshField      = "dataplane.mesh"
	NameField      = "dataplane.name"
	ProxyTypeField = "dataplane.proxyType"
	AdminPortField = "dataplane.admin.port"
)

// Bootstrap is what an Envoy needs to reach its zone.
type Bootstrap struct {
	Proxy api.Key
	// ZoneHost may be a host name.
	ZoneHost  string
	ZonePort  uint16
	Transport Transport
	// Credentials are nil for a zone that takes none.
	Credentials *Credentials
	// Admin is the zero value for no admin port. Its port 0 lets Envoy choose.
	Admin netip.AddrPort
}

// Node is how the proxy introduces itself.
func (b Bootstrap) Node() *corev3.Node {
	kind, _ := api.ProxyKindOf(b.Proxy.Type)
	metadata := map[string]*structpb.Value{ProxyTypeField: structpb.NewStringValue(kind.Word), NameField: structpb.NewStringValue(b.Proxy.Name)}
	if b.Proxy.Mesh != "" {
		metadata[MeshField] = structpb.NewStringValue(b.Proxy.Mesh)
	}
	if b.Admin.IsValid() {
		metadata[AdminPortField] = structpb.NewNumberValue(float64(b.Admin.Port()))
	}
	return &corev3.Node{Id: b.Proxy.Mesh + "." + b.Proxy.Name, Cluster: cmp.Or(b.Proxy.Mesh, kind.Word), Metadata: &structpb.Struct{Fields: metadata}}
}

// JSON returns the bootstrap, which Envoy also reads as YAML.
func (b Bootstrap) JSON() ([]byte, error) {
	zone, err := b.zoneCluster()
	if err != nil {
		return nil, err
	}
	message := &bootstrapv3.Bootstrap{
		Node:             b.Node(),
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
	}
	if b.Credentials != nil && b.Credentials.RenewedFile == "" {
		message.StaticResources.Secrets = append(message.StaticResources.Secrets, b.Credentials.secret())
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
	if b.Transport == Delta {
		source.ApiType = corev3.ApiConfigSource_DELTA_GRPC
	}
	return source
}
