package policy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// Claim is the value that a policy gives a field: a text as it is, and all else as JSON.
type Claim struct {
	Policy *api.Resource
	Value  string
}

// Setting is one field of a proxy's merged policies.
type Setting struct {
	Scope, Field string
	Claim
	// Overridden is strongest first.
	Overridden []Claim

	// client is set where a stronger entry for more clients overrides this one.
	client *plain.Client
}

// Provenance says where a proxy's configuration comes from.
type Provenance struct {
	// Policies are all that select the proxy, whether or not they set anything on it.
	Policies []*api.Resource
	Settings Settings
}

// Settings are those of one proxy.
type Settings []Setting

// Agree reports whether a policy of each of two sets gives some field the same value, whichever wins.
func (s Settings) Agree(these, those func(*api.Resource) bool) bool {
	type wish struct {
		typ                 api.Type
		scope, field, value string
	}
	ofThese, ofThose := map[wish]bool{}, map[wish]bool{}
	for _, setting := range s {
		for _, claim := range append([]Claim{setting.Claim}, setting.Overridden...) {
			w := wish{claim.Policy.Type, setting.Scope, setting.Field, claim.Value}
			ofThese[w], ofThose[w] = ofThese[w] || these(claim.Policy), ofThose[w] || those(claim.Policy)
			if ofThese[w] && ofThose[w] {
				return true
			}
		}
	}
	return false
}

// trail notes the merges of one build.
type trail struct {
	seen     map[string]bool
	settings []Setting
}

// Settings builds a proxy as Build does, and notes which policy set each field.
func (x *Index) Settings(key api.Key) Settings {
	b := x.newBuilder(key)
	if b.proxy == nil || key.Type != api.DataplaneType {
		return nil
	}
	b.trail = &trail{seen: map[string]bool{}}
	b.selectGeneral()
	b.buildDataplane()
	return b.trail.settings
}

// Provenance sorts a proxy's settings, and looks at every policy of its mesh.
func (x *Index) Provenance(key api.Key) Provenance {
	proxy := x.state.Get(key)
	if proxy == nil || key.Type != api.DataplaneType {
		return Provenance{}
	}
	found := Provenance{Settings: x.Settings(key)}
	slices.SortStableFunc(found.Settings, func(x, y Setting) int {
		return cmp.Or(cmp.Compare(x.Scope, y.Scope), cmp.Compare(x.Policy.Type, y.Policy.Type), cmp.Compare(x.Field, y.Field))
	})
	for _, typ := range x.types {
		for r := range x.state.List(typ, key.Mesh) {
			if _, isPolicy := r.Spec.(api.Policy); !isPolicy {
				break
			}
			if selectsProxy(r, proxy) {
				found.Policies = append(found.Policies, r)
			}
		}
	}
	return found
}

func witnessOutbound[C any](b *builder, s service, route *api.Resource, entries []entry[C]) {
	if b.trail == nil {
		return
	}
	scope := "to " + s.name()
	if s.resource != nil {
		scope += fmt.Sprintf(":%d", s.port.Port)
		if zone := s.resource.Zone(); zone != "" && zone != b.proxy.Zone() {
			scope += " in zone " + zone
		}
	}
	// A route that no entry singles out has the settings of its service.
	if route != nil && slices.ContainsFunc(entries, func(e entry[C]) bool {
		return e.to.Kind == api.KindMeshHTTPRoute || e.policy.Spec.(api.Policy).Target().OrMesh().Kind == api.KindMeshHTTPRoute
	}) {
		scope += " by " + titleOf(route)
	}
	witness(b, scope, entries)
}

func witnessInbound[C any](b *builder, inbound *meshpb.Inbound, entries []entry[C]) {
	switch {
	case b.trail == nil:
	case inbound == nil:
		witness(b, "proxy", entries)
	default:
		witness(b, fmt.Sprintf("inbound %d", inbound.GetPort()), entries)
	}
}

