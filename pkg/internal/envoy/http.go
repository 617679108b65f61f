package envoy

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	httprbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// connectionManager holds as little as can be, because an edit of it drains the chain.
func (m *Messages) connectionManager(c chain) *hcmv3.HttpConnectionManager {
	manager := &hcmv3.HttpConnectionManager{
		StatPrefix:     c.statPrefix,
		RouteSpecifier: &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{RouteConfigName: c.routes, ConfigSource: fromADS()}},
		HttpFilters:    m.httpFilters(c),
		NormalizePath:  wrapperspb.Bool(!c.inbound),
		// The caller closes idle connections: if both ends did, they would race with a request.
		CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{IdleTimeout: durationpb.New(0)},
		RequestHeadersTimeout:     durationpb.New(c.HTTP.RequestHeadersTimeout),
	}
	if c.secured {
		// The application learns who called. Every other chain strips the header.
		manager.ForwardClientCertDetails = hcmv3.HttpConnectionManager_SANITIZE_SET
		manager.SetCurrentClientCertDetails = &hcmv3.HttpConnectionManager_SetCurrentClientCertDetails{Uri: true}
	}
	return manager
}

// httpFilters are the same whatever the policies. They do nothing until a route configures them.
func (m *Messages) httpFilters(c chain) []*hcmv3.HttpFilter {
	var filters []*hcmv3.HttpFilter
	if c.inbound {
		filters = append(filters, m.httpFilter(httpAccessFilter, &httprbacv3.RBAC{}))
	}
	return append(filters, m.httpFilter("envoy.filters.http.router", &routerv3.Router{}))
}

func (m *Messages) httpFilter(name string, config validated) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: m.pack(config)}}
}

// addRoutes adds the route configuration of an HTTP chain.
func (m *Messages) addRoutes(c chain) {
	if c.HTTP == nil {
		return
	}
	host := &routev3.VirtualHost{Name: "all", Domains: []string{"*"}, TypedPerFilterConfig: map[string]*anypb.Any{}}
	if c.Access != nil {
		host.TypedPerFilterConfig[httpAccessFilter] = m.requestAccess(*c.Access)
	}
	for _, r := range c.HTTP.Routes {
		for _, match := range routeMatches(r.Match) {
			host.Routes = append(host.Routes, route(r, match))
		}
	}
	m.Routes = append(m.Routes, &routev3.RouteConfiguration{Name: c.routes, VirtualHosts: []*routev3.VirtualHost{host}})
}
