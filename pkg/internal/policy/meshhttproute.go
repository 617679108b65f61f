package policy

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// rule is the merge of all rules with equal matches. Each part remembers its
// policy, because that is where its names resolve.
type rule struct {
	api.HTTPRule
	policy, filtersFrom, backendsFrom *api.Resource
}

// httpRoutes returns the routes of an outbound, or nil if no MeshHTTPRoute applies to it.
func (b *builder) httpRoutes(called service) []plain.Route {
	rules := b.mergedRules(called)
	switch {
	case len(rules) == 0:
		return nil
	case called.protocol == plain.TCP && !slices.ContainsFunc(rules, b.hasHTTPBackend):
		b.problemf("meshhttproute/%s does not apply to %s, whose protocol is tcp; give all its inbounds the same HTTP protocol", rules[0].policy.DisplayName(), called.name())
		return nil
	}
	if hidden := b.tcpRoute(called).policy; hidden != nil {
		b.problemf("%s does not apply to %s: %s does, and ranks before it", titleOf(hidden), called.name(), titleOf(rules[0].policy))
	}
	var routes []plain.Route
	for _, r := range rules {
		route := b.outboundRoute(b.route(r, called), called, r.policy)
		for _, match := range r.Matches {
			route.Match = match
			routes = append(routes, route)
		}
	}
	slices.SortStableFunc(routes, func(x, y plain.Route) int { return compareMatches(x.Match, y.Match) })
	last := slices.IndexFunc(routes, func(route plain.Route) bool { return matchesAll(route.Match) })
	if last < 0 {
		return append(routes, b.outboundRoute(plain.Route{Backends: []plain.Backend{{To: b.addHTTPCluster(called), Weight: 1}}}, called, nil))
	}
	for _, hidden := range routes[last+1:] {
		b.problemf("a match of meshhttproute/%s is never reached: the match of every path in meshhttproute/%s ranks before it; give it a path prefix",
			hidden.Name, routes[last].Name)
	}
	return routes
}

// mergedRules returns the rules towards a service, those of stronger policies first.
func (b *builder) mergedRules(called service) []rule {
	var entries []entry[[]api.HTTPRule]
	for _, policy := range b.policiesTo(called) {
		if spec, ok := policy.Spec.(*api.MeshHTTPRoute); ok {
			for _, to := range spec.To {
				if called.isMeantBy(to.TargetRef, policy) {
					entries = append(entries, entry[[]api.HTTPRule]{policy, to.TargetRef, to.Rules})
				}
			}
		}
	}
	sortWeakestFirst(entries)
	witnessOutbound(b, called, nil, entries)
	var rules []rule
	byMatches := map[string]int{}
	for _, e := range slices.Backward(entries) {
		for _, next := range e.conf {
			matches, _ := json.Marshal(next.Matches) //nolint:errchkjson // strings always encode
			i, seen := byMatches[string(matches)]
			if !seen {
				byMatches[string(matches)] = len(rules)
				i, rules = len(rules), append(rules, rule{HTTPRule: api.HTTPRule{Matches: next.Matches}, policy: e.policy})
			}
			if merged := &rules[i]; merged.Default.Filters == nil {
				merged.Default.Filters, merged.filtersFrom = next.Default.Filters, e.policy
			}
			if merged := &rules[i]; merged.Default.BackendRefs == nil {
				merged.Default.BackendRefs, merged.backendsFrom = next.Default.BackendRefs, e.policy
			}
		}
	}
	return rules
}

func (b *builder) hasHTTPBackend(r rule) bool {
	return slices.ContainsFunc(r.Default.BackendRefs, func(ref api.BackendRef) bool {
		backend, err := b.resolve(ref, r.backendsFrom)
		return err == nil && cmp.Or(backend.protocol, plain.TCP) != plain.TCP
	})
}

func (b *builder) route(r rule, called service) plain.Route {
	route := plain.Route{Name: r.policy.DisplayName()}
	for _, filter := range r.Default.Filters {
		b.applyFilter(&route, filter, r.filtersFrom)
	}
	if route.Redirect != nil {
		route.Mirrors = nil
		return route
	}
	for _, ref := range r.Default.BackendRefs {
		weight := *cmp.Or(ref.Weight, new(uint32(1)))
		if weight == 0 {
			continue
		}
		if to, ok := b.httpBackend(ref, r.backendsFrom); ok {
			route.Backends = append(route.Backends, plain.Backend{To: to, Weight: weight})
		}
	}
	if len(route.Backends) == 0 {
		route.Backends = []plain.Backend{{To: b.addHTTPCluster(called), Weight: 1}}
	}
	return route
}

