package envoy

import (
	"fmt"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/pkg/internal/plain"
)

func listener(name string, l plain.Listener) (*listenerv3.Listener, error) {
	direction := corev3.TrafficDirection_OUTBOUND
	if l.Inbound {
		direction = corev3.TrafficDirection_INBOUND
	}
	// Envoy splits the names of statistics at dots.
	statPrefix := fmt.Sprintf("%s_%s_%d", strings.ToLower(direction.String()), strings.ReplaceAll(l.Service, ".", "_"), l.Address.Port())
	filter, err := networkFilter(name, statPrefix, l)
	return &listenerv3.Listener{
		Name:             name,
		Address:          socketAddress(l.Address.Addr().String(), l.Address.Port()),
		TrafficDirection: direction,
		// With it, two Envoys on one port would split its traffic and neither would complain.
		EnableReusePort: wrapperspb.Bool(false),
		FilterChains:    []*listenerv3.FilterChain{{Filters: []*listenerv3.Filter{filter}}},
	}, err
}

func networkFilter(routesName, statPrefix string, l plain.Listener) (*listenerv3.Filter, error) {
	if l.HTTP == nil {
		config, err := pack(&tcpproxyv3.TcpProxy{
			StatPrefix:       statPrefix,
			ClusterSpecifier: &tcpproxyv3.TcpProxy_Cluster{Cluster: l.TCP.To.String()},
			IdleTimeout:      durationpb.New(l.TCP.IdleTimeout),
		})
		return &listenerv3.Filter{Name: "envoy.filters.network.tcp_proxy", ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: config}}, err
	}
	router, err := pack(&routerv3.Router{})
	if err != nil {
		return nil, err
	}
	config, err := pack(&hcmv3.HttpConnectionManager{
		StatPrefix:     statPrefix,
		RouteSpecifier: &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{RouteConfigName: routesName, ConfigSource: fromADS()}},
		HttpFilters:    []*hcmv3.HttpFilter{{Name: "envoy.filters.http.router", ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: router}}},
		NormalizePath:  wrapperspb.Bool(!l.Inbound),
		// The caller closes idle connections: if both ends did, they would race with a request.
		CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{IdleTimeout: durationpb.New(0)},
		RequestHeadersTimeout:     durationpb.New(l.HTTP.RequestHeadersTimeout),
	})
	return &listenerv3.Filter{Name: "envoy.filters.network.http_connection_manager", ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: config}}, err
}
