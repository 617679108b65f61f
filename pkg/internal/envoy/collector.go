package envoy

import (
	"net/netip"
	"slices"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// What a collector's cluster is for. It starts the cluster's name.
const (
	forLogs    = "logs"
	forTraces  = "traces"
	forMetrics = "metrics"
)

const collectorTimeout = 5 * time.Second

// collectorCluster adds the cluster of a collector unless it is there, and returns its name.
func (m *Messages) collectorCluster(use string, c plain.Collector) string {
	name := use + ":" + string(c.Wire) + ":" + c.Authority()
	if slices.ContainsFunc(m.Clusters, func(existing *clusterv3.Cluster) bool { return existing.GetName() == name }) {
		return name
	}
	protocol := plain.HTTP
	if c.Wire == plain.OverGRPC {
		protocol = plain.HTTP2
	}
	cluster := m.cluster(plain.Cluster{Destination: plain.ToHost(protocol, c.Host, c.Port), ConnectTimeout: collectorTimeout, TLS: c.TLS})
	cluster.Name, cluster.LoadAssignment.ClusterName, cluster.AltStatName = name, name, statName(name)
	// A slow name server must not hold back the proxy's traffic.
	cluster.WaitForWarmOnInit = wrapperspb.Bool(false)
	if _, err := netip.ParseAddr(c.Host); err == nil {
		cluster.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STATIC}
	}
	if c.Wire == plain.OverLines {
		m.sendAsLines(cluster)
	}
	m.Clusters = append(m.Clusters, cluster)
	return name
}

// otlpService returns the one of the two that the collector speaks.
func (m *Messages) otlpService(use string, c plain.Collector) (*corev3.GrpcService, *corev3.HttpService) {
	cluster := m.collectorCluster(use, c)
	if c.Wire == plain.OverGRPC {
		return &corev3.GrpcService{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{
			EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: cluster, Authority: c.Authority()},
		}}, nil
	}
	scheme := "http://"
	if c.Wire == plain.OverHTTPS {
		scheme = "https://"
	}
	return nil, &corev3.HttpService{HttpUri: &corev3.HttpUri{
		Uri: scheme + c.Authority() + c.Path, HttpUpstreamType: &corev3.HttpUri_Cluster{Cluster: cluster}, Timeout: durationpb.New(collectorTimeout),
	}}
}

func inlineText(text string) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: text}}
}
