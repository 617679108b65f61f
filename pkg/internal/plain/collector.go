package plain

import (
	"net"
	"strconv"
)

// Wire is what a proxy speaks to a Collector.
type Wire string

// The wires.
const (
	OverGRPC  Wire = "grpc"
	OverHTTP  Wire = "http"
	OverHTTPS Wire = "https"
	// OverLines is a TCP connection that carries one entry a line.
	OverLines Wire = "lines"
)

// Collector is a server outside the mesh that takes logs or spans, or gives metrics.
type Collector struct {
	Wire Wire   `json:"wire"`
	Host string `json:"host"`
	Port uint16 `json:"port"`
	// Path is for HTTP and HTTPS.
	Path string `json:"path,omitempty"`
	// TLS is set for HTTPS.
	TLS *TLS `json:"tls,omitempty"`
}

// Authority is HOST:PORT.
func (c Collector) Authority() string { return net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))) }

// Attribute is a named text.
type Attribute struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}
