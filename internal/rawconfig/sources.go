package rawconfig

import (
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/kds-mesh/kds/internal/envoyproto"
)

// ads has no fetch timeout, at whose end Envoy would serve without the resource.
func ads() *corev3.ConfigSource {
	return &corev3.ConfigSource{
		ConfigSourceSpecifier: &corev3.ConfigSource_Ads{Ads: &corev3.AggregatedConfigSource{}},
		ResourceApiVersion:    corev3.ApiVersion_V3, InitialFetchTimeout: durationpb.New(0),
	}
}

// useADS makes a reference one to the zone, whatever source it had.
func useADS(m proto.Message) (changed bool) {
	switch m := m.(type) {
	case *hcmv3.Rds:
		m.ConfigSource = ads()
	case *tlsv3.SdsSecretConfig:
		m.SdsConfig = ads()
	case *clusterv3.Cluster:
		if m.GetType() != clusterv3.Cluster_EDS {
			m.EdsClusterConfig = nil
			return true
		}
		m.EdsClusterConfig = &clusterv3.Cluster_EdsClusterConfig{ServiceName: m.GetEdsClusterConfig().GetServiceName(), EdsConfig: ads()}
	default:
		return false
	}
	return true
}

// warnOfSources tells of each source that will be replaced, and refuses those that cannot be.
func (c *compiler) warnOfSources(r Resource) {
	replaced := map[*corev3.ConfigSource]bool{}
	r.walk(func(field string, m proto.Message) {
		if reference, source := envoyproto.Subscription(m); source != nil && reference.Type != envoyproto.Extension {
			replaced[source] = true
		}
		if cluster, ok := m.(*clusterv3.Cluster); ok && cluster.GetEdsClusterConfig() != nil && cluster.GetType() != clusterv3.Cluster_EDS {
			c.refuse(join(field, "eds_cluster_config"), "needs type: EDS")
		}
		switch source, ok := m.(*corev3.ConfigSource); {
		case !ok:
		case !replaced[source]:
			c.refuse(field, "an EnvoyConfig has only listeners, routes, clusters, endpoints and secrets to subscribe to; write this in place")
		case source.GetAds() == nil && source.GetConfigSourceSpecifier() != nil:
			c.warn(field, "is replaced: the proxy gets this from its zone, as this EnvoyConfig defines it; leave it out")
		}
	})
}
