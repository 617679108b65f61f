package api

import (
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/internal/naming"
)

// DataplaneType is the type of [meshpb.Dataplane].
const DataplaneType Type = "Dataplane"

func protocols() []string { return []string{"http", "http2", "grpc", "tcp", "kafka"} }

func dataplaneDescriptor() *Descriptor {
	return &Descriptor{
		Type: DataplaneType, Plural: "dataplanes", ShortName: "dp", MeshScoped: true, Namespaced: true, Flow: FlowUp,
		NewSpec: func() Spec { return &meshpb.Dataplane{} }, check: checkDataplane,
		Effect: "they configure its proxy, if it is a sidecar",
	}
}

func checkDataplane(root field, r *Resource) {
	dataplane, f := r.Spec.(*meshpb.Dataplane), root.at("networking")
	networking := dataplane.GetNetworking()
	if networking == nil {
		f.invalidf("is required")
		return
	}
	checkProxyAddress(f.at("address"), networking.GetAddress())
	if advertised := networking.GetAdvertisedAddress(); advertised != "" {
		checkProxyAddress(f.at("advertisedAddress"), advertised)
	}
	for i, inbound := range networking.GetInbound() {
		checkInbound(f.at("inbound").index(i), networking, inbound)
	}
	for i, outbound := range networking.GetOutbound() {
		checkOutbound(f.at("outbound").index(i), outbound)
	}
	checkSockets(f, networking)
	checkGateway(f, networking)
	checkIgnoredDataplaneFields(root, dataplane)
}

func checkProxyAddress(f field, address string) {
	switch ip, err := netip.ParseAddr(address); {
	case address == "":
		f.invalidf("is required")
	case err == nil && (ip.IsUnspecified() || ip.Zone() != ""):
		f.invalidf("must be an address that other proxies can dial, not %s", address)
	case err == nil:
	case naming.IsSubdomain(strings.ToLower(address)):
		f.ignored("they resolve no host names, so the inbounds get no traffic; give an IP address")
	default:
		f.invalidf("must be an IP address or a host name")
	}
}

func checkOptionalIP(f field, address string) {
	if ip, err := netip.ParseAddr(address); address != "" && (err != nil || ip.Zone() != "") {
		f.invalidf("must be an IP address")
	}
}

func checkInbound(f field, networking *meshpb.Networking, inbound *meshpb.Inbound) {
	checkPort(f.at("port"), inbound.GetPort())
	if inbound.GetServicePort() != 0 {
		checkPort(f.at("servicePort"), inbound.GetServicePort())
	}
	checkOptionalIP(f.at("address"), inbound.GetAddress())
	checkOptionalIP(f.at("serviceAddress"), inbound.GetServiceAddress())
	checkServiceTags(f.at("tags"), inbound.GetTags())
	if protocol, ok := inbound.GetTags()[meshpb.ProtocolTag]; ok {
		checkOneOf(f.at("tags").at(meshpb.ProtocolTag), strings.ToLower(protocol), protocols())
	}
	if inbound.GetProtocol() != "" {
		checkOneOf(f.at("protocol"), strings.ToLower(inbound.GetProtocol()), protocols())
	}
	switch {
	case networking.IsProxied(inbound):
	case inbound.GetServiceAddress() != "":
		f.at("serviceAddress").invalidf("with servicePort, must differ from the address and port that the proxy binds")
	default:
		f.warnf("the application has the inbound's own address and port, so callers reach it directly and inbound policies " +
			"do not apply, and with mTLS their calls fail; set servicePort to put the proxy in front")
	}
	if inbound.GetServiceProbe() != nil {
		f.at("serviceProbe").ignored("readiness follows state and health.ready only")
	}
}

// checkServiceTags allows no tags at all, for a proxy that is known by its labels.
func checkServiceTags(f field, tags map[string]string) {
	checkTags(f, tags)
	if _, ok := tags[meshpb.ServiceTag]; len(tags) > 0 && !ok {
		f.invalidf("needs the tag %s", meshpb.ServiceTag)
	}
}

