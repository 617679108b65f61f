package plain

import (
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/kds-mesh/kds/api/meshpb"
)

// Protocol is what a proxy speaks to a destination.
type Protocol string

// The protocols. gRPC is HTTP2, and any other is TCP.
const (
	TCP   Protocol = "tcp"
	HTTP  Protocol = "http"
	HTTP2 Protocol = "http2"
)

// ProtocolOf maps an application's protocol to the proxy's.
func ProtocolOf(appProtocol string) Protocol {
	switch strings.ToLower(appProtocol) {
	case "http":
		return HTTP
	case "http2", "grpc":
		return HTTP2
	default:
		return TCP
	}
}

// Kind says how a destination's endpoints are found.
type Kind string

// The kinds of destination.
const (
	// Application is the one address behind an inbound.
	Application Kind = "app"
	// Tagged is the inbounds that have a service tag, and perhaps others.
	Tagged Kind = "service"
	// MeshService is one port of a MeshService.
	MeshService Kind = "meshservice"
	// MultiZone is one port of a MeshMultiZoneService, and External that of a MeshExternalService.
	MultiZone Kind = "multizone"
	External  Kind = "external"
	// Entering is what a ZoneIngress passes on under one server name, and Leaving what a ZoneEgress does.
	Entering Kind = "entering"
	Leaving  Kind = "leaving"
	// Host is a server outside the mesh, whose name Envoy looks up itself.
	Host Kind = "host"
)

// Destination is a set of endpoints in the proxy's own mesh. Its text is the name
// of its cluster, and says all of it. That lets a zone that has just started keep
// serving a cluster which a proxy still uses and the configuration no longer has.
type Destination struct {
	Protocol Protocol
	Kind     Kind
	target   string
	// placement is the text of a Placement.
	placement string
}

// ToApplication returns the destination of one address.
func ToApplication(protocol Protocol, address netip.AddrPort) Destination {
	return Destination{Protocol: protocol, Kind: Application, target: address.String()}
}

// ToHost returns the destination of a host name or address.
func ToHost(protocol Protocol, host string, port uint16) Destination {
	return Destination{Protocol: protocol, Kind: Host, target: net.JoinHostPort(host, strconv.Itoa(int(port)))}
}

// ToTagged returns the destination of the inbounds with these tags, among them the service tag.
func ToTagged(protocol Protocol, tags map[string]string) Destination {
	parts := []string{tags[meshpb.ServiceTag]}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if key != meshpb.ServiceTag {
			parts = append(parts, key+"="+tags[key]) // no tag holds "=" or ";"
		}
	}
	return Destination{Protocol: protocol, Kind: Tagged, target: strings.Join(parts, ";")}
}

// ToResource returns the destination of a port of the service that is stored under name.
func ToResource(protocol Protocol, kind Kind, name string, port uint32) Destination {
	return Destination{Protocol: protocol, Kind: kind, target: name + ":" + strconv.FormatUint(uint64(port), 10)}
}

// ToServerName returns a destination that is Entering or Leaving. The name says which mesh it is in.
func ToServerName(kind Kind, name string) Destination {
	return Destination{Protocol: TCP, Kind: kind, target: name}
}

// Placed returns the destination with a caller's preferences.
func (d Destination) Placed(p Placement) Destination {
	d.placement = p.text()
	return d
}

// Placement is the reverse of Placed.
func (d Destination) Placement() Placement { return parsePlacement(d.placement) }

// ServerName is that of a destination that is Entering or Leaving.
func (d Destination) ServerName() string { return d.target }

// ParseDestination is the reverse of String. It reports whether text is a destination.
func ParseDestination(text string) (Destination, bool) {
	parts := strings.SplitN(text, ":", 3)
	if len(parts) < 3 {
		return Destination{}, false
	}
	target, _, _ := strings.Cut(parts[2], "|")
	d := Destination{Protocol(parts[0]), Kind(parts[1]), target, parts[2][len(target):]}
	return d, slices.Contains([]Protocol{TCP, HTTP, HTTP2}, d.Protocol) &&
		slices.Contains([]Kind{Application, Tagged, MeshService, MultiZone, External, Entering, Leaving, Host}, d.Kind)
}

// String is the name of the cluster, such as "http:service:backend;version=v2".
func (d Destination) String() string {
	return string(d.Protocol) + ":" + string(d.Kind) + ":" + d.target + d.placement
}

// MarshalText implements encoding.TextMarshaler.
func (d Destination) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// Address is that of an Application.
func (d Destination) Address() (netip.AddrPort, error) { return netip.ParseAddrPort(d.target) }

// HostPort is that of a Host.
func (d Destination) HostPort() (host string, port uint16) {
	host, digits, _ := net.SplitHostPort(d.target) // ToHost has joined them
	number, _ := strconv.ParseUint(digits, 10, 16)
	return host, uint16(number)
}

// Tags are those of a Tagged destination.
func (d Destination) Tags() map[string]string {
	parts := strings.Split(d.target, ";")
	tags := map[string]string{meshpb.ServiceTag: parts[0]}
	for _, part := range parts[1:] {
		key, value, _ := strings.Cut(part, "=")
		tags[key] = value
	}
	return tags
}

// ServicePort is the stored name and the port of a service resource.
func (d Destination) ServicePort() (name string, port uint32) {
	name, digits, _ := strings.Cut(d.target, ":")
	number, _ := strconv.ParseUint(digits, 10, 16) // 0 is no service's port
	return name, uint32(number)
}
