package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// maxClientRoutes bounds the routes that an inbound spends on telling its clients apart.
const maxClientRoutes = 1024

// forClients is an item of "from" or "rules": settings for the clients that meet any of some matches.
type forClients[C any] struct {
	clients []plain.Client
	conf    C
}

// audience is some clients, and the entries that apply to all of them, weakest first.
type audience[C any] struct {
	client  plain.Client
	entries []entry[C]
}

// clientRules reads "from" as rules for everyone.
func clientRules[C any](from []api.Entry[C], rules []api.ClientRule[C]) []forClients[C] {
	var items []forClients[C]
	for _, e := range from {
		items = append(items, forClients[C]{[]plain.Client{{}}, e.Default})
	}
	for _, rule := range rules {
		item := forClients[C]{conf: rule.Default}
		if len(rule.Matches) == 0 {
			item.clients = []plain.Client{{}}
		}
		for _, match := range rule.Matches {
			if match != (api.ClientMatch{}) { // accepted for Kuma's sake, and nobody's
				item.clients = append(item.clients, clientMatching(match))
			}
		}
		items = append(items, item)
	}
	return items
}

// audiencesOf returns one for each match in the entries, the narrowest first, and
// last one for everyone. Within each, a narrower rule is stronger whatever its policy.
func audiencesOf[C any](entries []entry[forClients[C]]) []audience[C] {
	type rule struct {
		client plain.Client
		index  int
	}
	var rules []rule
	for i, e := range slices.Backward(entries) {
		for _, client := range e.conf.clients {
			rules = append(rules, rule{client, i})
		}
	}
	slices.SortStableFunc(rules, func(a, b rule) int { return compareNarrowness(b.client, a.client) })
	var audiences []audience[C]
	for _, named := range append(rules, rule{}) {
		if slices.ContainsFunc(audiences, func(a audience[C]) bool { return covers(a.client, named.client) }) {
			continue
		}
		// One too many is enough for routesFor to refuse them.
		if len(audiences) > maxClientRoutes && !named.client.IsAnyone() {
			continue
		}
		next, taken := audience[C]{client: named.client}, map[int]bool{}
		for _, r := range rules {
			if e := entries[r.index]; !taken[r.index] && covers(r.client, named.client) {
				taken[r.index], next.entries = true, append(next.entries, entry[C]{policy: e.policy, conf: e.conf.conf})
			}
		}
		slices.Reverse(next.entries)
		audiences = append(audiences, next)
	}
	return audiences
}

// everyone returns the entries that apply whoever calls.
func everyone[C any](audiences []audience[C]) []entry[C] { return audiences[len(audiences)-1].entries }

// compareNarrowness ranks by identity (none, a prefix, exact), then by server name, then by the length of the prefix.
func compareNarrowness(a, b plain.Client) int {
	identity := func(c plain.Client) (rank, length int) {
		switch {
		case len(c.URIs) == 0:
			return 0, 0
		case c.URIs[0].Prefix:
			return 1, len(c.URIs[0].Value)
		default:
			return 2, 0
		}
	}
	rankA, lengthA := identity(a)
	rankB, lengthB := identity(b)
	return cmp.Or(cmp.Compare(rankA, rankB), compareSet(a.SNI, b.SNI), cmp.Compare(lengthA, lengthB))
}

// covers reports whether every client that meets narrow also meets wide.
func covers(wide, narrow plain.Client) bool {
	return (wide.SNI == "" || wide.SNI == narrow.SNI) && !slices.ContainsFunc(wide.URIs, func(w plain.NameMatch) bool { return !implies(narrow, w) })
}

func implies(client plain.Client, wanted plain.NameMatch) bool {
	return slices.ContainsFunc(client.URIs, func(has plain.NameMatch) bool {
		return has == wanted || wanted.Prefix && strings.HasPrefix(has.Value, wanted.Value)
	})
}

// both returns the clients that meet a and b, and whether there can be any.
func both(a, b plain.Client) (plain.Client, bool) {
	client := plain.Client{URIs: slices.Clone(a.URIs), SNI: cmp.Or(a.SNI, b.SNI)}
	for _, uri := range b.URIs {
		if !implies(a, uri) {
			client.URIs = append(client.URIs, uri)
		}
	}
	return client, b.SNI == "" || b.SNI == client.SNI
}

// routesFor splits each route of an inbound by the audiences of one type of policy.
// A certificate has many names, so any two audiences may have a client in common.
func routesFor[C any](b *builder, listener *plain.Listener, routes []plain.Route, audiences []audience[C], apply func(*plain.Route, audience[C])) []plain.Route {
	forAll := audiences[len(audiences)-1:]
	if len(audiences) > 1 && (listener.Mesh == nil || listener.Mesh.Dormant) {
		b.problemf("%s names clients, and only mTLS tells them apart: those entries do not apply", strongestOf(audiences[0]))
		if listener.Mesh == nil { // a dormant listener may still have connections with mesh TLS
			audiences = forAll
		}
	}
	var split []plain.Route
	for _, route := range routes {
		for _, a := range audiences {
			client, possible := both(route.Client, a.client)
			if !possible || slices.ContainsFunc(split, func(earlier plain.Route) bool { return covers(earlier.Client, client) }) {
				continue
			}
			if len(split) == maxClientRoutes {
				b.problemf("%s and the others of its type apply to port %d only where they name no clients: telling those apart takes more than %d routes",
					strongestOf(audiences[0]), listener.Address.Port(), maxClientRoutes)
				return routesFor(b, listener, routes, forAll, apply)
			}
			own := route
			own.Client = client
			apply(&own, a)
			split = append(split, own)
		}
	}
	return split
}

func strongestOf[C any](a audience[C]) string { return titleOf(a.entries[len(a.entries)-1].policy) }

// titleOf is how a problem names a policy.
func titleOf(policy *api.Resource) string {
	return strings.ToLower(string(policy.Type)) + "/" + policy.DisplayName()
}
