package envoyproto

import (
	"net/netip"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"google.golang.org/protobuf/proto"
)

// Port is a number of one protocol, or the path of a Unix socket.
type Port struct {
	protocol corev3.SocketAddress_Protocol
	number   uint32
	path     string
}

// Socket is a port on an address.
type Socket struct {
	Port    Port
	address netip.Addr
}

// Overlaps reports whether two sockets could get the same connection.
func (s Socket) Overlaps(other Socket) bool {
	return s == other || s.Port == other.Port && s.address.Is4() == other.address.Is4() && (s.address.IsUnspecified() || other.address.IsUnspecified())
}

// Sockets returns those that a listener binds, and nil for any other message.
func Sockets(message proto.Message) []Socket {
	listener, ok := message.(*listenerv3.Listener)
	if bind := listener.GetBindToPort(); !ok || bind != nil && !bind.GetValue() {
		return nil
	}
	addresses := []*corev3.Address{listener.GetAddress()}
	for _, additional := range listener.GetAdditionalAddresses() {
		addresses = append(addresses, additional.GetAddress())
	}
	var sockets []Socket
	for _, address := range addresses {
		socket := address.GetSocketAddress()
		ip, _ := netip.ParseAddr(socket.GetAddress()) // a Unix socket has none
		if port := (Port{socket.GetProtocol(), socket.GetPortValue(), address.GetPipe().GetPath()}); port.number != 0 || port.path != "" {
			sockets = append(sockets, Socket{port, ip})
		}
	}
	return sockets
}
