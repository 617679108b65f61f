package replicas

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
)

const addressTopic = "address"

// Advertise tells the other replicas where this one takes zones or proxies. Host, if set, replaces the listener's.
func (g *Group) Advertise(listener net.Addr, host string) {
	if g != nil {
		own := g.reachable(listener)
		g.store.Post(addressTopic, []byte(net.JoinHostPort(cmp.Or(host, own.Addr().String()), strconv.Itoa(int(own.Port())))))
	}
}

// reachable stands the address that reaches the database in for a listener's that is all of them.
func (g *Group) reachable(listener net.Addr) netip.AddrPort {
	own := listener.(*net.TCPAddr).AddrPort()
	if own.Addr().Unmap().IsUnspecified() {
		return netip.AddrPortFrom(g.store.LocalAddress(), own.Port())
	}
	return netip.AddrPortFrom(own.Addr().Unmap(), own.Port())
}

// Advertised returns the HOST:PORT of each other replica, once.
func (g *Group) Advertised() (addresses []string) {
	if g == nil {
		return nil
	}
	for _, peer := range g.store.Peers() {
		if address := string(peer.Posts[addressTopic]); address != "" && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
