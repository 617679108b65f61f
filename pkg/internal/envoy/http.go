package envoy

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	httplimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	httprbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/plain"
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
		AccessLog:                 m.accessLogs(c),
		Tracing:                   m.tracer(c.Tracing),
	}
	if c.secured && !c.leavesMesh {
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
		idle := func(name string, config validated) *hcmv3.HttpFilter {
			filter := m.httpFilter(name, config)
			filter.Disabled = true
			return filter
		}
		filters = append(filters, m.httpFilter(httpAccessFilter, &httprbacv3.RBAC{}), idle(requestLimitFilter, &httplimitv3.LocalRateLimit{StatPrefix: c.statPrefix}))
		for slot := range api.MaxFaults {
			filters = append(filters, idle(faultFilter(slot), &faultv3.HTTPFault{}))
		}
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
	if c.HTTP.Limit.Count > 0 {
		host.TypedPerFilterConfig[requestLimitFilter] = m.requestLimit(c.statPrefix, c.HTTP.Limit)
	}
	for _, r := range c.HTTP.Routes {
		for _, match := range routeMatches(r.Match) {
			narrowToClient(match, r.Client)
			route := m.route(r, match)
			route.TypedPerFilterConfig = m.routeFilters(c, r)
			host.Routes = append(host.Routes, route)
		}
	}
	traceRoutes(host.Routes, c.Tracing)
	m.Routes = append(m.Routes, &routev3.RouteConfiguration{Name: c.routes, VirtualHosts: []*routev3.VirtualHost{host}})
}

func (m *Messages) routeFilters(c chain, r plain.Route) map[string]*anypb.Any {
	configs := map[string]*anypb.Any{}
	if r.Limit != nil {
		configs[requestLimitFilter] = m.requestLimit(c.statPrefix, *r.Limit)
	}
	for slot, f := range r.Faults {
		configs[faultFilter(slot)] = m.pack(fault(f))
	}
	return configs
}
