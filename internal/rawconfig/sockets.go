package rawconfig

import (
	"net/netip"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/internal/envoyproto"
)

// sockets holds who has bound what on one proxy.
type sockets map[port][]binding

// port is a number of one protocol, or the path of a Unix socket.
type port struct {
	protocol corev3.SocketAddress_Protocol
	number   uint32
	path     string
}

type binding struct {
	address netip.Addr
	owner   string
}

// claim notes the sockets of a listener. It returns the owner of one that is taken, or "".
func (s sockets) claim(message proto.Message, owner string) (rival string) {
	listener := message.(*listenerv3.Listener)
	if bind := listener.GetBindToPort(); bind != nil && !bind.GetValue() {
		return ""
	}
	addresses := []*corev3.Address{listener.GetAddress()}
	for _, additional := range listener.GetAdditionalAddresses() {
		addresses = append(addresses, additional.GetAddress())
	}
	for _, address := range addresses {
		socket := address.GetSocketAddress()
		at := port{socket.GetProtocol(), socket.GetPortValue(), address.GetPipe().GetPath()}
		if at.number == 0 && at.path == "" {
			continue
		}
		ip, _ := netip.ParseAddr(socket.GetAddress())
		for _, other := range s[at] {
			if other.address == ip || ip.Is4() == other.address.Is4() && (ip.IsUnspecified() || other.address.IsUnspecified()) {
				return other.owner
			}
		}
		s[at] = append(s[at], binding{ip, owner})
	}
	return ""
}

func (c *compiler) checkSockets() {
	bound := sockets{}
	for _, r := range c.Resources[envoyproto.Listener] {
		if rival := bound.claim(r.Message, r.Field); rival != "" {
			c.refuse(join(r.Field, "address"), "the port is that of %s too", rival)
		}
	}
}
