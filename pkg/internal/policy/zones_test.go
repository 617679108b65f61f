package policy_test

import (
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

// remoteIngress is Kuma's unless more has serverNames.
func remoteIngress(name, zone, address string, instances int, more string) string {
	return fmt.Sprintf(`{type: ZoneIngress, name: %s, labels: {%s}, zone: %s, networking: {address: 10.9.9.9, port: 1, advertisedAddress: %s, advertisedPort: 1},
		availableServices: [{mesh: default, instances: %d, tags: {kuma.io/service: backend, kuma.io/protocol: http}}], %s}`, name, fromGlobal, zone, address, instances, more)
}

func locality(settings string) string {
	return `{type: MeshLoadBalancingStrategy, name: near, spec: {to: [{targetRef: {kind: Mesh}, default: {localityAwareness: {` + settings + `}}}]}}`
}

var _ = Describe("endpoints across zones", func() {
	var (
		s     store.Store
		index *policy.Index
	)
	BeforeEach(func() {
		s, index = memory.New(api.NewTypes()), policy.NewIndex()
		fixture.Put(s, `{type: Mesh, name: default, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}`, web, backendService, backend("v1", "10.0.1.1", ""),
			remoteIngress("west", "west", "10.1.0.1", 3, ""), remoteIngress("north", "north", "10.2.0.1", 1, ""))
		Expect(identity.InEffect(s.Snapshot(), "default").Stage).To(Equal(identity.Enforced))
	})
	// endpoints goes by the cluster's name alone, as the server does. It gives "priority address*weight" for each.
	endpoints := func(documents ...string) (string, []policy.Topic) {
		fixture.Put(s, append(documents, web)...)
		index.Update(s.Snapshot())
		proxy, _ := index.Build(api.Key{Type: api.DataplaneType, Mesh: "default", Name: "web"})
		to, ok := plain.ParseDestination(proxy.Listeners[byTag].HTTP.Routes[0].Backends[0].To.String())
		Expect(ok).To(BeTrue())
		found, topics := index.Endpoints("default", to)
		var words []string
		for _, l := range found.Localities {
			for _, e := range l.Endpoints {
				words = append(words, fmt.Sprintf("%d %s*%d", l.Priority, e.Host, e.Weight))
			}
		}
		return strings.Join(words, ", "), topics
	}
	const served = `serverNames: {acknowledged: true, served: ["backend{mesh=default}"]}`

	DescribeTable("have priorities and weights", func(wanted string, documents ...string) {
		found, _ := endpoints(documents...)
		Expect(found).To(Equal(wanted))
	},
		Entry("by instances", "0 10.0.1.1*1, 0 10.2.0.1*1, 0 10.1.0.1*3"),
		Entry("shared among a zone's addresses", "0 10.0.1.1*2, 0 10.2.0.1*2, 0 10.1.0.1*3, 0 10.1.0.2*3", remoteIngress("second", "west", "10.1.0.2", 3, served)),
		Entry("once for one address", "0 10.0.1.1*1, 0 10.2.0.1*1, 0 10.1.0.1*3", remoteIngress("second", "west", "10.1.0.1", 3, served)),
		Entry("whatever a starting ingress at that address lacks", "0 10.0.1.1*1, 0 10.2.0.1*1, 0 10.1.0.1*3", remoteIngress("second", "west", "10.1.0.1", 3, "serverNames: {}")),
		Entry("without an address at which a running ingress lacks the service", "0 10.0.1.1*1, 0 10.2.0.1*1",
			remoteIngress("second", "west", "10.1.0.1", 3, "serverNames: {acknowledged: true}")),
		Entry("at a MeshZoneAddress", "0 10.0.1.1*1, 0 10.2.0.1*1, 0 10.7.0.1*3",
			`{type: MeshZoneAddress, name: west, labels: {`+fromGlobal+`, kuma.io/zone: west}, spec: {address: 10.7.0.1, port: 1}}`),
		Entry("local first under any strategy", "0 10.0.1.1*1, 1 10.2.0.1*1, 1 10.1.0.1*3", locality("")),
		Entry("unless it is disabled", "0 10.0.1.1*1, 0 10.2.0.1*1, 0 10.1.0.1*3", locality("disabled: true")),
		Entry("by the failover rules for this zone", "0 10.0.1.1*1, 1 10.1.0.1*1, 2 10.2.0.1*1", locality(`crossZone: {failover: [
			{from: {zones: [south]}, to: {type: None}}, {from: {zones: [east]}, to: {type: AnyExcept, zones: [north]}}, {to: {type: Any}}]}`)),
		Entry("up to None", "0 10.0.1.1*1, 1 10.2.0.1*1", locality(`crossZone: {failover: [{to: {type: Only, zones: [north]}}, {to: {type: None}}, {to: {type: Any}}]}`)),
		Entry("by affinity, within the zone", "0 10.0.1.1*1, 0 10.0.1.2*1, 0 10.0.1.3*18", backend("v2", "10.0.1.2", ""),
			strings.Replace(backend("v3", "10.0.1.3", ""), "networking:", "labels: {app: web}, networking:", 1), locality(`localZone: {affinityTags: [{key: app}]}`)),
	)

	It("do not go stale when an ingress changes what it says of another service", func() {
		_, topics := endpoints(remoteIngress("west", "west", "10.1.0.1", 3, served))
		proxyKey := api.Key{Type: api.DataplaneType, Mesh: "default", Name: "web"}
		_, built := index.Build(proxyKey)
		more := strings.NewReplacer(`}}], `, `}}, {mesh: default, instances: 1, tags: {kuma.io/service: other}}], `, `}"]`, `}", "other{mesh=default}"]`)
		fixture.Put(s, more.Replace(remoteIngress("west", "west", "10.1.0.1", 3, served)))
		Expect(index.Update(s.Snapshot())).To(And(Not(BeEmpty()), Not(ContainElement(BeElementOf(append(built, topics...))))))

		fixture.Put(s, remoteIngress("west", "west", "10.1.0.1", 4, served))
		Expect(index.Update(s.Snapshot())).To(And(ContainElement(BeElementOf(topics)), Not(ContainElement(BeElementOf(built)))))
	})

	It("get new HTTP connections now and then, unless a policy says otherwise", func() {
		lifetimes := func(documents ...string) []plain.Cluster {
			endpoints(documents...)
			proxy, _ := index.Build(api.Key{Type: api.DataplaneType, Mesh: "default", Name: "web"})
			return slices.DeleteFunc(proxy.Clusters, func(c plain.Cluster) bool { return c.MaxConnectionDuration == 0 })
		}
		Expect(lifetimes()).To(ConsistOf(HaveField("Destination.Kind", plain.Tagged)))
		Expect(lifetimes(`{type: MeshTimeout, name: keep, spec: {to: [{targetRef: {kind: Mesh}, default: {http: {maxConnectionDuration: 0s}}}]}}`)).To(BeEmpty())
	})

	It("are not told to a Dataplane that asks for those of an ingress", func() {
		endpoints()
		to := plain.ToServerName(plain.Entering, "backend{mesh=default}")
		ofIngress, _ := index.Endpoints("", to)
		ofDataplane, _ := index.Endpoints("other", to)
		Expect(ofIngress.Localities).To(HaveLen(1))
		Expect(ofDataplane.Localities).To(BeEmpty())
	})
})
