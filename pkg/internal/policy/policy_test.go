package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

const (
	web = `{type: Dataplane, name: web, labels: {app: web}, networking: {address: 10.0.0.1,
		inbound: [{name: main, port: 80, servicePort: 8080, tags: {kuma.io/service: web, kuma.io/protocol: http, tier: front}}],
		outbound: [{port: 1, tags: {kuma.io/service: backend}}, {port: 2, backendRef: {kind: MeshService, name: backend, port: 80}}]}}`
	backendService = `{type: MeshService, name: backend, labels: {team: a}, spec: {selector: {dataplaneTags: {kuma.io/service: backend}},
		ports: [{name: api, port: 80, targetPort: main, appProtocol: http}]}}`

	// The listeners of web.
	inbound, byTag, byRef = 0, 1, 2

	fromGlobal = "kuma.io/origin: global"
)

func backend(name, address, more string) string {
	return fmt.Sprintf(`{type: Dataplane, name: %s, networking: {address: %s, inbound: [
		{name: main, port: 9000, tags: {kuma.io/service: backend, kuma.io/protocol: http, version: %[1]s}, %[3]s}]}}`, name, address, more)
}

// timeout is a MeshTimeout whose request timeout shows whether it won.
func timeout(name, labels, target, to string, seconds int) string {
	return fmt.Sprintf("{type: MeshTimeout, name: %s, labels: {%s}, spec: {targetRef: {%s}, to: [{targetRef: {%s}, default: {http: {requestTimeout: %ds}}}]}}",
		name, labels, target, to, seconds)
}

func httpRoute(name, labels, rules string) string {
	return fmt.Sprintf("{type: MeshHTTPRoute, name: %s, labels: {%s}, spec: {to: [{targetRef: {kind: MeshService, name: backend}, rules: [%s]}]}}", name, labels, rules)
}

