package policy

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/sni"
)

const (
	// defaultFailoverThreshold is the percentage of healthy endpoints below which traffic spills over.
	defaultFailoverThreshold = 50
	// crossingLifetime is how long an HTTP connection takes new requests. An ingress or egress picks an instance
	// or zone once for each connection, so one that is kept for ever would follow no later change.
	crossingLifetime = 30 * time.Second
)

// placement says where the proxy looks for a service. It is part of the cluster's name, so a change of it
// makes a new cluster before it breaks the old: no plaintext cluster is ever given an ingress.
func (b *builder) placement(s service) plain.Placement {
	if s.is(api.MeshExternalServiceType) {
		return plain.Placement{Via: b.viaToExternal()}
	}
	entries := outboundEntries(b, s, nil, func(p *api.MeshLoadBalancingStrategy) []api.Entry[api.LoadBalancing] { return p.To })
	locality := cmp.Or(merged(entries).LocalityAwareness, &api.Locality{})
	p := plain.Placement{Via: b.via(s), Affinities: b.affinities(locality.LocalZone)}
	isRemote := s.is(api.MeshServiceType) && s.resource.Source.Peer != ""
	switch {
	case p.Via == "":
	case locality.CrossZone != nil:
		p.Failover, p.Overprovisioning = b.failover(locality.CrossZone), overprovisioning(locality.CrossZone.FailoverThreshold)
	case isRemote:
		p.Even = true
	case locality.LocalZone != nil:
		p.Via = "" // as in Kuma, affinity without failover rules keeps traffic in its zone
	case valueOr(locality.Disabled, false), s.resource == nil && len(entries) == 0 && !b.routing().GetLocalityAwareLoadBalancing():
		p.Even = true
	default:
		p.Failover = []plain.Zones{{Except: true}}
	}
	return p
}

// meshWidePlacement is that of a proxy which only the mesh-wide policies select.
func (b *builder) meshWidePlacement(s service) plain.Placement {
	anyone := b.forAnyProxy(b.proxy.Mesh, b.topics)
	anyone.general = anyone.selecting(Topic{policiesFor, inventory.Term{Mesh: b.proxy.Mesh}})
	anyone.isEgress = true
	return anyone.placement(s)
}

func (b *builder) via(s service) plain.Via {
	switch {
	case s.is(api.MeshServiceType) && s.resource.Source.Peer == "":
		return ""
	case b.isEgress: // it is ready a stage before its callers are
		return plain.ViaIngress
	case b.tlsTerms(b.proxy.Mesh).Stage < identity.Originating, s.resource == nil && !b.hasOtherZones():
		return ""
	case b.routing().GetZoneEgress():
		return plain.ViaEgress
	default:
		return plain.ViaIngress
	}
}

// affinities gives, unless weights are written, nine tenths of what is left to each tag in turn.
func (b *builder) affinities(local *api.ZoneAffinity) []plain.Affinity {
	if local == nil {
		return nil
	}
	var affinities []plain.Affinity
	for i, tag := range local.AffinityTags {
		weight := valueOr(tag.Weight, uint32(min(9*math.Pow10(len(local.AffinityTags)-i-1), math.MaxUint32)))
		var value string
		b.isPersonal = true
		for _, tags := range b.proxy.Spec.(*meshpb.Dataplane).TagSets() {
			value = cmp.Or(value, tags[tag.Key])
		}
		if value = cmp.Or(value, b.proxy.Labels[tag.Key]); value != "" {
			affinities = append(affinities, plain.Affinity{Key: tag.Key, Value: value, Weight: weight})
		}
	}
	return affinities
}

func (b *builder) failover(rules *api.ZoneFailover) []plain.Zones {
	const maxPriorities = 127 // Envoy takes no more
	var steps []plain.Zones
	for _, rule := range rules.Failover {
		if rule.From != nil && !slices.Contains(rule.From.Zones, b.zone) {
			continue
		}
		if rule.To.Type == "None" || len(steps) == maxPriorities {
			break
		}
		// Any other text is no zone's name, and could not be told from the rest of a cluster's.
		names := slices.DeleteFunc(slices.Clone(rule.To.Zones), func(name string) bool { return strings.ContainsAny(name, "|,*") })
		steps = append(steps, plain.Zones{Names: names, Except: rule.To.Type != "Only"})
	}
	return steps
}

func overprovisioning(threshold *api.FailoverThreshold) uint32 {
	percent := float64(defaultFailoverThreshold)
	if threshold != nil {
		percent, _ = threshold.Percentage.Float() // validated
	}
	return uint32(math.Round(100 * 100 / max(percent, 0.01)))
}

// reachOut completes a cluster whose traffic may leave the zone.
func (b *builder) reachOut(cluster *plain.Cluster, s service) {
	via := cluster.Destination.Placement().Via
	if s.is(api.MeshExternalServiceType) {
		b.reachExternal(cluster, s, via)
	}
	if s.is(api.MeshMultiZoneServiceType) && cluster.TLS != nil {
		if peers := b.identitiesOfParts(s); len(peers) > 0 {
			cluster.TLS.Peers = peers
		}
	}
	if via == "" || cluster.TLS == nil {
		return
	}
	if name := b.serverName(s); sni.IsUsable(name) {
		cluster.TLS.SNI = name
	}
	if via == plain.ViaEgress && s.is(api.MeshServiceType) {
		cluster.TLS.ALPN = append(cluster.TLS.ALPN, sni.ZoneALPN(s.resource.Zone()))
	}
	cluster.EjectsDead = true
	if cluster.Destination.Protocol != plain.TCP {
		limits := timeouts{maxConnection: crossingLifetime}.merge(outboundEntries(b, s, nil, func(p *api.MeshTimeout) []api.TimeoutEntry { return p.To }))
		cluster.MaxConnectionDuration = limits.maxConnection
	}
}

func (b *builder) identitiesOfParts(s service) []plain.NameMatch {
	var peers []plain.NameMatch
	for _, part := range b.parts(s) {
		peers = append(peers, part.identities(b.proxy.Mesh)...)
	}
	slices.SortFunc(peers, func(a, b plain.NameMatch) int { return cmp.Compare(a.Value, b.Value) })
	return slices.Compact(peers)
}
