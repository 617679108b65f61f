package envoy

import (
	"fmt"
	"net/netip"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	originaldstv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/original_dst/v3"
	tlsinspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/tls_inspector/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// bound returns a listener without filters. It is named after its socket alone,
// and so are its routes, so that whatever else changes is a change in place.
func bound(address netip.AddrPort, direction corev3.TrafficDirection) *listenerv3.Listener {
	return &listenerv3.Listener{
		Name:             address.String(),
		Address:          socketAddress(address.Addr().String(), address.Port()),
		TrafficDirection: direction,
		// With it, two Envoys on one port would split its traffic and neither would complain.
		EnableReusePort: wrapperspb.Bool(false),
	}
}

func directionOf(l plain.Listener) corev3.TrafficDirection {
	if l.Inbound {
		return corev3.TrafficDirection_INBOUND
	}
	return corev3.TrafficDirection_OUTBOUND
}

func chainOf(l plain.Listener) chain {
	return chain{
		Handler: l.Handler, routes: l.Address.String(), inbound: l.Inbound,
		// Envoy splits the names of statistics at dots.
		statPrefix: fmt.Sprintf("%s_%s_%d", strings.ToLower(directionOf(l).String()), strings.ReplaceAll(l.Service, ".", "_"), l.Address.Port()),
	}
}

func (m *Messages) listener(l plain.Listener) *listenerv3.Listener {
	message, c := bound(l.Address, directionOf(l)), chainOf(l)
	m.addRoutes(c)
	if !l.Inbound {
		message.FilterChains = []*listenerv3.FilterChain{{Filters: m.filters(c)}}
		return message
	}
	// All but the list of chains stays the same with and without mTLS, or turning it on would drain the listener.
	message.ListenerFilters = []*listenerv3.ListenerFilter{m.inspector(l.Mesh != nil && !l.Mesh.Dormant)}
	message.ListenerFiltersTimeout, message.ContinueOnListenerFiltersTimeout = durationpb.New(identity.InspectionTimeout), true
	message.DefaultFilterChain = &listenerv3.FilterChain{Name: "plaintext", Filters: m.filters(c)}
	if l.Mesh != nil {
		c.secured = true
		message.FilterChains = []*listenerv3.FilterChain{{
			Name:             "mesh",
			FilterChainMatch: &listenerv3.FilterChainMatch{TransportProtocol: "tls", ApplicationProtocols: []string{plain.MeshALPN}},
			TransportSocket:  m.serverSocket(l.Mesh.TLS), Filters: m.filters(c),
		}}
	}
	return message
}

// inspector reads the client's hello. Turned off, it is a filter that reads nothing, and so holds up no protocol.
func (m *Messages) inspector(on bool) *listenerv3.ListenerFilter {
	name, config := "envoy.filters.listener.original_dst", validated(&originaldstv3.OriginalDst{})
	if on {
		name, config = "envoy.filters.listener.tls_inspector", &tlsinspectorv3.TlsInspector{}
	}
	return &listenerv3.ListenerFilter{Name: name, ConfigType: &listenerv3.ListenerFilter_TypedConfig{TypedConfig: m.pack(config)}}
}
