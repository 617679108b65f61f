package meshpb

import (
	"cmp"
	"strconv"
	"strings"
)

// Tags with a meaning of their own.
const (
	ServiceTag  = "kuma.io/service"
	ProtocolTag = "kuma.io/protocol"
	ZoneTag     = "kuma.io/zone"
)

// Service is the value of the inbound's service tag.
func (x *Inbound) Service() string { return x.GetTags()[ServiceTag] }

// AppProtocol is the protocol of the application, in lower case.
func (x *Inbound) AppProtocol() string {
	return strings.ToLower(cmp.Or(x.GetProtocol(), x.GetTags()[ProtocolTag], "tcp"))
}

// SectionName is what a policy calls the inbound: its name, or else its port.
func (x *Inbound) SectionName() string {
	return cmp.Or(x.GetName(), strconv.FormatUint(uint64(x.GetPort()), 10))
}

// IsReady reports whether callers may be sent to the inbound.
func (x *Inbound) IsReady() bool {
	return x.GetState() == Inbound_Ready && (x.GetHealth() == nil || x.GetHealth().GetReady())
}

// ListenAddress is the address that the proxy binds for an inbound.
func (x *Networking) ListenAddress(inbound *Inbound) string {
	return cmp.Or(inbound.GetAddress(), x.GetAddress())
}

// Application is where the proxy forwards an inbound's traffic.
func (x *Networking) Application(inbound *Inbound) (address string, port uint32) {
	return cmp.Or(inbound.GetServiceAddress(), x.ListenAddress(inbound)), cmp.Or(inbound.GetServicePort(), inbound.GetPort())
}

// IsProxied reports whether the proxy stands in front of the application. It
// does not when both are given the same address and port.
func (x *Networking) IsProxied(inbound *Inbound) bool {
	address, port := x.Application(inbound)
	return address != x.ListenAddress(inbound) || port != inbound.GetPort()
}

// ListenAddress is the address that the proxy binds for the outbound.
func (x *Outbound) ListenAddress() string { return cmp.Or(x.GetAddress(), "127.0.0.1") }

// TagSets returns the tags of each inbound and of the gateway. The maps are
// the Dataplane's own.
func (x *Dataplane) TagSets() []map[string]string {
	var sets []map[string]string
	for _, inbound := range x.GetNetworking().GetInbound() {
		sets = append(sets, inbound.GetTags())
	}
	if gateway := x.GetNetworking().GetGateway(); gateway != nil {
		sets = append(sets, gateway.GetTags())
	}
	return sets
}
