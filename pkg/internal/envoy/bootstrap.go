package envoy

import (
	"cmp"
	"net/netip"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/envoyproto"
)

// The fields of node metadata by which a proxy says who it is.
const (
	MeshField      = "dataplane.mesh"
	NameField      = "dataplane.name"
	ProxyTypeField = "dataplane.proxyType"
	AdminPortField = "dataplane.admin.port"
	// TransportField is set by what gets the configuration on behalf of an Envoy that reads files.
	TransportField = "kds.transport"
)

// Bootstrap is what an Envoy needs to reach its zone.
type Bootstrap struct {
	Proxy api.Key
	// ZoneHost may be a host name.
	ZoneHost string
	ZonePort uint16
	// Replicas are further addresses of the zone. Only ADS can have any.
	Replicas  []Replica
	Transport Transport
	// Folder is for the transport Files.
	Folder Folder
	// Credentials are nil for a zone that takes none.
	Credentials *Credentials
	// Admin is the zero value for no admin port. Its port 0 lets Envoy choose.
	Admin netip.AddrPort
	// KumaDP is nil unless kuma-dp runs the Envoy, which then needs Admin and ADS.
	KumaDP *KumaDP
}

// Replica is one more address of a zone.
type Replica struct {
	Host string
	Port uint16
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
	if b.Transport == Files {
		metadata[TransportField] = structpb.NewStringValue(string(Files))
	}
	return &corev3.Node{Id: b.Proxy.Mesh + "." + b.Proxy.Name, Cluster: cmp.Or(b.Proxy.Mesh, kind.Word), Metadata: &structpb.Struct{Fields: metadata}}
}

// JSON returns the bootstrap, which Envoy also reads as YAML.
func (b Bootstrap) JSON() ([]byte, error) {
	message := &bootstrapv3.Bootstrap{
		Node: b.Node(),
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
	if err := b.addSources(message); err != nil {
		return nil, err
	}
	if b.Admin.IsValid() {
		message.StaticResources = cmp.Or(message.StaticResources, &bootstrapv3.Bootstrap_StaticResources{})
		message.StaticResources.Clusters = append(message.StaticResources.Clusters, adminCluster(b.Admin))
	}
	if b.KumaDP != nil {
		if err := b.KumaDP.addTo(message); err != nil {
			return nil, err
		}
	}
	if err := message.Validate(); err != nil {
		return nil, err
	}
	return protojson.MarshalOptions{UseProtoNames: true}.Marshal(message)
}

// addSources says where the configuration comes from. An Envoy that reads files knows nothing of its zone.
func (b Bootstrap) addSources(message *bootstrapv3.Bootstrap) error {
	locate := b.Transport.Source
	if b.Transport == Files {
		locate = b.Folder.Source
	}
	message.DynamicResources = &bootstrapv3.Bootstrap_DynamicResources{
		CdsConfig: locate(Reference{Type: envoyproto.Cluster}), LdsConfig: locate(Reference{Type: envoyproto.Listener}),
	}
	if b.Transport == Files {
		return nil
	}
	if b.Transport.isAggregated() {
		message.DynamicResources.AdsConfig = b.Transport.service()
	}
	zone, err := b.zoneCluster()
	message.StaticResources = &bootstrapv3.Bootstrap_StaticResources{Clusters: []*clusterv3.Cluster{zone}}
	if b.Credentials != nil && b.Credentials.RenewedFile == "" {
		message.StaticResources.Secrets = append(message.StaticResources.Secrets, b.Credentials.secret())
	}
	return err
}
