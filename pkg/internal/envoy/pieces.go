package envoy

import (
	"maps"
	"slices"
	"weak"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// piece is what one part of a plain configuration comes to, such as a listener with its
// filters. It is known by that part's fingerprint, for as long as some proxy holds its resources.
type piece struct {
	members []member
	// current names the filters that the routes of a listener must turn off.
	current []string
}

type member struct {
	typ      Type
	resource weak.Pointer[Resource]
}

func (p piece) isGone() bool {
	return len(p.members) == 0 || slices.ContainsFunc(p.members, func(m member) bool { return m.resource.Value() == nil })
}

// assembly puts the configuration of one proxy together from pieces, and spells only those that no other proxy has.
type assembly struct {
	*Encoder
	fingerprinter
	config *Config
	failed bool
	// bare and manager are the listener at hand without its routes. They are here to be allocated once.
	bare    plain.Listener
	manager plain.HTTPProxy
}

// assemble returns nil for a configuration that has to be spelled as a whole: one that is edited
// as such, or that has a fault, which only the whole explains.
func (e *Encoder) assemble(proxy *plain.Proxy) *Config {
	if proxy.Patches != nil || len(proxy.EnvoyConfigs) > 0 {
		return nil
	}
	a := &assembly{Encoder: e, fingerprinter: fingerprinter{make([]byte, 0, 512)}, config: &Config{}}
	sizes := [envoyproto.TypeCount]int{envoyproto.Cluster: len(proxy.Clusters), envoyproto.Listener: len(proxy.Listeners), envoyproto.Route: len(proxy.Listeners)}
	for t, size := range sizes {
		a.config[t] = make(map[string]*Resource, size)
	}
	if addParts(a, proxy); a.failed {
		return nil
	}
	return a.config
}

func (a *assembly) addSecret(s *plain.Secret) { addPiece(a, "secret", s, (*Messages).addSecret) }

func (a *assembly) addCluster(c *plain.Cluster) { addPiece(a, "cluster", c, (*Messages).addCluster) }

func (a *assembly) addMetrics(m *plain.Metrics) { addPiece(a, "metrics", m, (*Messages).addMetrics) }

func (a *assembly) addZoneListener(z *plain.ZoneListener) {
	addPiece(a, "zone", z, (*Messages).addZoneListener)
}

// addListener makes a piece of its own of the routes, which change far more often than the listener that names them.
func (a *assembly) addListener(l *plain.Listener) {
	bare, http := &a.bare, l.HTTP
	if *bare = *l; http != nil {
		a.manager = *http
		a.manager.Routes, bare.HTTP = nil, &a.manager
	}
	id := fingerprintOf(&a.fingerprinter, []byte("listener"), bare)
	listener := a.pieces.get(id)
	if !a.place(listener) {
		m := &Messages{}
		m.addListener(bare)
		m.finishListeners()
		var current []string
		for _, routes := range m.Routes {
			current = slices.Collect(maps.Keys(routes.GetTypedPerFilterConfig()))
		}
		m.Routes = nil
		listener = a.keep(id, a.encodeMessages(m), current)
	}
	if http == nil || a.failed {
		return
	}
	if id = fingerprintOf(&a.fingerprinter, id[:], &http.Routes); !a.place(a.pieces.get(id)) {
		a.keep(id, a.encodeRoutes(*l, listener.current), nil)
	}
}

func (a *assembly) encodeRoutes(l plain.Listener, current []string) []typed {
	m := &Messages{}
	m.addRoutes(chainOf(l))
	routes := m.Routes[0]
	routes.TypedPerFilterConfig = make(map[string]*anypb.Any, len(current))
	for _, filter := range current {
		routes.TypedPerFilterConfig[filter] = m.turnedOff()
	}
	payload, err := pack(routes)
	if m.err != nil || err != nil {
		return nil
	}
	return []typed{{envoyproto.Route, a.share(payload, func(r *Resource) { r.Name, r.Clusters = routes.GetName(), clustersOf(routes) })}}
}

// clustersOf knows where the mesh's own routes name clusters. To search all of them would cost more than to make them.
func clustersOf(routes *routev3.RouteConfiguration) (names []string) {
	for _, host := range routes.GetVirtualHosts() {
		for _, route := range host.GetRoutes() {
			if name := route.GetRoute().GetCluster(); name != "" {
				names = append(names, name)
			}
			for _, share := range route.GetRoute().GetWeightedClusters().GetClusters() {
				names = append(names, share.GetName())
			}
			for _, mirror := range route.GetRoute().GetRequestMirrorPolicies() {
				names = append(names, mirror.GetCluster())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func addPiece[Part any](a *assembly, kind string, part *Part, spell func(*Messages, *Part)) {
	if id := fingerprintOf(&a.fingerprinter, []byte(kind), part); !a.place(a.pieces.get(id)) {
		m := &Messages{}
		spell(m, part)
		m.finishListeners()
		a.keep(id, a.encodeMessages(m), nil)
	}
}

// keep places resources, and remembers them as a piece. None stands for a fault.
func (a *assembly) keep(id fingerprint, resources []typed, current []string) piece {
	made := piece{make([]member, len(resources)), current}
	for i, r := range resources {
		made.members[i] = member{r.typ, weak.Make(r.Resource)}
		a.set(r)
	}
	if a.failed = a.failed || len(resources) == 0; !a.failed {
		a.pieces.put(id, made)
	}
	return made
}

// place reports whether a piece still has all its resources, which are then in the config.
func (a *assembly) place(p piece) bool {
	resources := make([]typed, 0, 8)
	for _, m := range p.members {
		if resources = append(resources, typed{m.typ, m.resource.Value()}); resources[len(resources)-1].Resource == nil {
			return false
		}
	}
	for _, r := range resources {
		a.set(r)
	}
	return len(resources) > 0
}

// set lets listeners bring the cluster of one collector.
func (a *assembly) set(r typed) {
	if other := a.config[r.typ][r.Name]; other != nil && (r.typ != envoyproto.Cluster || other.Version != r.Version) {
		a.failed = true
	}
	a.config[r.typ][r.Name] = r.Resource
}
