package envoy

import (
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

func (m *Messages) tcpProxy(c chain) *tcpproxyv3.TcpProxy {
	proxy := &tcpproxyv3.TcpProxy{StatPrefix: c.statPrefix, IdleTimeout: durationpb.New(c.TCP.IdleTimeout), HashPolicy: connectionHash(c.TCP.Hash)}
	proxy.AccessLog = m.accessLogs(c)
	if c.TCP.ConnectAttempts > 0 {
		proxy.MaxConnectAttempts = wrapperspb.UInt32(c.TCP.ConnectAttempts)
	}
	if len(c.TCP.Backends) == 1 {
		proxy.ClusterSpecifier = &tcpproxyv3.TcpProxy_Cluster{Cluster: c.TCP.Backends[0].To.String()}
		return proxy
	}
	split := &tcpproxyv3.TcpProxy_WeightedCluster{}
	for _, backend := range c.TCP.Backends {
		split.Clusters = append(split.Clusters, &tcpproxyv3.TcpProxy_WeightedCluster_ClusterWeight{Name: backend.To.String(), Weight: backend.Weight})
	}
	proxy.ClusterSpecifier = &tcpproxyv3.TcpProxy_WeightedClusters{WeightedClusters: split}
	return proxy
}
