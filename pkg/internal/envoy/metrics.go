package envoy

import (
	_ "embed"
	"net/http"
	"net/netip"
	"strings"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// AdminCluster is in the bootstrap, because only that knows the admin port.
const AdminCluster = "kds_admin"

//go:embed metrics.lua
var metricsScript string

func adminCluster(admin netip.AddrPort) *clusterv3.Cluster {
	host := admin.Addr().String()
	if admin.Addr().IsUnspecified() {
		host = map[bool]string{true: "127.0.0.1", false: "::1"}[admin.Addr().Is4()]
	}
	return &clusterv3.Cluster{Name: AdminCluster, LoadAssignment: &endpointv3.ClusterLoadAssignment{
		ClusterName: AdminCluster, Endpoints: []*endpointv3.LocalityLbEndpoints{{LbEndpoints: []*endpointv3.LbEndpoint{endpoint(host, admin.Port())}}},
	}}
}

// addMetrics keeps every setting in the routes, so that an edit drains nothing.
func (m *Messages) addMetrics(metrics *plain.Metrics) {
	settings := m.pack(&luav3.LuaPerRoute{FilterContext: m.scrapeSettings(*metrics)})
	for _, port := range metrics.Ports {
		listener := bound(port.Address, corev3.TrafficDirection_INBOUND)
		chain := &listenerv3.FilterChain{Filters: []*listenerv3.Filter{m.filter(connectionManagerFilter, m.scrapeManager(listener.GetName()))}}
		if listener.FilterChains = []*listenerv3.FilterChain{chain}; port.TLS != nil {
			chain.TransportSocket = m.serverSocket(*port.TLS)
		}
		host := &routev3.VirtualHost{Name: "all", Domains: []string{"*"}}
		for _, path := range port.Paths {
			host.Routes = append(host.Routes, scrapeRoute(path, settings))
		}
		m.Listeners = append(m.Listeners, listener)
		m.Routes = append(m.Routes, &routev3.RouteConfiguration{Name: listener.GetName(), VirtualHosts: []*routev3.VirtualHost{host}})
	}
}

func (m *Messages) scrapeManager(routes string) *hcmv3.HttpConnectionManager {
	return &hcmv3.HttpConnectionManager{
		StatPrefix:     "metrics",
		RouteSpecifier: &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{RouteConfigName: routes, ConfigSource: fromADS()}},
		HttpFilters: []*hcmv3.HttpFilter{
			m.httpFilter(luaFilter, &luav3.Lua{DefaultSourceCode: inlineText(metricsScript)}), m.httpFilter("envoy.filters.http.router", &routerv3.Router{}),
		},
		RequestHeadersTimeout: durationpb.New(10 * time.Second),
		LocalReplyConfig: &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{{
			Filter: &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ResponseFlagFilter{
				ResponseFlagFilter: &accesslogv3.ResponseFlagFilter{Flags: []string{"NC"}}, // no cluster
			}},
			Body: inlineText("Envoy has no admin port to read its metrics from; make its bootstrap with --admin-port\n"),
		}}},
	}
}

// scrapeRoute sets the admin port's path itself, so that no other page is in reach even if the script fails.
func scrapeRoute(path string, settings *anypb.Any) *routev3.Route {
	return &routev3.Route{
		Match: &routev3.RouteMatch{
			PathSpecifier: &routev3.RouteMatch_Path{Path: path},
			Headers:       []*routev3.HeaderMatcher{headerMatcher(api.HeaderMatch{Type: api.MatchExact, Name: ":method", Value: http.MethodGet})},
		},
		Action: &routev3.Route_Route{Route: &routev3.RouteAction{
			ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: AdminCluster},
			RegexRewrite:     &matcherv3.RegexMatchAndSubstitute{Pattern: &matcherv3.RegexMatcher{Regex: "^.*$"}, Substitution: "/stats/prometheus"},
		}},
		// The script reads only the text format.
		RequestHeadersToRemove: []string{"accept", "accept-encoding"},
		TypedPerFilterConfig:   map[string]*anypb.Any{luaFilter: settings},
	}
}

// scrapeSettings reach the script as data, never as code.
func (m *Messages) scrapeSettings(metrics plain.Metrics) *structpb.Struct {
	query := "?usedonly"
	if metrics.IncludeUnused {
		query = ""
	}
	var applications []*structpb.Value
	for _, application := range metrics.Applications {
		applications = append(applications, luaTable(luaFields{
			"cluster":   structpb.NewStringValue(m.collectorCluster(forMetrics, application)),
			"authority": structpb.NewStringValue(application.Authority()), "path": structpb.NewStringValue(application.Path),
		}))
	}
	return &structpb.Struct{Fields: luaFields{
		"query": structpb.NewStringValue(query), "applications": luaList(applications),
		"profile": m.metricMatches(metrics.Profile), "exclude": m.metricMatches(metrics.Exclude), "include": m.metricMatches(metrics.Include),
	}}
}

// statName is "" for a cluster whose own name will do. Envoy ends the name at a dot, and gives Prometheus the rest as part of each metric's.
func statName(cluster string) string {
	if !strings.Contains(cluster, ".") {
		return ""
	}
	return strings.ReplaceAll(cluster, ".", "_")
}
