package envoy

import (
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	upstreamhttpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// fromADS waits for ever: after a timeout Envoy would go live with nothing.
func fromADS() *corev3.ConfigSource {
	return &corev3.ConfigSource{
		ConfigSourceSpecifier: &corev3.ConfigSource_Ads{Ads: &corev3.AggregatedConfigSource{}},
		ResourceApiVersion:    corev3.ApiVersion_V3,
		InitialFetchTimeout:   durationpb.New(0),
	}
}

// cluster uses EDS wherever it can, even for one fixed address: a proxy that
// reconnects then names the clusters that it holds in its endpoint subscription.
func (m *Messages) cluster(c plain.Cluster) *clusterv3.Cluster {
	message := &clusterv3.Cluster{
		Name:                 c.Destination.String(),
		ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS},
		EdsClusterConfig:     &clusterv3.Cluster_EdsClusterConfig{EdsConfig: fromADS()},
		ConnectTimeout:       durationpb.New(max(c.ConnectTimeout, time.Millisecond)),
	}
	message.AltStatName = statName(message.GetName())
	if c.Destination.Kind == plain.Host {
		host, port := c.Destination.HostPort()
		message.ClusterDiscoveryType, message.EdsClusterConfig = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STRICT_DNS}, nil
		message.DnsLookupFamily, message.LoadAssignment = clusterv3.Cluster_V4_PREFERRED, &endpointv3.ClusterLoadAssignment{
			ClusterName: message.GetName(), Endpoints: []*endpointv3.LocalityLbEndpoints{{LbEndpoints: []*endpointv3.LbEndpoint{endpoint(host, port)}}},
		}
	}
	message.CircuitBreakers = circuitBreakers(c.Limits)
	setBalancer(message, c.Balancer)
	m.setHealth(message, c.Health)
	crossZones(message, c)
	if c.TLS != nil {
		message.TransportSocket = m.clientSocket(*c.TLS)
	}
	if c.Destination.Protocol == plain.TCP {
		return message
	}
	common := &corev3.HttpProtocolOptions{IdleTimeout: durationpb.New(c.IdleTimeout)}
	if c.MaxStreamDuration > 0 {
		common.MaxStreamDuration = durationpb.New(c.MaxStreamDuration)
	}
	if c.MaxConnectionDuration > 0 {
		common.MaxConnectionDuration = durationpb.New(c.MaxConnectionDuration)
	}
	var version upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig
	if c.Destination.Protocol == plain.HTTP2 {
		version.ProtocolConfig = &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: &corev3.Http2ProtocolOptions{}}
	} else {
		version.ProtocolConfig = &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_HttpProtocolOptions{HttpProtocolOptions: &corev3.Http1ProtocolOptions{}}
	}
	m.fail(setHTTPOptions(message, common, &version))
	return message
}

func setHTTPOptions(c *clusterv3.Cluster, common *corev3.HttpProtocolOptions, version *upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig) error {
	options, err := pack(&upstreamhttpv3.HttpProtocolOptions{
		CommonHttpProtocolOptions: common,
		UpstreamProtocolOptions:   &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_{ExplicitHttpConfig: version},
	})
	c.TypedExtensionProtocolOptions = map[string]*anypb.Any{string(options.MessageName()): options}
	return err
}

func socketAddress(host string, port uint16) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address: host, PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(port)},
	}}}
}

func endpoint(host string, port uint16) *endpointv3.LbEndpoint {
	return &endpointv3.LbEndpoint{HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: socketAddress(host, port)}}}
}
