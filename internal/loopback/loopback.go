// Package loopback tells the addresses that never leave this machine.
package loopback

import (
	"net"
	"net/netip"
	"strings"
)

// IsHost reports whether a host name or IP address is loopback. It resolves no
// name: whoever controls a name could point it here.
func IsHost(host string) bool {
	ip, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil && ip.Unmap().IsLoopback() || strings.EqualFold(host, "localhost")
}

// IsAddress is IsHost for HOST:PORT, or a host alone.
func IsAddress(address string) bool {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return IsHost(host)
	}
	return IsHost(address)
}
