package api

import (
	"net/netip"

	"github.com/kds-mesh/kds/api/meshpb"
)

// The types of [meshpb.ZoneIngress] and [meshpb.ZoneEgress].
const (
	ZoneIngressType Type = "ZoneIngress"
	ZoneEgressType  Type = "ZoneEgress"
)

func zoneIngressDescriptor() *Descriptor {
	return &Descriptor{
		Type: ZoneIngressType, Plural: "zoneingresses", PluralAlias: "zone-ingresses", ShortName: "zi", Namespaced: true,
		Flow:    FlowUp | FlowAcross,
		NewSpec: func() Spec { return &meshpb.ZoneIngress{} }, check: checkZoneIngress,
		Effect: "they let other zones reach their services through it, and reach those of other zones",
	}
}

func zoneEgressDescriptor() *Descriptor {
	return &Descriptor{
		Type: ZoneEgressType, Plural: "zoneegresses", ShortName: "ze", Namespaced: true, Flow: FlowUp,
		NewSpec: func() Spec { return &meshpb.ZoneEgress{} },
		check: func(root field, r *Resource) {
			checkZoneListener(root.at("networking"), r.Spec.(*meshpb.ZoneEgress).GetNetworking())
		},
		Effect: "they reach external services through it, and other zones if the mesh says so",
	}
}

type zoneListener interface {
	GetAddress() string
	GetPort() uint32
	GetAdmin() *meshpb.Networking_Admin
}

func checkZoneListener(f field, listener zoneListener) {
	checkDialable(f.at("address"), listener.GetAddress())
	if _, err := netip.ParseAddr(listener.GetAddress()); err != nil {
		f.at("address").warnf("is not an IP address, so a kds zone gives the proxy no listener")
	}
	checkPort(f.at("port"), listener.GetPort())
	if admin := listener.GetAdmin(); admin != nil && admin.GetPort() == listener.GetPort() && listener.GetAddress() == "127.0.0.1" {
		f.at("admin").at("port").invalidf("must differ from the proxy's own port")
	}
}

func checkDialable(f field, address string) {
	switch address {
	case "":
	case "0.0.0.0", "::":
		f.invalidf("must be an address that other proxies can dial, not %s", address)
	default:
		checkHost(f, address)
	}
}

func checkZoneIngress(root field, r *Resource) {
	ingress, f := r.Spec.(*meshpb.ZoneIngress), root.at("networking")
	listener := ingress.GetNetworking()
	checkZoneListener(f, listener)
	checkDialable(f.at("advertisedAddress"), listener.GetAdvertisedAddress())
	if admin := listener.GetAdmin(); admin != nil && admin.GetPort() == listener.GetAdvertisedPort() && listener.GetAdvertisedAddress() == "127.0.0.1" {
		f.at("admin").at("port").invalidf("must differ from advertisedPort")
	}
	switch port := listener.GetAdvertisedPort(); {
	case (port == 0) != (listener.GetAdvertisedAddress() == ""):
		f.invalidf("needs both advertisedAddress and advertisedPort, or neither")
	case port != 0:
		checkPort(f.at("advertisedPort"), port)
	}
	for i, service := range ingress.GetAvailableServices() {
		tags := root.at("availableServices").index(i).at("tags")
		checkTags(tags, service.GetTags())
		checkAnySet(tags, "the tag "+meshpb.ServiceTag, service.GetTags()[meshpb.ServiceTag] != "")
	}
}
