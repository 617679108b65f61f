package envoy

import (
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// passageIdleTimeout only clears what both ends have forgotten: they have their own, shorter ones.
const passageIdleTimeout = 24 * time.Hour

// addZoneListener gives each server name a chain of its own, so that adding or removing one drains no other.
func (m *Messages) addZoneListener(z *plain.ZoneListener) {
	message := bound(z.Address, corev3.TrafficDirection_INBOUND)
	for _, t := range z.Terminations {
		c := chain{Handler: t.Handler, routes: t.ServerName, statPrefix: "external_" + strings.ReplaceAll(t.Service, ".", "_"), inbound: true, secured: true, leavesMesh: true}
		m.addRoutes(c)
		message.FilterChains = append(message.FilterChains, &listenerv3.FilterChain{
			Name: t.ServerName, FilterChainMatch: &listenerv3.FilterChainMatch{TransportProtocol: "tls", ServerNames: []string{t.ServerName}},
			TransportSocket: m.serverSocket(t.TLS), Filters: m.filters(c),
		})
	}
	// Only these chains are ever edited, so only their filters go over ECDS.
	editable := Messages{Listeners: []*listenerv3.Listener{message}}
	editable.moveFiltersToExtensions()
	m.Extensions = append(m.Extensions, editable.Extensions...)

	for _, p := range z.Passages {
		message.FilterChains = append(message.FilterChains, m.passage(p))
	}
	message.ListenerFilters = []*listenerv3.ListenerFilter{m.inspector(true)}
	// It closes the connection, and lets a proxy without any service have a listener.
	message.DefaultFilterChain = &listenerv3.FilterChain{Name: "unknown"}
	m.FixedListeners = append(m.FixedListeners, message)
}

func (m *Messages) passage(p plain.Passage) *listenerv3.FilterChain {
	match := &listenerv3.FilterChainMatch{TransportProtocol: "tls", ServerNames: []string{p.ServerName}}
	if p.ALPN != "" {
		match.ApplicationProtocols = []string{p.ALPN}
	}
	return &listenerv3.FilterChain{
		Name: strings.TrimSpace(p.ServerName + " " + p.ALPN), FilterChainMatch: match,
		Filters: []*listenerv3.Filter{m.filter("envoy.filters.network.tcp_proxy", &tcpproxyv3.TcpProxy{
			StatPrefix: "passage", ClusterSpecifier: &tcpproxyv3.TcpProxy_Cluster{Cluster: p.To.String()},
			IdleTimeout: durationpb.New(passageIdleTimeout),
			// No byte has been sent yet, so another endpoint can be tried safely.
			MaxConnectAttempts: wrapperspb.UInt32(3),
		})},
	}
}