// backend leaves out one that does not resolve, and says so. Its share goes to
// the others. One that resolves keeps its share even without endpoints.
func (b *builder) backend(ref api.BackendRef, policy *api.Resource) (service, bool) {
	switch backend, err := b.resolve(ref, policy); {
	case err != nil:
		b.problemf("%s: a backend is left out: %v", titleOf(policy), err)
	case backend.protocol == "":
		b.problemf("%s: a backend is left out: no inbound has the service tag %s", titleOf(policy), backend.name())
	default:
		return backend, true
	}
	return service{}, false
}

// httpBackend also leaves out one that cannot take requests.
func (b *builder) httpBackend(ref api.BackendRef, policy *api.Resource) (plain.Destination, bool) {
	switch backend, ok := b.backend(ref, policy); {
	case !ok:
	case backend.protocol == plain.TCP:
		b.problemf("%s: a backend is left out: the protocol of %s is tcp", titleOf(policy), backend.name())
	default:
		return b.addHTTPCluster(backend), true
	}
	return plain.Destination{}, false
}

func (b *builder) addHTTPCluster(s service) plain.Destination {
	if s.protocol == plain.HTTP2 {
		return b.addCluster(s, plain.HTTP2)
	}
	return b.addCluster(s, plain.HTTP)
}

func (b *builder) applyFilter(route *plain.Route, filter api.HTTPFilter, policy *api.Resource) {
	switch filter.Type {
	case api.FilterRequestHeaders:
		addHeaderEdits(&route.RequestHeaders, filter.RequestHeaderModifier)
	case api.FilterResponseHeaders:
		addHeaderEdits(&route.ResponseHeaders, filter.ResponseHeaderModifier)
	case api.FilterRedirect:
		redirect := filter.RequestRedirect
		route.Host, route.Path = redirect.Hostname, pathChange(redirect.Path)
		route.Redirect = &plain.Redirect{Status: cmp.Or(redirect.StatusCode, 302), Scheme: redirect.Scheme, Port: *cmp.Or(redirect.Port, new(uint32))}
	case api.FilterRewrite:
		if route.Redirect == nil {
			route.Host, route.Path = cmp.Or(filter.URLRewrite.Hostname, route.Host), cmp.Or(pathChange(filter.URLRewrite.Path), route.Path)
		}
	case api.FilterMirror:
		percent := 100.0
		if given := filter.RequestMirror.Percentage; given != nil {
			percent, _ = given.Float() // validated
		}
		if to, ok := b.httpBackend(filter.RequestMirror.BackendRef, policy); ok {
			route.Mirrors = append(route.Mirrors, plain.Mirror{To: to, Percent: percent})
		}
	}
}

func addHeaderEdits(edits *plain.HeaderEdits, modifier *api.HeaderModifier) {
	edits.Set = append(edits.Set, modifier.Set...)
	edits.Add = append(edits.Add, modifier.Add...)
	edits.Remove = append(edits.Remove, modifier.Remove...)
}

func pathChange(rewrite *api.PathRewrite) *plain.PathChange {
	switch {
	case rewrite == nil:
		return nil
	case rewrite.Type == "ReplaceFullPath":
		return &plain.PathChange{Value: *rewrite.ReplaceFullPath}
	default:
		return &plain.PathChange{Value: *rewrite.ReplacePrefixMatch, PrefixOnly: true}
	}
}

func matchesAll(m api.HTTPMatch) bool {
	return (m.Path == nil || *m.Path == api.PathMatch{Type: api.MatchPathPrefix, Value: "/"}) && m.Method == "" && len(m.Headers)+len(m.QueryParams) == 0
}

// compareMatches puts the more specific first: by path, method, headers and query.
func compareMatches(a, b api.HTTPMatch) int {
	return cmp.Or(
		comparePaths(a.Path, b.Path),
		compareSet(b.Method, a.Method),
		cmp.Compare(len(b.Headers), len(a.Headers)),
		cmp.Compare(len(b.QueryParams), len(a.QueryParams)),
	)
}

func comparePaths(a, b *api.PathMatch) int {
	x, y := cmp.Or(a, &api.PathMatch{}), cmp.Or(b, &api.PathMatch{})
	order := []api.MatchType{api.MatchExact, api.MatchPathPrefix, api.MatchRegex, ""}
	if x.Type != y.Type || x.Type == api.MatchExact {
		return cmp.Compare(slices.Index(order, x.Type), slices.Index(order, y.Type))
	}
	return cmp.Compare(len(y.Value), len(x.Value))
}