func checkOutbound(f field, outbound *meshpb.Outbound) {
	checkPort(f.at("port"), outbound.GetPort())
	checkOptionalIP(f.at("address"), outbound.GetAddress())
	checkServiceTags(f.at("tags"), outbound.GetTags())
	ref := outbound.GetBackendRef()
	if (ref == nil) == (len(outbound.GetTags()) == 0) {
		f.invalidf("needs either backendRef or tags with %s", meshpb.ServiceTag)
	}
	if ref == nil {
		return
	}
	checkRef(f.at("backendRef"), TargetRef{Kind: Kind(ref.GetKind()), Name: ref.GetName(), Labels: ref.GetLabels()},
		KindMeshService, KindMeshExternalService, KindMeshMultiZoneService)
	if Kind(ref.GetKind()) == KindMeshMultiZoneService && (ref.GetName() == "") == (len(ref.GetLabels()) == 0) {
		f.at("backendRef").invalidf("needs either name or labels") // Kuma lets only policies leave this open
	}
	if Kind(ref.GetKind()) != KindMeshExternalService {
		checkPort(f.at("backendRef").at("port"), ref.GetPort())
	}
}

// checkSockets finds two listeners on one address and port. Of two inbounds
// that share one, both count as endpoints and the first gives the listener.
func checkSockets(f field, networking *meshpb.Networking) {
	socket := func(address string, port uint32) string { return net.JoinHostPort(address, strconv.Itoa(int(port))) }
	sockets := seen{}
	for _, inbound := range networking.GetInbound() {
		sockets[socket(networking.ListenAddress(inbound), inbound.GetPort())] = true
	}
	for i, outbound := range networking.GetOutbound() {
		address := socket(outbound.ListenAddress(), outbound.GetPort())
		if sockets[address] {
			f.at("outbound").index(i).at("port").warnf("%s already has a listener, so this outbound gets none", address)
		}
		sockets[address] = true
	}
	if port := networking.GetAdmin().GetPort(); port != 0 {
		checkPort(f.at("admin").at("port"), port)
		sockets.once(f.at("admin").at("port"), socket("127.0.0.1", port))
	}
}

func checkGateway(f field, networking *meshpb.Networking) {
	gateway := networking.GetGateway()
	if gateway == nil {
		return
	}
	checkServiceTags(f.at("gateway").at("tags"), gateway.GetTags())
	if len(networking.GetInbound()) > 0 {
		f.at("inbound").invalidf("must not be set on a gateway")
	}
	if gateway.GetType() == meshpb.Gateway_BUILTIN {
		f.at("gateway").at("type").ignored("they serve no built-in gateway")
		if len(networking.GetOutbound()) > 0 {
			f.at("outbound").invalidf("must not be set on a built-in gateway")
		}
	}
}

func checkIgnoredDataplaneFields(root field, dataplane *meshpb.Dataplane) {
	networking := root.at("networking")
	if dataplane.GetNetworking().GetTransparentProxying() != nil {
		networking.at("transparentProxying").warnf("kds zones do not proxy transparently, and refuse this Dataplane")
	}
	for i, listener := range dataplane.GetNetworking().GetListeners() {
		checkPort(networking.at("listeners").index(i).at("port"), listener.GetPort())
		networking.at("listeners").index(i).ignored("they serve no zone ingress or egress")
	}
	if metrics := dataplane.GetMetrics(); metrics != nil {
		checkMetricsBackend(root.at("metrics"), metrics)
		root.at("metrics").ignored("it opens no port; use a MeshMetric")
	}
	if probes := dataplane.GetProbes(); probes != nil {
		checkPort(root.at("probes").at("port"), probes.GetPort())
		root.at("probes").ignored("their proxies open no probe listener")
	}
}
