package envoy

import (
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	directresponsev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/direct_response/v3"

	"github.com/kds-mesh/kds/pkg/internal/plain"
)

const connectionManagerFilter = "envoy.filters.network.http_connection_manager"

// chain is what one filter chain does with its connections.
type chain struct {
	plain.Handler
	// routes names the route configuration of an HTTP chain.
	routes, statPrefix string
	// secured is set if the chain ends mesh TLS.
	inbound, secured bool
	// leavesMesh is set if what it forwards to is not to learn who called.
	leavesMesh bool
}

func (m *Messages) filters(c chain) []*listenerv3.Filter {
	var filters []*listenerv3.Filter
	refused := !c.secured && c.Access != nil && !c.Access.Plaintext
	if c.Connections != nil {
		rate := *c.Connections
		if refused { // or callers from outside the mesh could use up the limit
			rate = plain.Rate{}
		}
		filters = append(filters, m.connectionLimit(c, rate))
	}
	switch {
	case c.HTTP != nil:
		if c.secured {
			filters = append(filters, m.noteServerName())
		}
		return append(filters, m.filter(connectionManagerFilter, m.connectionManager(c)))
	case c.Access == nil:
	case c.secured:
		filters = append(filters, m.connectionAccess(c.statPrefix, *c.Access))
	case refused:
		// RBAC would wait for the client's first byte, and meanwhile pass on what the server says.
		return append(filters, m.filter("envoy.filters.network.direct_response", &directresponsev3.Config{}))
	}
	return append(filters, m.filter("envoy.filters.network.tcp_proxy", m.tcpProxy(c)))
}

func (m *Messages) filter(name string, config validated) *listenerv3.Filter {
	return &listenerv3.Filter{Name: name, ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: m.pack(config)}}
}
