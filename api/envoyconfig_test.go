package api_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
)

var _ = Describe("an EnvoyConfig", func() {
	const (
		extensions = "type.googleapis.com/envoy.extensions."
		router     = `{name: router, typed_config: {"@type": ` + extensions + `filters.http.router.v3.Router}}`
		socket     = `address: {socket_address: {address: 127.0.0.1, port_value: 80}}`
		filter     = "spec.listeners[0].filter_chains[0].filters[0].typed_config."
		tlsContext = "spec.clusters[0].transport_socket.typed_config.common_tls_context."
	)
	spec := func(members string) string { return `targetRef: {kind: Mesh}, ` + members }
	listener := func(typ, settings string) string {
		return `listeners: [{name: l, ` + socket + `, filter_chains: [{filters: [{name: f, typed_config: {"@type": ` + extensions + typ + `, ` + settings + `}}]}]}]`
	}
	http := func(settings string) string {
		return listener("filters.network.http_connection_manager.v3.HttpConnectionManager", `stat_prefix: s, `+settings)
	}
	routed := func(hosts string) string {
		return http(`http_filters: [` + router + `], route_config: {virtual_hosts: [` + hosts + `]}`)
	}
	route := func(action string) string {
		return routed(`{name: h, domains: ["*"], routes: [{match: {prefix: /}, route: {`+action+`}}]}`) + `, clusters: [{name: backend, type: STRICT_DNS}]`
	}
	tls := func(common string) string {
		return `clusters: [{name: c, type: STRICT_DNS, transport_socket: {name: tls, typed_config: {"@type": ` + extensions +
			`transport_sockets.tls.v3.UpstreamTlsContext, common_tls_context: {` + common + `}}}}]`
	}

	DescribeTable("is refused for one reason", func(members, field, cause string) {
		Expect(problemsOf(api.EnvoyConfigType, spec(members)).Of(api.Invalid)).To(ConsistOf(problemAt(field, cause)))
	},
		func(_, _, cause string) string { return cause },
		Entry(nil, route(`cluster: bakend`), filter+"route_config.virtual_hosts[0].routes[0].route.cluster", `no cluster "bakend" under clusters; did you mean "backend"?`),
		Entry(nil, route(`weighted_clusters: {clusters: [{name: a, weight: 1}]}`), filter+"route_config.virtual_hosts[0].routes[0].route.weighted_clusters.clusters[0].name", `no cluster "a"`),
		Entry(nil, route(`cluster: backend, request_mirror_policies: [{cluster: b}]`), filter+"route_config.virtual_hosts[0].routes[0].route.request_mirror_policies[0].cluster", `no cluster "b"`),
		Entry(nil, listener("filters.network.tcp_proxy.v3.TcpProxy", `stat_prefix: s, cluster: c`), filter+"cluster", `no cluster "c"`),
		Entry(nil, `clusters: [{name: a, cluster_type: {name: x, typed_config: {"@type": `+extensions+`clusters.aggregate.v3.ClusterConfig, clusters: [d]}}}]`,
			"spec.clusters[0].cluster_type.typed_config", `no cluster "d"`),
		Entry(nil, http(`http_filters: [`+router+`], rds: {route_config_name: r}`), filter+"rds.route_config_name", `no route configuration "r" under routes`),
		Entry(nil, `clusters: [{name: c, type: EDS}]`, "spec.clusters[0].name", `no load assignment "c" under endpoints`),
		Entry(nil, tls(`tls_certificate_sds_secret_configs: [{name: s}]`), tlsContext+"tls_certificate_sds_secret_configs[0].name", `no secret "s" under secrets`),
		Entry(nil, `clusters: [{name: c, connect_timeout: 0s}]`, "spec.clusters[0].connect_timeout", "greater than 0s"),
		Entry(nil, `clusters: [{name: c, conect_timeout: 1s}]`, "spec.clusters[0].conect_timeout", `did you mean "connect_timeout"?`),
		Entry(nil, `clusters: [{name: c}, {name: c}]`, "spec.clusters[1].name", "the name of clusters[0] too"),
		Entry(nil, `clusters: [{name: kds_zone}]`, "spec.clusters[0].name", "keeps for its own"),
		Entry(nil, `clusters: [{name: c, eds_cluster_config: {}}]`, "spec.clusters[0].eds_cluster_config", "needs type: EDS"),
		Entry(nil, `clusters: [{name: c, type: EDS}], endpoints: [{cluster_name: c, endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: a, port_value: 1}}}}]}]}]`,
			"spec.endpoints[0].endpoints[0].lb_endpoints[0].endpoint.address.socket_address.address", "STRICT_DNS"),
		Entry(nil, `clusters: [{name: c, type: EDS, backendRef: {kind: MeshService, name: b, port: 80}}]`, "spec.clusters[0].type", "must not be set with backendRef"),
		Entry(nil, `clusters: [{name: c, backendRef: {kind: MeshService, name: b, prot: 80}}]`, "spec.clusters[0].backendRef", `did you mean "port"?`),
		Entry(nil, `clusters: [{name: c, backendRef: {kind: MeshService, name: b, port: 0}}]`, "spec.clusters[0].backendRef.port", "at least 1"),
		Entry(nil, `listeners: [{`+socket+`}]`, "spec.listeners[0].name", "is required"),
		Entry(nil, `listeners: [{name: a, `+socket+`}, {name: b, address: {socket_address: {address: 0.0.0.0, port_value: 80}}}]`, "spec.listeners[1].address", "that of listeners[0] too"),
		Entry(nil, `listeners: [{name: a, `+socket+`, filter_chains: [{}, {}]}]`, "spec.listeners[0].filter_chains[1]", "not told apart"),
		Entry(nil, http(`route_config: {}, http_filters: [{name: envoy.filters.http.router}]`), filter+"http_filters[0]", "needs a typed_config"),
		Entry(nil, http(`route_config: {}, http_filters: [`+router+`, `+router+`]`), filter+"http_filters[0]", "must be the last"),
		Entry(nil, http(`route_config: {vhds: {config_source: {ads: {}}}}, http_filters: [`+router+`]`), filter+"route_config.vhds.config_source", "write this in place"),
		Entry(nil, routed(`{name: a, domains: [x]}, {name: b, domains: [X]}`), filter+"route_config.virtual_hosts[1].domains[0]", `virtual host "a" already`),
		Entry(nil, routed(`{name: a, domains: [x], routes: [{match: {prefix: /}, direct_response: {status: 200, body: {secret: key}}}]}`),
			filter+"route_config.virtual_hosts[0].routes[0].direct_response.body.secret", "a Secret can stand only in"),
		Entry(nil, tls(`tls_certificates: [{private_key: {secret: default.ca-builtin-key-ca}}]`), tlsContext+"tls_certificates[0].private_key.secret", "a key of the mesh itself"),
		Entry(nil, tls(`validation_context: {trusted_ca: {secret: dataplane-token-signing-key-default-1}}`), tlsContext+"validation_context.trusted_ca.secret", "which no proxy gets"),
	)

	It("needs a selector, since its listeners on every proxy are seldom what is meant", func() {
		Expect(problemsOf(api.EnvoyConfigType, `clusters: [{name: c, type: STRICT_DNS}]`)).To(ConsistOf(problemAt("spec.targetRef", "is required")))
	})

	DescribeTable("is taken with one warning", func(members, field, cause string) {
		Expect(problemsOf(api.EnvoyConfigType, spec(members))).To(ConsistOf(And(problemAt(field, cause), HaveField("Severity", api.Warning))))
	},
		func(_, _, cause string) string { return cause },
		Entry(nil, listener("filters.network.direct_response.v3.Config", `response: {inline_string: hi}`), filter+"@type", "kds does not know the type"),
		Entry(nil, route(`cluster: backend`)+`, routes: [{name: spare}]`, "spec.routes[0]", "nothing in this EnvoyConfig names"),
		Entry(nil, `clusters: [{name: c}]`, "spec.clusters[0]", "has no endpoints"),
		Entry(nil, http(`http_filters: [`+router+`], rds: {route_config_name: r, config_source: {path_config_source: {path: /r}}}`)+`, routes: [{name: r}]`,
			filter+"rds.config_source", "is replaced"),
	)

	It("is warned of a cluster that an unchecked extension seems to name in vain", func() {
		redis := func(cluster string) api.Problems {
			return problemsOf(api.EnvoyConfigType, spec(`clusters: [{name: cache, type: STRICT_DNS}], `+
				listener("filters.network.redis_proxy.v3.RedisProxy", `prefix_routes: {catch_all_route: {cluster: `+cluster+`}}`)))
		}
		Expect(redis("cahce")).To(ContainElement(problemAt(strings.TrimSuffix(filter, "."), `did you mean "cache"?`)))
		Expect(redis("cache")).To(HaveLen(1))
	})

	It("has a mistake placed on its line, however Envoy lets the field be spelled", func() {
		text := "\nlisteners: [{name: a, address: {socketAddress: {address: 127.0.0.1, portValue: 1}}, filterChains: {filters: {\nname: f}},\n" +
			"additionalAddresses: {address: {socketAddress: {address: 127.0.0.1,\nportValue: 70000}}}}]"
		Expect(read(api.EnvoyConfigType, spec(text)).Diagnostics()).To(ConsistOf(
			And(HaveField("Line", 2), HaveField("Reason", ContainSubstring("typed_config"))),
			And(HaveField("Line", 5), HaveField("Field", HaveSuffix("port_value"))),
		))
	})

	It("keeps every digit of a number", func() {
		text, err := api.MarshalSpec(resourceOf(api.EnvoyConfigType, spec(
			`clusters: [{name: 1.10, metadata: {filter_metadata: {a: {big: 18446744073709551615, mode: 0660}}}}]`)).Spec)
		Expect(string(text), err).To(And(ContainSubstring(`"name":1.10`), ContainSubstring(`{"big":18446744073709551615,"mode":432}`)))
	})

	DescribeTable("holds a secret only if it has one in place", func(members string, want bool) {
		Expect(resourceOf(api.EnvoyConfigType, spec(members)).HoldsSecret()).To(Equal(want))
	},
		Entry("a key", tls(`tls_certificates: [{privateKey: {inlineBytes: eA==}}]`), true),
		Entry("a key among the certificates", tls(`tls_certificates: [{certificate_chain: {inline_string: "-----BEGIN PRIVATE KEY-----"}}]`), true),
		Entry("a token", `secrets: [{name: s, generic_secret: {secret: {inline_string: x}}}]`, true),
		Entry("a password in an unchecked extension", listener("filters.network.redis_proxy.v3.RedisProxy", `downstream_auth_password: {inline_string: x}`), true),
		Entry("an API key", listener("filters.http.api_key_auth.v3.ApiKeyAuth", `credentials: [{key: k, client: c}]`), true),
		Entry("a key in a file", tls(`tls_certificates: [{private_key: {filename: /k}, certificate_chain: {inline_string: c}}]`), false),
		Entry("a key in a Secret", tls(`tls_certificates: [{private_key: {secret: k}}]`), false),
	)

	It("quotes no key in a refusal", func() {
		for _, key := range []string{`{inline_bytes: "c2VzYW1l!"}`, `c2VzYW1l`, `{inline_string: [c2VzYW1l]}`} {
			diagnostics := read(api.EnvoyConfigType, spec(tls(`tls_certificates: [{private_key: `+key+`}]`))).Diagnostics()
			Expect(diagnostics).To(HaveLen(1))
			Expect(strings.Contains(diagnostics[0].Annotated(), "c2VzYW1l")).To(BeFalse(), key)
		}
	})
})
