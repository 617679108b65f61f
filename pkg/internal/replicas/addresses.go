package replicas

import (
	"cmp"
	"net"
	"slices"
	"strconv"
)

const addressTopic = "address"

// Advertise tells the other replicas where this one takes zones or proxies. Host, if set, replaces the listener's.
func (g *Group) Advertise(listener net.Addr, host string) {
	if g != nil {
		g.store.Post(addressTopic, []byte(g.reachable(listener, host)))
	}
}

// reachable takes host, or else the listener's address, or if that is all of them the one that reaches the database.
func (g *Group) reachable(listener net.Addr, host string) string {
	own := listener.(*net.TCPAddr).AddrPort()
	address := own.Addr().Unmap()
	if address.IsUnspecified() {
		address = g.store.LocalAddress()
	}
	return net.JoinHostPort(cmp.Or(host, address.String()), strconv.Itoa(int(own.Port())))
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
