package policy_test

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/store/memory"
)

var _ = Describe("the routes that tell the clients of an inbound apart", func() {
	const (
		limit = "{local: {http: {requestRate: {num: 1, interval: 1s}}}}"
		abort = "{http: [{abort: {httpStatus: 500, percentage: 1}}]}"
	)
	build := func(documents ...string) ([]plain.Route, []string) {
		s, index := memory.New(api.NewTypes()), policy.NewIndex()
		fixture.Put(s, append(documents, web, backendService, "{type: Mesh, name: default, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}")...)
		index.Update(s.Snapshot())
		proxy, _ := index.Build(api.Key{Type: api.DataplaneType, Mesh: "default", Name: "web"})
		return proxy.Listeners[inbound].HTTP.Routes, proxy.Problems
	}
	withRules := func(typ api.Type, name, rules string) string {
		return fmt.Sprintf("{type: %s, name: %s, spec: {targetRef: {kind: Dataplane}, rules: [%s]}}", typ, name, rules)
	}
	perClient := func(typ api.Type, prefix string, clients int, settings string) string {
		var rules strings.Builder
		for i := range clients {
			fmt.Fprintf(&rules, "{matches: [{spiffeID: {type: Exact, value: 'spiffe://default/%s%d'}}], default: %s},", prefix, i, settings)
		}
		return withRules(typ, "p", rules.String())
	}

	It("put the narrowest first, whatever the precedence of its policy", func() {
		rule := func(typ, path string, seconds int) string {
			return fmt.Sprintf("{matches: [{spiffeID: {type: %s, value: 'spiffe://default%s'}}], default: {http: {requestTimeout: %ds}}},", typ, path, seconds)
		}
		routes, _ := build(
			withRules(api.MeshTimeoutType, "a", rule("Prefix", "", 4)+rule("Exact", "/ns/a", 1)+"{default: {http: {requestTimeout: 5s}}}"),
			withRules(api.MeshTimeoutType, "b", rule("Exact", "/ns/a", 9)+rule("Prefix", "/ns", 3)+rule("Exact", "/ns/b", 2)))
		var seconds []float64
		for _, route := range routes {
			seconds = append(seconds, route.Timeout.Seconds())
		}
		Expect(seconds).To(Equal([]float64{1, 2, 3, 4, 5}))
	})

	It("are bounded, and then keep the limits and the faults for everyone", func() {
		routes, problems := build(perClient(api.MeshRateLimitType, "a", 40, limit), perClient(api.MeshFaultInjectionType, "b", 40, abort),
			withRules(api.MeshFaultInjectionType, "all", "{default: "+abort+"}"))
		Expect(routes).To(And(HaveLen(41), HaveEach(HaveField("Faults", HaveLen(1)))))
		Expect(problems).To(ContainElement(And(HavePrefix("meshfaultinjection/p"), ContainSubstring("more than 1024 routes"))))
	})

	It("give a rule's faults once, and no more than there are filters", func() {
		const twice = "{matches: [{spiffeID: {type: Prefix, value: 'spiffe://default'}}, {spiffeID: {type: Exact, value: 'spiffe://default/a'}}], default: " + abort + "}"
		routes, _ := build(withRules(api.MeshFaultInjectionType, "p", twice))
		Expect(routes[0].Faults).To(HaveLen(1))

		routes, problems := build(withRules(api.MeshFaultInjectionType, "p", strings.Repeat("{default: "+abort+"},", api.MaxFaults+1)))
		Expect(routes).To(ConsistOf(HaveField("Faults", HaveLen(api.MaxFaults))))
		Expect(problems).To(ContainElement(ContainSubstring("a fault is left out")))
	})
})
