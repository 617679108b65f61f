// Package plain is the configuration of one proxy as plain data: every policy is
// matched and merged, and no Envoy type has appeared yet.
package plain

import (
	"net/netip"
	"time"
)

// Proxy is all that one proxy is to do, less its endpoints.
type Proxy struct {
	Listeners []Listener `json:"listeners,omitempty"`
	Clusters  []Cluster  `json:"clusters,omitempty"`
	// Problems says what was asked for and is left out, and why.
	Problems []string `json:"problems,omitempty"`
}

// Listener takes connections on one socket. One of TCP and HTTP is set.
type Listener struct {
	Address netip.AddrPort `json:"address"`
	Inbound bool           `json:"inbound,omitempty"`
	// Service names the listener in statistics.
	Service string     `json:"service,omitempty"`
	TCP     *TCPProxy  `json:"tcp,omitempty"`
	HTTP    *HTTPProxy `json:"http,omitempty"`
}

// TCPProxy passes bytes to one destination.
type TCPProxy struct {
	To          Destination   `json:"to"`
	IdleTimeout time.Duration `json:"idleTimeout"`
}

// HTTPProxy gives each request to the first route that matches it.
type HTTPProxy struct {
	RequestHeadersTimeout time.Duration `json:"requestHeadersTimeout,omitempty"`
	Routes                []Route       `json:"routes"`
}

// Cluster is how the proxy connects to a destination. A zero duration is no limit.
type Cluster struct {
	Destination           Destination   `json:"destination"`
	ConnectTimeout        time.Duration `json:"connectTimeout"`
	IdleTimeout           time.Duration `json:"idleTimeout,omitempty"`
	MaxStreamDuration     time.Duration `json:"maxStreamDuration,omitempty"`
	MaxConnectionDuration time.Duration `json:"maxConnectionDuration,omitempty"`
}
