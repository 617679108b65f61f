package rawconfig

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/internal/envoyproto"
)

// Claims holds the names and the ports that are taken on one proxy. The zero value has none.
type Claims struct {
	names   map[envoyproto.Reference]claim
	sockets sockets
}

type claim struct {
	owner    string
	resource Resource
}

// Add claims for an owner all that a configuration has, and returns what is
// another's. Two may share a resource, other than a listener, that they spell alike.
func (c *Claims) Add(owner string, config *Config) envoyproto.Problems {
	if c.names == nil {
		c.names, c.sockets = map[envoyproto.Reference]claim{}, sockets{}
	}
	var clashes envoyproto.Problems
	for typ := range envoyproto.TypeCount {
		for _, r := range config.Resources[typ] {
			if reason := c.claim(owner, typ, r); reason != "" {
				clashes = append(clashes, envoyproto.Problem{Field: r.Field, Reason: reason})
			}
		}
	}
	return clashes
}

func (c *Claims) claim(owner string, typ envoyproto.Type, r Resource) (clash string) {
	name := envoyproto.Reference{Type: typ, Name: r.Name}
	if first, taken := c.names[name]; taken {
		if typ != envoyproto.Listener && first.resource.Backend == r.Backend && proto.Equal(first.resource.Message, r.Message) {
			return ""
		}
		return fmt.Sprintf("%s has another %s called %q", first.owner, sectionOf(typ).noun, r.Name)
	}
	c.names[name] = claim{owner, r}
	if typ != envoyproto.Listener {
		return ""
	}
	if rival := c.sockets.claim(r.Message, fmt.Sprintf("the listener %q of %s", r.Name, owner)); rival != "" {
		return "the port is that of " + rival
	}
	return ""
}