var _ = Describe("Index", func() {
	var (
		s     store.Store
		index *policy.Index
	)
	BeforeEach(func() {
		s, index = memory.New(api.NewTypes()), policy.NewIndex()
		fixture.Put(s, web, backendService, backend("v1", "10.0.1.1", ""), backend("v2", "10.0.1.2", ""))
	})
	build := func(documents ...string) *plain.Proxy {
		fixture.Put(s, documents...)
		index.Update(s.Snapshot())
		proxy, _ := index.Build(api.Key{Type: api.DataplaneType, Mesh: "default", Name: "web"})
		return proxy
	}
	const mesh, service = "kind: Mesh", "kind: MeshService, name: backend"

	DescribeTable("selects",
		func(document string, applies ...int) {
			var affected []int
			for i, listener := range build(document).Listeners {
				if listener.HTTP.Routes[0].Timeout == time.Second {
					affected = append(affected, i)
				}
			}
			Expect(affected).To(ConsistOf(applies))
		},
		Entry("the whole mesh", timeout("t", "", mesh, mesh, 1), byTag, byRef),
		Entry("a Dataplane by label", timeout("t", "", "kind: Dataplane, labels: {app: web}", mesh, 1), byTag, byRef),
		Entry("not one with other labels", timeout("t", "", "kind: Dataplane, labels: {app: web, more: x}", mesh, 1)),
		Entry("a Dataplane by name", timeout("t", "", "kind: Dataplane, name: web", mesh, 1), byTag, byRef),
		Entry("not by name from the global", timeout("t", fromGlobal, "kind: Dataplane, name: web", mesh, 1)),
		Entry("by display name from the global", timeout("t", fromGlobal, "kind: Dataplane, labels: {kuma.io/display-name: web}", mesh, 1), byTag, byRef),
		Entry("by inbound tags", timeout("t", "", "kind: MeshSubset, tags: {tier: front}", mesh, 1), byTag, byRef),
		Entry("by service tag", timeout("t", "", "kind: MeshServiceSubset, name: web, tags: {tier: '*'}", mesh, 1), byTag, byRef),
		Entry("not a sidecar for gateways", timeout("t", "", "kind: Mesh, proxyTypes: [Gateway]", mesh, 1)),
		Entry("nothing as a shadow", timeout("t", "kuma.io/effect: shadow", mesh, mesh, 1)),
		Entry("nothing outside a consumer's namespace", timeout("t", "kuma.io/policy-role: consumer, k8s.kuma.io/namespace: shop", mesh, mesh, 1)),
		Entry("a destination by name", timeout("t", "", mesh, service, 1), byTag, byRef),
		Entry("only the service tag by a name from the global", timeout("t", fromGlobal, mesh, service, 1), byTag),
		Entry("a MeshService by labels from the global", timeout("t", fromGlobal, mesh, "kind: MeshService, labels: {team: a}", 1), byRef),
		Entry("a port by its name", timeout("t", "", mesh, "kind: MeshService, labels: {team: a}, sectionName: api", 1), byRef),
		Entry("not another port", timeout("t", "", mesh, "kind: MeshService, labels: {team: a}, sectionName: admin", 1)),
		Entry("inbounds by from", "{type: MeshTimeout, name: t, spec: {from: [{targetRef: {kind: Mesh}, default: {http: {requestTimeout: 1s}}}]}}", inbound),
	)

	DescribeTable("keeps a producer to the services of its zone and namespace", func(labels, name string, applies ...int) {
		var affected []int
		for i, listener := range build(
			`{type: MeshService, name: api.bank, labels: {kuma.io/display-name: api, k8s.kuma.io/namespace: bank}, spec: {ports: [{port: 80, appProtocol: http}]}}`,
			strings.Replace(web, "name: backend,", "labels: {k8s.kuma.io/namespace: bank},", 1),
			timeout("t", "kuma.io/policy-role: producer, "+labels, mesh, "kind: MeshService, name: "+name, 1),
		).Listeners {
			if listener.HTTP.Routes[0].Timeout == time.Second {
				affected = append(affected, i)
			}
		}
		Expect(affected).To(ConsistOf(applies))
	},
		Entry("by the tag of its own service", "k8s.kuma.io/namespace: bank", "api_bank_svc_80", byRef),
		Entry("not by that of another namespace", "k8s.kuma.io/namespace: shop", "api_bank_svc_80"),
		Entry("not by that of another zone", fromGlobal+", k8s.kuma.io/namespace: bank, kuma.io/zone: west", "api_bank_svc_80"),
		Entry("not by a tag from outside Kubernetes", "k8s.kuma.io/namespace: shop", "backend"),
	)

	DescribeTable("lets the stronger policy win, whatever the names",
		func(weaker, stronger string) {
			Expect(build(weaker, stronger).Listeners[byRef].HTTP.Routes[0].Timeout).To(Equal(2 * time.Second))
		},
		Entry("by kind", timeout("a", "", mesh, service, 1), timeout("z", fromGlobal, "kind: Dataplane", mesh, 2)),
		Entry("a name over labels", timeout("a", "", "kind: Dataplane, labels: {app: web}", mesh, 1), timeout("z", "", "kind: Dataplane, name: web", mesh, 2)),
		Entry("the zone over the global", timeout("a", fromGlobal, mesh, "kind: MeshService, labels: {team: a}", 1), timeout("z", "", mesh, mesh, 2)),
		Entry("by role", timeout("a", "", mesh, service, 1), timeout("z", "kuma.io/policy-role: consumer", mesh, mesh, 2)),
		Entry("a service over the mesh", timeout("a", "", mesh, mesh, 1), timeout("z", "", mesh, service, 2)),
		Entry("a port over its service", timeout("a", "", mesh, service, 1), timeout("z", "", mesh, service+", sectionName: api", 2)),
		Entry("the earlier name at last", timeout("z", "", mesh, mesh, 1), timeout("a", "", mesh, mesh, 2)),
	)

	It("merges timeouts field by field", func() {
		proxy := build(timeout("z", "", mesh, mesh, 1), `{type: MeshTimeout, name: a, spec: {to: [
			{targetRef: {kind: Mesh}, default: {connectionTimeout: 1s, idleTimeout: 0s}}, {targetRef: {kind: Mesh}, default: {connectionTimeout: 2s}}]}}`)
		Expect(proxy.Listeners[byTag].HTTP.Routes[0].Timeout).To(Equal(time.Second))
		Expect(proxy.Clusters).To(ContainElement(plain.Cluster{
			Destination: plain.ToTagged(plain.HTTP, map[string]string{"kuma.io/service": "backend"}), ConnectTimeout: 2 * time.Second,
		}))
	})

	It("merges rules with equal matches, and keeps the others of both", func() {
		const api = "matches: [{path: {type: PathPrefix, value: /api}}]"
		routes := build(
			httpRoute("weak", fromGlobal, "{"+api+`, default: {backendRefs: [{kind: MeshServiceSubset, name: backend, tags: {version: v1}}],
				filters: [{type: URLRewrite, urlRewrite: {hostname: weak.test}}]}}, {matches: [{method: GET}], default: {}}`),
			httpRoute("strong", "", "{"+api+", default: {backendRefs: [{kind: MeshServiceSubset, name: backend, tags: {version: v2}}]}}"),
		).Listeners[byTag].HTTP.Routes
		Expect(routes).To(HaveExactElements(HaveField("Name", "strong"), HaveField("Name", "weak"), HaveField("Name", "")))
		Expect(routes[0]).To(And(HaveField("Host", "weak.test"), HaveField("Backends", ConsistOf(HaveField("To.String()", "http:service:backend;version=v2")))))
	})

	DescribeTable("says what it leaves out",
		func(document, problem string) {
			Expect(build(document).Problems).To(ContainElement(ContainSubstring(problem)))
		},
		Entry("a backend that is not there", httpRoute("r", "", "{matches: [{}], default: {backendRefs: [{kind: MeshService, name: gone, port: 80}]}}"), "there is no MeshService gone"),
		Entry("a port that is not there", httpRoute("r", "", "{matches: [{}], default: {backendRefs: [{kind: MeshService, name: backend, port: 81}]}}"), "no such port; it has [80/api]"),
		Entry("a name from the global", httpRoute("r", fromGlobal, "{matches: [{}], default: {backendRefs: [{kind: MeshService, name: backend, port: 80}]}}"), "use labels"),
		Entry("a match that is hidden", httpRoute("r", "", "{matches: [{path: {type: PathPrefix, value: /}}, {method: GET}], default: {}}"), "is never reached"),
	)

	It("gives two inbounds on one port the policies of both", func() {
		proxy := build(`{type: Dataplane, name: web, networking: {address: 10.0.0.1, inbound: [
			{port: 80, servicePort: 8080, tags: {kuma.io/service: web}}, {port: 80, servicePort: 8080, tags: {kuma.io/service: admin}}]}}`,
			"{type: MeshTimeout, name: t, spec: {targetRef: {kind: MeshService, name: admin}, from: [{targetRef: {kind: Mesh}, default: {idleTimeout: 7s}}]}}")
		Expect(proxy.Listeners).To(ConsistOf(HaveField("TCP.IdleTimeout", 7*time.Second)))
	})

	It("takes no protocol from an inbound that is ignored", func() {
		proxy := build(`{type: Dataplane, name: idle, networking: {address: 10.0.1.9, inbound: [{port: 1, state: Ignored, tags: {kuma.io/service: backend}}]}}`)
		Expect(proxy.Listeners[byTag].HTTP).NotTo(BeNil())
	})

	It("makes endpoints of the ready inbounds that have an IP address", func() {
		proxy := build(backend("down", "10.0.1.3", "state: NotReady"), backend("sick", "10.0.1.4", "health: {ready: false}"), backend("named", "db.test", ""))
		for _, listener := range proxy.Listeners[byTag:] {
			addresses, _ := index.Endpoints("default", listener.HTTP.Routes[0].Backends[0].To)
			Expect(addresses.Localities[0].Endpoints).To(Equal([]plain.Endpoint{{Host: "10.0.1.1", Port: 9000, Weight: 1}, {Host: "10.0.1.2", Port: 9000, Weight: 1}}))
			addresses, _ = index.Endpoints("other", listener.HTTP.Routes[0].Backends[0].To)
			Expect(addresses.Localities).To(BeEmpty())
		}
	})

	It("sends no calls to a lost proxy whose socket another has", func() {
		labelled := func(document, labels string) string {
			return strings.Replace(document, "networking:", "labels: {"+labels+"}, networking:", 1)
		}
		const lost = "kds/presence: lost"
		to := build(labelled(backend("v1", "10.0.1.1", ""), lost), labelled(backend("v2", "10.0.1.2", ""), lost)).Listeners[byTag].HTTP.Routes[0].Backends[0].To
		endpoints, topics := index.Endpoints("default", to)
		Expect(endpoints.Localities[0].Endpoints).To(HaveLen(2))

		const shop = "{type: Dataplane, mesh: other, name: %s, networking: {address: %s, inbound: [{port: %d, tags: {kuma.io/service: shop}}]}}"
		fixture.Put(s, fmt.Sprintf(shop, "beside", "10.0.1.2", 9001))
		Expect(index.Update(s.Snapshot())).NotTo(ContainElement(BeElementOf(topics)))
		for _, labels := range []string{"", lost} {
			fixture.Put(s, labelled(fmt.Sprintf(shop, "heir", "10.0.1.1", 9000), labels))
			Expect(index.Update(s.Snapshot())).To(ContainElement(BeElementOf(topics)))
			endpoints, topics = index.Endpoints("default", to)
			Expect(endpoints.Localities[0].Endpoints).To(ConsistOf(HaveField("Host", "10.0.1.2")))
		}
	})

	It("gives a port for metrics to the oldest proxy at an address that asks for it", func() {
		metric := func(target string, port int) string {
			return fmt.Sprintf("{type: MeshMetric, name: port-%d, spec: {targetRef: {%s}, default: {backends: [{type: Prometheus, prometheus: {port: %[1]d}}]}}}", port, target)
		}
		younger := api.Key{Type: api.DataplaneType, Mesh: "default", Name: "younger"}
		Expect(build(backend(younger.Name, "10.0.0.1", ""), metric(mesh, 5670)).Metrics.Ports).To(HaveLen(1))
		proxy, topics := index.Build(younger)
		Expect(proxy.Metrics).To(BeNil())
		Expect(proxy.Problems).To(ConsistOf(ContainSubstring("dataplane/web has the same address")))

		fixture.Put(s, metric("kind: Dataplane, labels: {app: web}", 5671))
		Expect(index.Update(s.Snapshot())).To(ContainElement(BeElementOf(topics)))
		proxy, topics = index.Build(younger)
		Expect(proxy.Metrics.Ports).To(HaveLen(1))

		fixture.Put(s, strings.Replace(web, "app: web", "app: other", 1))
		Expect(index.Update(s.Snapshot())).To(ContainElement(BeElementOf(topics)))
		build(strings.NewReplacer("app: web", "app: other", "address:", "advertisedAddress: 192.0.2.1, address:").Replace(web))
		proxy, _ = index.Build(younger)
		Expect(proxy.Metrics.Ports).To(HaveLen(1))
	})

	DescribeTable("marks a proxy for rebuilding only when a change may concern it",
		func(document string, concerned bool) {
			index.Update(s.Snapshot())
			_, topics := index.Build(api.Key{Type: api.DataplaneType, Mesh: "default", Name: "web"})
			fixture.Put(s, document)
			changed := index.Update(s.Snapshot())
			Expect(slices.ContainsFunc(changed, func(topic policy.Topic) bool { return slices.Contains(topics, topic) })).To(Equal(concerned))
		},
		Entry("a mesh-wide policy", timeout("t", "", mesh, mesh, 1), true),
		Entry("a policy to its service", timeout("t", "", mesh, service, 1), true),
		Entry("a policy to another service", timeout("t", "", mesh, "kind: MeshService, name: other", 1), false),
		Entry("a policy for other proxies", timeout("t", "", "kind: Dataplane, labels: {app: other}", mesh, 1), false),
		Entry("a new instance", backend("v3", "10.0.1.3", ""), false),
		Entry("an instance of another protocol", backend("v3", "10.0.1.3", "protocol: tcp"), true),
		Entry("another service", "{type: MeshService, name: other, spec: {}}", false),
		Entry("its service's ports", "{type: MeshService, name: backend, labels: {team: a}, spec: {ports: [{port: 81}]}}", true),
	)
})
