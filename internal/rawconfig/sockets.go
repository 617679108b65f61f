package rawconfig

import (
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/internal/envoyproto"
)

// sockets holds who has bound what on one proxy.
type sockets map[envoyproto.Port][]binding

type binding struct {
	envoyproto.Socket
	owner string
}

// claim notes the sockets of a listener. It returns the owner of one that is taken, or "".
func (s sockets) claim(listener proto.Message, owner string) (rival string) {
	for _, socket := range envoyproto.Sockets(listener) {
		for _, other := range s[socket.Port] {
			if socket.Overlaps(other.Socket) {
				return other.owner
			}
		}
		s[socket.Port] = append(s[socket.Port], binding{socket, owner})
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
