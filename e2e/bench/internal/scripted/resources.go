package scripted

import (
	"errors"
	"fmt"
	"net/netip"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

// push is the responses of one edit.
type push struct {
	isFirst                   bool
	cluster, endpoints, route *discoveryv3.DeltaDiscoveryResponse
}

func encode(number, backend int) (push, error) {
	var failures []error
	respond := func(message proto.Message, name, text string) *discoveryv3.DeltaDiscoveryResponse {
		parseErr := protojson.Unmarshal([]byte(text), message)
		packed, err := anypb.New(message)
		failures = append(failures, parseErr, err)
		return &discoveryv3.DeltaDiscoveryResponse{TypeUrl: packed.GetTypeUrl(), Nonce: fmt.Sprint(packed.GetTypeUrl(), number),
			Resources: []*discoveryv3.Resource{{Name: name, Version: fmt.Sprint(number), Resource: packed}}}
	}
	name := fmt.Sprint("v", number)
	p := push{
		isFirst: number == 0,
		cluster: respond(&clusterv3.Cluster{}, name, fmt.Sprintf(`{"name": %q, "type": "EDS", "edsClusterConfig": {"edsConfig": {"ads": {}}}}`, name)),
		endpoints: respond(&endpointv3.ClusterLoadAssignment{}, name, fmt.Sprintf(
			`{"clusterName": %q, "endpoints": [{"lbEndpoints": [{"endpoint": {"address": {"socketAddress": {"address": "127.0.0.1", "portValue": %d}}}}]}]}`, name, backend)),
		route: respond(&routev3.RouteConfiguration{}, "web", fmt.Sprintf(
			`{"name": "web", "virtualHosts": [{"name": "all", "domains": ["*"], "routes": [{"match": {"prefix": "/"}, "route": {"cluster": %q}}]}]}`, name)),
	}
	return p, errors.Join(failures...)
}

// Bootstrap is the YAML of an Envoy that dials xds and takes requests at frontend.
func Bootstrap(xds, frontend netip.AddrPort) string {
	return fmt.Sprintf(`
node: {id: web, cluster: web}
dynamic_resources:
  ads_config: {api_type: DELTA_GRPC, set_node_on_first_message_only: true, grpc_services: [{envoy_grpc: {cluster_name: xds}}]}
  cds_config: {ads: {}}
static_resources:
  clusters:
    - name: xds
      load_assignment: {cluster_name: xds, endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: %s, port_value: %d}}}}]}]}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
  listeners:
    - address: {socket_address: {address: %s, port_value: %d}}
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: web
                rds: {route_config_name: web, config_source: {ads: {}}}
                http_filters: [{name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}]
`, xds.Addr(), xds.Port(), frontend.Addr(), frontend.Port())
}
