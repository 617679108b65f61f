package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/sni"
)

// egressService is the name that an egress has in every mesh.
const egressService = "zone-egress"

// viaToExternal is "" where the proxy dials external services itself.
func (b *builder) viaToExternal() plain.Via {
	if required := b.routing().GetZoneEgress(); b.tlsTerms(b.proxy.Mesh).Stage >= identity.Originating && (required || b.hasEgress()) {
		return plain.ViaEgress
	}
	return ""
}

// reachExternal leaves a cluster without endpoints, and the proxy without the service's secrets, if it may not call it.
func (b *builder) reachExternal(cluster *plain.Cluster, s service, via plain.Via) {
	dialing, err := b.origination(s.resource)
	if err != nil {
		b.problemf("MeshExternalService %s gets no traffic: %v", s.name(), err)
	}
	b.isPersonal = true
	isPermitted := permits(b.externalPermissions(s.resource), b.dataplaneURIs())
	if !isPermitted {
		b.problemf("MeshExternalService %s is closed to this proxy: no MeshTrafficPermission for that name allows it", s.name())
	}
	if via == plain.ViaEgress && cluster.TLS != nil {
		cluster.TLS.Peers = []plain.NameMatch{{Value: serviceURI(b.proxy.Mesh, egressService)}}
		return
	}
	cluster.TLS, cluster.Fixed = nil, &plain.Endpoints{}
	switch {
	case b.routing().GetZoneEgress():
		b.problemf("MeshExternalService %s gets no traffic: the mesh requires a ZoneEgress, and its mTLS is not yet on", s.name())
	case err == nil && isPermitted:
		b.dialExternal(cluster, s.resource, dialing)
	}
}

func (b *builder) dialExternal(cluster *plain.Cluster, external *api.Resource, dialing origination) {
	byPriority := map[uint32][]plain.Endpoint{}
	for _, e := range external.Spec.(*api.MeshExternalService).Endpoints {
		priority := valueOr(e.Priority, 0)
		byPriority[priority] = append(byPriority[priority], plain.Endpoint{Host: e.Address, Port: uint16(e.Port)})
	}
	cluster.TLS, cluster.Fixed, cluster.EjectsDead = dialing.tls, &plain.Endpoints{}, true
	for i, priority := range slices.Sorted(maps.Keys(byPriority)) {
		cluster.Fixed.Localities = append(cluster.Fixed.Localities, plain.Locality{Priority: uint32(i), Endpoints: byPriority[priority]})
	}
	for _, secret := range dialing.secrets {
		b.addSecret(secret)
	}
}

// addTermination makes an egress end mesh TLS for an external service, and dial it.
func (b *builder) addTermination(listener *plain.ZoneListener, name string) {
	_, s, found := b.serviceNamed(name, "")
	if gone := b.departed[name]; !found && gone != nil {
		s, found = onPort(gone, portsOf(gone)[0]), true
	}
	if !found {
		return
	}
	mesh := s.resource.Mesh
	inMesh := b.forAnyProxy(mesh, b.topics)
	dialing, err := inMesh.origination(s.resource)
	if err != nil || !inMesh.takesTLS() {
		return
	}
	// The caller's own timeouts apply, so the egress adds none that is shorter.
	limits := timeouts{connect: outboundDefaults().connect, idle: inboundDefaults().idle}
	to := plain.ToResource(s.protocol, plain.External, mesh+"/"+s.resource.Name, s.port.Port)
	cluster := limits.cluster(to)
	b.dialExternal(&cluster, s.resource, dialing)
	cluster.Shared = true
	b.clusters[to] = cluster

	t := plain.Termination{
		ServerName: name, Service: mesh + "_" + s.name(),
		TLS: b.meshTLS(mesh, []string{serviceURI(mesh, egressService), tagURI(meshpb.ServiceTag, egressService)}, false),
	}
	if t.Access = (&plain.Access{Rules: inMesh.externalPermissions(s.resource)}); s.protocol == plain.TCP {
		t.TCP = &plain.TCPProxy{Backends: []plain.Backend{{To: to, Weight: 1}}, IdleTimeout: limits.idle, ConnectAttempts: 3}
	} else {
		t.HTTP = limits.http([]plain.Route{{Backends: []plain.Backend{{To: to, Weight: 1}}}})
	}
	listener.Terminations = append(listener.Terminations, t)
}

func (b *builder) explainUnservedExternals() {
	for external := range b.list(api.MeshExternalServiceType, "") {
		if _, err := b.forAnyProxy(external.Mesh, b.topics).origination(external); err != nil {
			b.problemf("MeshExternalService %s of mesh %s is not served: %v", external.DisplayName(), external.Mesh, err)
		}
	}
}

// externalPermissions reads the MeshTrafficPermissions that name the service as if it were a service tag.
// Without any, the mesh's default decides. One for the whole mesh is about its inbounds, and does not open the way out.
func (b *builder) externalPermissions(external *api.Resource) []plain.AccessRule {
	inbound := &meshpb.Inbound{Tags: map[string]string{meshpb.ServiceTag: external.DisplayName()}}
	guard := b.forAnyProxy(external.Mesh, b.topics)
	guard.proxy.Spec = &meshpb.Dataplane{Networking: &meshpb.Networking{Inbound: []*meshpb.Inbound{inbound}}}
	guard.general = slices.DeleteFunc(guard.selecting(Topic{policiesFor, inventory.Narrowest(external.Mesh, inventory.Tag, inbound.GetTags())}),
		func(policy *api.Resource) bool { return policy.Type != api.MeshTrafficPermissionType })
	if len(guard.general) == 0 && !guard.routing().GetDefaultForbidMeshExternalServiceAccess() {
		return []plain.AccessRule{{Allow: true}}
	}
	return guard.permissions(inbound)
}

// permits gives the verdict that an egress would give on a caller with these names. A rule about a server name can only deny.
func permits(rules []plain.AccessRule, uris []string) bool {
	lacks := func(match plain.NameMatch) bool {
		return !slices.ContainsFunc(uris, func(uri string) bool {
			return uri == match.Value || match.Prefix && strings.HasPrefix(uri, match.Value)
		})
	}
	i := slices.IndexFunc(rules, func(rule plain.AccessRule) bool {
		return !slices.ContainsFunc(rule.Client.URIs, lacks) && (rule.Client.SNI == "" || !rule.Allow)
	})
	return i >= 0 && rules[i].Allow
}

// noteDeparture lets an egress go on serving a service while its callers leave.
func (x *Index) noteDeparture(old, current *api.Resource) {
	for _, r := range []*api.Resource{old, current} {
		if r == nil {
			continue
		}
		name := sni.OfResource(r, portsOf(r)[0].Port)
		if x.departed[name] = r; r == current || !x.egressLists(name) {
			delete(x.departed, name)
		}
	}
}

func (x *Index) egressLists(name string) bool {
	for _, d := range x.egresses {
		if d.names.Serves(name) || slices.Contains(d.names.GetLeaving(), name) {
			return true
		}
	}
	return false
}
