// Package plain is the configuration of one proxy as plain data: every policy is
// matched and merged, and no Envoy type has appeared yet.
package plain

import (
	"net/netip"
	"time"

	"github.com/kds-mesh/kds/api"
)

// Proxy is all that one proxy is to do, less its endpoints.
type Proxy struct {
	Listeners []Listener `json:"listeners,omitempty"`
	Clusters  []Cluster  `json:"clusters,omitempty"`
	// Zone is set for a ZoneIngress or ZoneEgress.
	Zone *ZoneListener `json:"zone,omitempty"`
	// Secrets and Identities are all that it may get over SDS.
	Secrets    []Secret   `json:"secrets,omitempty"`
	Identities []Identity `json:"identities,omitempty"`
	Metrics    *Metrics   `json:"metrics,omitempty"`
	Patches    *Patches   `json:"patches,omitempty"`
	// EnvoyConfigs are served beside the rest.
	EnvoyConfigs []EnvoyConfig `json:"envoyConfigs,omitempty"`
	// Problems says what was asked for and is left out, and why.
	Problems []string `json:"problems,omitempty"`
}

// Listener takes connections on one socket.
type Listener struct {
	Address netip.AddrPort `json:"address"`
	Inbound bool           `json:"inbound,omitempty"`
	// Service names the listener in statistics.
	Service string `json:"service,omitempty"`
	// Mesh is set on an inbound once its mesh has had mTLS.
	Mesh *MeshInbound `json:"mesh,omitempty"`
	Handler
}

// Handler is what is done with a connection. One of TCP and HTTP is set.
type Handler struct {
	// Access is nil to let everyone in.
	Access *Access `json:"access,omitempty"`
	// Connections is set on an inbound, limited or not.
	Connections *Rate       `json:"connections,omitempty"`
	TCP         *TCPProxy   `json:"tcp,omitempty"`
	HTTP        *HTTPProxy  `json:"http,omitempty"`
	Logs        []AccessLog `json:"logs,omitempty"`
	Tracing     *Tracing    `json:"tracing,omitempty"`
}

// TCPProxy passes the bytes of each connection to one of its backends.
type TCPProxy struct {
	Backends        []Backend      `json:"backends"`
	IdleTimeout     time.Duration  `json:"idleTimeout"`
	ConnectAttempts uint32         `json:"connectAttempts,omitempty"`
	Hash            *api.HashInput `json:"hash,omitempty"`
}

// HTTPProxy gives each request to the first route that matches it.
type HTTPProxy struct {
	RequestHeadersTimeout time.Duration `json:"requestHeadersTimeout,omitempty"`
	Routes                []Route       `json:"routes"`
	// Limit counts the requests of all routes that have none of their own.
	Limit RequestLimit `json:"limit,omitzero"`
}

// Cluster is how the proxy connects to a destination. A zero duration is no limit.
type Cluster struct {
	Destination           Destination           `json:"destination"`
	ConnectTimeout        time.Duration         `json:"connectTimeout"`
	IdleTimeout           time.Duration         `json:"idleTimeout,omitempty"`
	MaxStreamDuration     time.Duration         `json:"maxStreamDuration,omitempty"`
	MaxConnectionDuration time.Duration         `json:"maxConnectionDuration,omitempty"`
	Limits                *api.ConnectionLimits `json:"limits,omitempty"`
	Health                Health                `json:"health,omitzero"`
	Balancer              Balancer              `json:"balancer,omitzero"`
	// Fixed is set for endpoints that come with the cluster, so that they may be host names.
	Fixed *Endpoints `json:"fixed,omitempty"`
	// EjectsDead stops traffic to an endpoint that keeps failing, unless a policy says how to.
	EjectsDead bool `json:"ejectsDead,omitempty"`
	// Shared is set where many callers' connections meet.
	Shared bool `json:"shared,omitempty"`
	// TLS is nil for plaintext.
	TLS *TLS `json:"tls,omitempty"`
}
