package rawconfig

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
)

// checkRules finds the common mistakes that pass the rules of the protos, and that Envoy then rejects.
func (c *compiler) checkRules(r Resource) {
	switch m := r.Message.(type) {
	case *listenerv3.Listener:
		c.checkListener(r.Field, m)
	case *clusterv3.Cluster:
		c.checkCluster(r, m)
	case *endpointv3.ClusterLoadAssignment:
		c.checkAddresses(r.Field, m)
	}
	r.walk(func(field string, m proto.Message) {
		switch m := m.(type) {
		case *listenerv3.Filter:
			c.checkTyped(field, m.GetTypedConfig(), m.GetConfigDiscovery() != nil)
		case *listenerv3.ListenerFilter:
			c.checkTyped(field, m.GetTypedConfig(), m.GetConfigDiscovery() != nil)
		case *hcmv3.HttpFilter:
			c.checkTyped(field, m.GetTypedConfig(), m.GetConfigDiscovery() != nil || m.GetIsOptional())
		case *hcmv3.HttpConnectionManager:
			c.checkRouterIsLast(field, m.GetHttpFilters())
		case *routev3.RouteConfiguration:
			c.checkDomains(field, m)
		case *tlsv3.CommonTlsContext:
			if len(m.GetTlsCertificates()) > 0 && len(m.GetTlsCertificateSdsSecretConfigs()) > 0 {
				c.refuse(join(field, "tls_certificates"), "must not be set together with tls_certificate_sds_secret_configs")
			}
		}
	})
}

func (c *compiler) checkListener(field string, listener *listenerv3.Listener) {
	if listener.GetAddress() == nil && listener.GetInternalListener() == nil {
		c.refuse(join(field, "address"), "is required")
	}
	if socket := listener.GetAddress().GetSocketAddress(); socket.GetAddress() != "" && !isIP(socket.GetAddress()) {
		c.refuse(join(field, "address.socket_address.address"), "must be an IP address")
	}
	first := map[string]int{}
	for i, chain := range listener.GetFilterChains() {
		if other, taken := first[chainKey(listener, chain)]; taken {
			c.refuse(fmt.Sprintf("%s.filter_chains[%d]", field, i), "is not told apart from filter_chains[%d]: "+
				"each needs its own filter_chain_match or, with a filter_chain_matcher, its own name", other)
		}
		first[chainKey(listener, chain)] = i
	}
}

func (c *compiler) checkCluster(r Resource, cluster *clusterv3.Cluster) {
	if r.Backend == "" {
		if cluster.GetClusterType() == nil && cluster.GetType() == clusterv3.Cluster_STATIC {
			c.checkAddresses(join(r.Field, "load_assignment"), cluster.GetLoadAssignment())
			if len(cluster.GetLoadAssignment().GetEndpoints()) == 0 {
				c.warn(r.Field, "has no endpoints, so its requests fail; give it a load_assignment or a %s", backendField)
			}
		}
		return
	}
	reflected := cluster.ProtoReflect()
	for _, name := range []protoreflect.Name{"type", "cluster_type", "load_assignment", "transport_socket", "transport_socket_matches", "transport_socket_matcher"} {
		if reflected.Has(reflected.Descriptor().Fields().ByName(name)) {
			c.refuse(join(r.Field, string(name)), "must not be set with %s: the mesh gives the endpoints and the TLS", backendField)
		}
	}
}

func isIP(address string) bool {
	_, err := netip.ParseAddr(address)
	return err == nil
}

func (c *compiler) checkAddresses(field string, assignment *endpointv3.ClusterLoadAssignment) {
	for i, locality := range assignment.GetEndpoints() {
		for j, endpoint := range locality.GetLbEndpoints() {
			if socket := endpoint.GetEndpoint().GetAddress().GetSocketAddress(); socket.GetAddress() != "" && socket.GetResolverName() == "" && !isIP(socket.GetAddress()) {
				c.refuse(fmt.Sprintf("%s.endpoints[%d].lb_endpoints[%d].endpoint.address.socket_address.address", field, i, j),
					"must be an IP address; a host name needs a cluster of type STRICT_DNS or LOGICAL_DNS")
			}
		}
	}
}

func (c *compiler) checkTyped(field string, config *anypb.Any, excused bool) {
	if config.GetTypeUrl() == "" && !excused {
		c.refuse(field, "needs a typed_config with an @type: Envoy finds no filter by its name")
	}
}

func (c *compiler) checkRouterIsLast(field string, filters []*hcmv3.HttpFilter) {
	i := slices.IndexFunc(filters, func(filter *hcmv3.HttpFilter) bool { return filter.GetTypedConfig().MessageIs(&routerv3.Router{}) })
	switch {
	case len(filters) == 0:
		c.warn(join(field, "http_filters"), "has no router, so no request gets an answer")
	case i >= 0 && i < len(filters)-1:
		c.refuse(fmt.Sprintf("%s.http_filters[%d]", field, i), "the router must be the last filter")
	}
}

func (c *compiler) checkDomains(field string, routes *routev3.RouteConfiguration) {
	owners := map[string]string{}
	for i, host := range routes.GetVirtualHosts() {
		for j, domain := range host.GetDomains() {
			if owner, taken := owners[strings.ToLower(domain)]; taken {
				c.refuse(fmt.Sprintf("%s.virtual_hosts[%d].domains[%d]", field, i, j), "%.200q is a domain of the virtual host %.200q already", domain, owner)
			}
			owners[strings.ToLower(domain)] = host.GetName()
		}
	}
}
