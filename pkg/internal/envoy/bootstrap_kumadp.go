package envoy

import (
	"net/http"
	"path"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// ResourceField of node metadata holds the resource that a kuma-dp carries, as JSON.
const ResourceField = "dataplane.resource"

const (
	adminSocketName = "kds_admin_socket"
	settingsName    = "kds_kuma_dp"
)

// KumaDP is what a bootstrap needs besides when kuma-dp runs the Envoy.
type KumaDP struct {
	// Resource is empty if the proxy's resource is already in the zone.
	Resource string
	// SocketDir is where kuma-dp looks for Unix sockets. It may be empty.
	SocketDir string
}

// addTo comes last, when the bootstrap has its admin port and its zone.
func (k KumaDP) addTo(message *bootstrapv3.Bootstrap) error {
	if k.Resource != "" {
		message.Node.Metadata.Fields[ResourceField] = structpb.NewStringValue(k.Resource)
	}
	// kuma-dp tells only Envoy that it drains, and only HDS takes that on to the zone.
	message.HdsConfig = proto.CloneOf(message.GetDynamicResources().GetAdsConfig())
	message.HdsConfig.ApiType = corev3.ApiConfigSource_GRPC
	if k.SocketDir == "" {
		return nil
	}
	// kuma-dp says that it is ready without asking Envoy, unless the admin port is a Unix socket.
	m, static, port, socket := &Messages{}, message.GetStaticResources(), message.GetAdmin().GetAddress(), k.socket("kuma-envoy-admin")
	message.Admin.Address = socket
	static.Clusters = append(static.Clusters, &clusterv3.Cluster{Name: adminSocketName, LoadAssignment: &endpointv3.ClusterLoadAssignment{
		ClusterName: adminSocketName, Endpoints: []*endpointv3.LocalityLbEndpoints{{LbEndpoints: []*endpointv3.LbEndpoint{
			{HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: socket}}},
		}}},
	}})
	static.Listeners = append(static.Listeners,
		m.staticListener(adminSocketName, port, "envoy.filters.network.tcp_proxy",
			&tcpproxyv3.TcpProxy{StatPrefix: adminSocketName, ClusterSpecifier: &tcpproxyv3.TcpProxy_Cluster{Cluster: adminSocketName}}),
		m.staticListener(settingsName, k.socket("kuma-mesh-metric-config"), "envoy.filters.network.http_connection_manager", m.emptySettings()))
	return m.err
}

// socket cuts a long path where kuma-dp does.
func (k KumaDP) socket(name string) *corev3.Address {
	const longest = 98
	full := path.Join(k.SocketDir, name)
	return &corev3.Address{Address: &corev3.Address_Pipe{Pipe: &corev3.Pipe{Path: full[:min(len(full), longest)] + ".sock", Mode: 0o600}}}
}

func (m *Messages) staticListener(name string, address *corev3.Address, filter string, config validated) *listenerv3.Listener {
	return &listenerv3.Listener{
		Name: name, Address: address,
		// Or two proxies with one admin port would both start, and answer in turn.
		EnableReusePort: wrapperspb.Bool(false),
		FilterChains: []*listenerv3.FilterChain{{Filters: []*listenerv3.Filter{
			{Name: filter, ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: m.pack(config)}},
		}}},
	}
}

// emptySettings answers what kuma-dp asks its Envoy every second. It logs each refusal of a socket that an
// earlier run left, and each answer but 304 and 404. With its own DNS proxy, it is not ready until it has had /dns.
func (m *Messages) emptySettings() *hcmv3.HttpConnectionManager {
	answer := func(status uint32, headers ...*routev3.HeaderMatcher) *routev3.Route {
		return &routev3.Route{
			Match:  &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Path{Path: "/dns"}, Headers: headers},
			Action: &routev3.Route_DirectResponse{DirectResponse: &routev3.DirectResponseAction{Status: status}},
		}
	}
	unchanged := answer(http.StatusNotModified, &routev3.HeaderMatcher{
		Name: "if-none-match", HeaderMatchSpecifier: &routev3.HeaderMatcher_PresentMatch{PresentMatch: true},
	})
	noRecords := answer(http.StatusOK)
	noRecords.GetDirectResponse().Body = &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: `{"records":[]}`}}
	noRecords.ResponseHeadersToAdd = []*corev3.HeaderValueOption{{Header: &corev3.HeaderValue{Key: "etag", Value: `"empty"`}}}
	return &hcmv3.HttpConnectionManager{
		StatPrefix: settingsName,
		RouteSpecifier: &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: &routev3.RouteConfiguration{VirtualHosts: []*routev3.VirtualHost{
			{Name: settingsName, Domains: []string{"*"}, Routes: []*routev3.Route{unchanged, noRecords}},
		}}},
		HttpFilters: []*hcmv3.HttpFilter{{Name: "envoy.filters.http.router", ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: m.pack(&routerv3.Router{})}}},
	}
}
