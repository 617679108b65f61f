package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/sni"
)

// buildZoneProxy gives a ZoneIngress or ZoneEgress a chain for each server name that its zone has listed on it.
func (b *builder) buildZoneProxy() {
	// The resource also changes with every count of instances, which is nothing to the proxy.
	delete(b.topics, topicOf(b.proxy.Key))
	b.dependOn(listenerTopic(b.proxy.Key))
	if b.proxy.Source.Peer != "" {
		b.problemf("it belongs to zone %s, and gets no listener here", b.proxy.Zone())
		return
	}
	address, err := socket(listenAddress(b.proxy))
	if err != nil {
		b.problemf("it has no listener: networking.address: %v", err)
		return
	}
	listener := &plain.ZoneListener{Address: address}
	// Envoy compares names in lower case, and rejects a listener that has one twice.
	taken := map[string]string{}
	for _, listed := range b.proxy.Spec.(meshpb.ZoneProxy).GetServerNames().All() {
		if other := taken[strings.ToLower(listed)]; other != "" {
			b.problemf("%s is not told apart from %s, since only their case differs", listed, other)
			continue
		}
		taken[strings.ToLower(listed)] = listed
		if strings.HasSuffix(listed, ".mes") {
			b.addTermination(listener, listed)
		} else {
			listener.Passages = append(listener.Passages, b.passage(listed))
		}
	}
	if b.proxy.Type == api.ZoneEgressType {
		b.explainUnservedExternals()
	}
	b.result.Zone = listener
}

func (b *builder) passage(listed string) plain.Passage {
	name, zone := sni.CutZone(listed)
	passage := plain.Passage{ServerName: name, To: plain.ToServerName(plain.Leaving, listed)}
	if zone != "" {
		passage.ALPN = sni.ZoneALPN(zone)
	}
	if b.proxy.Type == api.ZoneIngressType {
		// Every inbound here has the zone's tag, so the names with and without it share a cluster.
		if mesh, tags := sni.ParseTags(name); tags != nil {
			delete(tags, meshpb.ZoneTag)
			name = sni.OfTags(mesh, tags)
		}
		passage.To = plain.ToServerName(plain.Entering, name)
	}
	b.clusters[passage.To] = passageCluster(passage.To)
	return passage
}

func passageCluster(to plain.Destination) plain.Cluster {
	return plain.Cluster{Destination: to, ConnectTimeout: outboundDefaults().connect, EjectsDead: true, Shared: true}
}

func listenAddress(proxy *api.Resource) (address string, port uint32) {
	if ingress, ok := proxy.Spec.(*meshpb.ZoneIngress); ok {
		return ingress.GetNetworking().GetAddress(), ingress.GetNetworking().GetPort()
	}
	networking := proxy.Spec.(*meshpb.ZoneEgress).GetNetworking()
	return networking.GetAddress(), networking.GetPort()
}

func listenerTopic(key api.Key) Topic { return Topic{listenerOf, topicOf(key).Term} }

func listenerTopics(old, current *api.Resource) []Topic {
	if old == nil || current == nil {
		return []Topic{listenerTopic(cmp.Or(current, old).Key)}
	}
	oldAddress, oldPort := listenAddress(old)
	address, port := listenAddress(current)
	if address == oldAddress && port == oldPort &&
		slices.Equal(old.Spec.(meshpb.ZoneProxy).GetServerNames().All(), current.Spec.(meshpb.ZoneProxy).GetServerNames().All()) {
		return nil
	}
	return []Topic{listenerTopic(current.Key)}
}
