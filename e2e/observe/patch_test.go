package observe_test

import (
	"fmt"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

const extensions = "type.googleapis.com/envoy.extensions."

// marking is an HTTP filter that adds a value to the request's header x-order.
func marking(value string) string {
	return fmt.Sprintf(`'{name: %s, typed_config: {"@type": %sfilters.http.header_mutation.v3.HeaderMutation,
		mutations: {request_mutations: [{append: {header: {key: x-order, value: %[1]s}}}]}}}'`, value, extensions)
}

func patchSpecs(m *mesh) {
	modifications := func(list string) string { return "default: {appendModifications: [" + list + "]}" }
	answer := func(port int, target string, headers ...string) func() (testbed.Answer, error) {
		return func() (testbed.Answer, error) { return testbed.Call(port, target, headers...) }
	}

	It("edits HTTP filters in order, those of the weaker policy first", func() {
		m.write(api.MeshProxyPatchType, "all", modifications(`
			{httpFilter: {operation: AddBefore, match: {origin: inbound, name: envoy.filters.http.router}, value: `+marking("c")+`}},
			{httpFilter: {operation: AddFirst, match: {listenerTags: {kuma.io/service: backend}, origin: inbound}, value: `+marking("gone")+`}}`))
		m.apply(api.MeshProxyPatchType, "backend", on("backend")+modifications(`
			{httpFilter: {operation: AddAfter, match: {name: gone}, value: `+marking("b")+`}},
			{httpFilter: {operation: AddFirst, match: {listenerName: "inbound:`+testbed.Loopback(m.inbound)+`"}, value: `+marking("a")+`}},
			{httpFilter: {operation: Remove, match: {name: gone}}},
			{httpFilter: {operation: Patch, match: {name: c}, jsonPatches: [{op: replace, path: /mutations/requestMutations/0/append/header/value, value: d}]}}`))
		for _, port := range []int{m.toBackend, m.inbound} { // with and without mesh TLS
			Expect(call(port, "GET /").Header["X-Order"]).To(Equal([]string{"a", "b", "d"}))
		}
	})

	It("adds a listener and a cluster, and removes a listener", func() {
		port, other := bed.Port(), testbed.StartBackend("other")
		m.apply(api.MeshProxyPatchType, "web", on("web")+modifications(fmt.Sprintf(`
			{cluster: {operation: Add, value: '{name: other, load_assignment: {cluster_name: other,
				endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: %d}}}}]}]}}'}},
			{listener: {operation: Add, value: '{name: extra, address: {socket_address: {address: 127.0.0.1, port_value: 1}}, filter_chains: [{}]}'}},
			{listener: {operation: Patch, match: {origin: mesh-proxy-patch}, value: '{address: {socket_address: {port_value: %d}}}'}},
			{networkFilter: {operation: AddLast, match: {listenerName: extra},
				value: '{name: tcp, typed_config: {"@type": %sfilters.network.tcp_proxy.v3.TcpProxy, stat_prefix: extra, cluster: other}}'}},
			{listener: {operation: Remove, match: {tags: {kuma.io/service: backend}}}},
			{cluster: {operation: Remove, match: {name: backend}}}`, other.Port, port, extensions)))
		Eventually(answer(port, "GET /")).Should(HaveField("Backend", "other"))
		Eventually(func() error { _, err := testbed.Call(m.toBackend, "GET /"); return err }).Should(MatchError(ContainSubstring("refused")))
		Eventually(m.web.Page).WithArguments("/clusters").ShouldNot(ContainSubstring("service:backend"))
	})

	It("edits clusters, virtual hosts and a TCP proxy by Kuma's names, without a drain", func() {
		useKept, edits := keptConnection(m.toDB), m.listenerEdits()
		m.apply(api.MeshProxyPatchType, "web", on("web")+modifications(`
			{cluster: {operation: Patch, match: {name: backend, origin: outbound}, value: 'max_requests_per_connection: 1'}},
			{virtualHost: {operation: Patch, match: {name: backend, routeConfigurationName: "outbound:backend"},
				jsonPatches: [{op: add, path: /responseHeadersToAdd/-, value: {header: {key: x-patched, value: "yes"}}}]}},
			{networkFilter: {operation: Patch, match: {name: envoy.filters.network.tcp_proxy},
				value: '{typed_config: {"@type": `+extensions+`filters.network.tcp_proxy.v3.TcpProxy, stat_prefix: patched}}'}}`))
		Eventually(answer(m.toBackend, "GET /")).Should(HaveField("Response", HaveKey("X-Patched")))
		Eventually(func() float64 { call(m.toBackend, "GET /"); return m.web.Stat(`backend.*upstream_cx_max_requests`) }).Should(BeNumerically(">", 0))
		Eventually(func() float64 { call(m.toDB, "GET /"); return m.web.Stat(`^tcp.patched.downstream_cx_total`) }).Should(BeNumerically(">", 0))
		useKept()
		Expect(m.listenerEdits()).To(Equal(edits))
		Expect(m.zone.Proxy("web")().Problems).To(BeEmpty())
	})

	It("replaces a virtual host", func() {
		m.apply(api.MeshProxyPatchType, "backend", on("backend")+modifications(`
			{virtualHost: {operation: Remove, match: {name: backend}}},
			{virtualHost: {operation: Add, match: {origin: inbound}, value: '{name: teapot, domains: ["*"], routes: [{match: {prefix: /}, direct_response: {status: 418}}]}'}}`))
		Eventually(answer(m.toBackend, "GET /")).Should(HaveField("Status", http.StatusTeapot))
	})

	It("passes a check if a match hits on some of the proxies, and not if it hits on none", func() {
		check := func(flags ...string) testbed.Result {
			return m.zone.Kdsctl(append([]string{"check", "meshproxypatch", "all", "-m", "shop"}, flags...)...)
		}
		m.apply(api.MeshProxyPatchType, "all", modifications(`{cluster: {operation: Patch, match: {name: backend}, value: "connect_timeout: 3s"}}`))
		Expect(check()).To(testbed.Exit(0, "followed to"))
		Expect(check("--proxy", "backend")).To(testbed.Exit(1, "FAIL.*matches nothing"))
		m.apply(api.MeshProxyPatchType, "all", modifications(`{cluster: {operation: Remove, match: {name: absent}}}`))
		Expect(check()).To(testbed.Exit(1, "FAIL.*matches nothing on any proxy"))
	})

	It("reports a match that hits nothing, and keeps the configuration when a patch fails", func() {
		m.apply(api.MeshProxyPatchType, "web", on("web")+modifications(`{cluster: {operation: Remove, match: {name: "outbound:passthrough:ipv4"}}}`))
		Expect(m.zone.Proxy("web")().Problems).To(ConsistOf("meshproxypatch/web: spec.default.appendModifications[0] matches nothing"))
		m.write(api.MeshProxyPatchType, "web", on("web")+modifications(`
			{listener: {operation: Remove}}, {cluster: {operation: Patch, jsonPatches: [{op: add, path: /connectTimeot, value: 1s}]}}`))
		Eventually(m.zone.Proxy("web")).Should(HaveField("State", rest.Rejected))
		Expect(m.zone.Kdsctl("proxy", "list", "-m", "shop").OK()).To(MatchRegexp(`appendModifications\[1\].*connectTimeot`))
		Expect(call(m.toBackend, "GET /").Status).To(Equal(http.StatusOK))
	})
}
