package plain

import "net/netip"

// ZoneListener is the one socket of a ZoneIngress or ZoneEgress. It tells connections apart by their TLS hello.
type ZoneListener struct {
	Address      netip.AddrPort `json:"address"`
	Passages     []Passage      `json:"passages,omitempty"`
	Terminations []Termination  `json:"terminations,omitempty"`
}

// Passage passes TLS on unread. It follows from its name alone, so it is never edited.
type Passage struct {
	ServerName string `json:"serverName"`
	// ALPN, if set, must be among those that the client offers.
	ALPN string      `json:"alpn,omitempty"`
	To   Destination `json:"to"`
}

// Termination ends mesh TLS, for a service outside the mesh.
type Termination struct {
	ServerName string `json:"serverName"`
	// Service names it in statistics.
	Service string `json:"service"`
	TLS     TLS    `json:"tls"`
	Handler
}

// Outside is what TLS towards a server outside the mesh adds to a TLS.
type Outside struct {
	// HostAsSNI asks each endpoint for its own host name.
	HostAsSNI     bool `json:"hostAsSNI,omitempty"`
	Renegotiation bool `json:"renegotiation,omitempty"`
}
