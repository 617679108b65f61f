package envoyproto

import (
	"cmp"
	"slices"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	aggregatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/aggregate/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Type is a type of xDS resource.
type Type int

// The types, in the order in which a change passes through them.
const (
	Cluster Type = iota
	Endpoints
	Secret
	Listener
	Route
	Extension
	TypeCount
)

// String is the name of the type's discovery service.
func (t Type) String() string { return [...]string{"CDS", "EDS", "SDS", "LDS", "RDS", "ECDS"}[t] }

// URL is the type's URL in requests and responses.
func (t Type) URL() string {
	return [...]string{
		"type.googleapis.com/envoy.config.cluster.v3.Cluster",
		"type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
		"type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret",
		"type.googleapis.com/envoy.config.listener.v3.Listener",
		"type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
		"type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig",
	}[t]
}

// IsWildcard is true for the types of which a proxy gets all; it asks for the others by name.
func (t Type) IsWildcard() bool { return t == Cluster || t == Listener }

// TypeOf is the reverse of URL.
func TypeOf(url string) (Type, bool) {
	for t := range TypeCount {
		if t.URL() == url {
			return t, true
		}
	}
	return 0, false
}

// Reference names a resource.
type Reference struct {
	Type Type
	Name string
}

// Compare orders references by type and name.
func (r Reference) Compare(other Reference) int {
	return cmp.Or(cmp.Compare(r.Type, other.Type), cmp.Compare(r.Name, other.Name))
}

// References returns the resources that a message names, in order and each once.
func References(message proto.Message) []Reference {
	var found []Reference
	Visit(message, func(m proto.Message) bool {
		if reference, source := Subscription(m); source != nil {
			found = append(found, reference)
		}
		for _, name := range ClustersNamedBy(m) {
			found = append(found, Reference{Cluster, name})
		}
		return false
	})
	slices.SortFunc(found, Reference.Compare)
	return slices.Compact(found)
}

// Subscription returns what this very message makes Envoy subscribe to, and
// where. The source is nil for any other message.
func Subscription(message proto.Message) (Reference, *corev3.ConfigSource) {
	switch m := message.(type) {
	case *clusterv3.Cluster:
		return Reference{Endpoints, cmp.Or(m.GetEdsClusterConfig().GetServiceName(), m.GetName())}, m.GetEdsClusterConfig().GetEdsConfig()
	case *hcmv3.Rds:
		return Reference{Route, m.GetRouteConfigName()}, m.GetConfigSource()
	case *tlsv3.SdsSecretConfig:
		return Reference{Secret, m.GetName()}, m.GetSdsConfig()
	case *listenerv3.Filter:
		return Reference{Extension, m.GetName()}, m.GetConfigDiscovery().GetConfigSource()
	case *listenerv3.ListenerFilter:
		return Reference{Extension, m.GetName()}, m.GetConfigDiscovery().GetConfigSource()
	case *hcmv3.HttpFilter:
		return Reference{Extension, m.GetName()}, m.GetConfigDiscovery().GetConfigSource()
	default:
		return Reference{}, nil
	}
}

// ClustersNamedBy returns the clusters that this very message sends traffic to.
func ClustersNamedBy(message proto.Message) []string {
	if aggregate, ok := message.(*aggregatev3.ClusterConfig); ok {
		return aggregate.GetClusters()
	}
	if name := clusterNamedBy(message); name != "" {
		return []string{name}
	}
	return nil
}

func clusterNamedBy(message proto.Message) string {
	switch m := message.(type) {
	case *routev3.WeightedCluster_ClusterWeight:
		return m.GetName()
	case *tcpproxyv3.TcpProxy_WeightedCluster_ClusterWeight:
		return m.GetName()
	case *corev3.GrpcService_EnvoyGrpc:
		return m.GetClusterName()
	}
	// Routes, mirrors, proxies of every protocol, HTTP URIs and tracers agree on these names.
	reflected := message.ProtoReflect()
	for _, name := range []protoreflect.Name{"cluster", "collector_cluster"} {
		if field := reflected.Descriptor().Fields().ByName(name); field != nil && field.Kind() == protoreflect.StringKind && !field.IsList() {
			return reflected.Get(field).String()
		}
	}
	return ""
}