// witness takes entries weakest first.
func witness[C any](b *builder, scope string, entries []entry[C]) {
	id := fmt.Sprintf("%s %T", scope, entries)
	if b.trail.seen[id] {
		return
	}
	b.trail.seen[id] = true
	var settings []Setting
	for _, e := range entries {
		for _, p := range partsOf(b.proxy.Mesh, e.conf) {
			for field, value := range leaves(p.field, p.conf) {
				next := Setting{Scope: scope + p.clients, Field: field, Claim: Claim{e.policy, value}, client: p.client}
				if !p.addsUp && !strings.HasPrefix(field[strings.LastIndex(field, ".")+1:], "append") {
					settings = slices.DeleteFunc(settings, next.overrides)
				}
				settings = append(settings, next)
			}
		}
	}
	b.trail.settings = append(b.trail.settings, settings...)
}

// overrides takes over the claims of a weaker setting, if it replaces that.
func (s *Setting) overrides(weaker Setting) bool {
	if s.Field != weaker.Field || s.Scope != weaker.Scope && (s.client == nil || !covers(*s.client, *weaker.client)) {
		return false
	}
	s.Overridden = slices.Concat([]Claim{weaker.Claim}, weaker.Overridden, s.Overridden)
	return true
}

// part is some of an entry's settings, which merge field by field unless they add up.
type part struct {
	clients, field string
	client         *plain.Client
	conf           json.RawMessage
	addsUp         bool
}

func asJSON[T any](value T) json.RawMessage {
	text, _ := json.Marshal(value) //nolint:errchkjson // it has been stored like this
	return text
}

// partsOf holds what differs in how the types of policy merge.
func partsOf[C any](mesh string, settings C) []part {
	switch conf := any(settings).(type) {
	case forClients[api.Faults]:
		return conf.parts(true)
	case forClients[api.AccessLogging]:
		return conf.parts(len(conf.conf.Backends) > 0)
	case interface{ parts(addsUp bool) []part }:
		return conf.parts(false)
	case api.Entry[api.Permission]:
		return taggedPart(mesh, conf)
	case api.Entry[api.Faults]:
		return taggedPart(mesh, conf)
	case api.AccessLists:
		return []part{{conf: asJSON(conf), addsUp: true}}
	case []api.BackendRef:
		return []part{{field: "backendRefs", conf: asJSON(conf)}}
	case []api.HTTPRule:
		var parts []part
		// Within one policy the first rule wins.
		for _, r := range slices.Backward(conf) {
			parts = append(parts, part{field: "rules" + string(asJSON(r.Matches)), conf: asJSON(r.Default)})
		}
		return parts
	default:
		return []part{{conf: asJSON(settings)}}
	}
}

func (rule forClients[C]) parts(addsUp bool) []part {
	var parts []part
	for _, client := range rule.clients {
		parts = append(parts, part{clients: describeClient(client), conf: asJSON(rule.conf), addsUp: addsUp})
	}
	return parts
}

func taggedPart[C any](mesh string, from api.Entry[C]) []part {
	client := clientTagged(mesh, from.TargetRef)
	return []part{{clients: describeClient(client), client: &client, conf: asJSON(from.Default)}}
}

func describeClient(client plain.Client) string {
	var names []string
	for _, uri := range client.URIs {
		if uri.Prefix {
			uri.Value += "*"
		}
		names = append(names, uri.Value)
	}
	if client.SNI != "" {
		names = append(names, "sni="+client.SNI)
	}
	if len(names) == 0 {
		return ""
	}
	return " from " + strings.Join(names, ",")
}

// leaves returns the values in a JSON object by their paths. A list is one value.
func leaves(path string, value json.RawMessage) map[string]string {
	var members map[string]json.RawMessage
	var text string
	found := map[string]string{}
	switch {
	case json.Unmarshal(value, &members) == nil && (len(members) > 0 || path == "" || members == nil):
		for name, member := range members {
			maps.Copy(found, leaves(strings.TrimPrefix(path+"."+name, "."), member))
		}
	case json.Unmarshal(value, &text) == nil:
		found[path] = text
	default:
		found[path] = string(value)
	}
	return found
}
