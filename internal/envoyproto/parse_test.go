package envoyproto_test

import (
	"strings"

	xdstypev3 "github.com/cncf/xds/go/xds/type/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/internal/envoyproto"
)

const managerType = "type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager"

var _ = Describe("Parse", func() {
	DescribeTable("reads what Envoy reads", func(text, canonical string) {
		var got, want clusterv3.Cluster
		Expect(envoyproto.Parse([]byte(text), &got)).To(BeEmpty())
		Expect(protojson.Unmarshal([]byte(canonical), &want)).To(Succeed())
		Expect(proto.Equal(&got, &want)).To(BeTrue(), "got %v", &got)
	},
		Entry("an enum in lower case", "type: strict_dns", `{"type": "STRICT_DNS"}`),
		Entry("an enum by number", "type: 1", `{"type": "STRICT_DNS"}`),
		Entry("one value for a list", "circuit_breakers: {thresholds: {max_retries: 2}}", `{"circuit_breakers": {"thresholds": [{"max_retries": 2}]}}`),
		Entry("a duration as an object", "connect_timeout: {seconds: 5}", `{"connect_timeout": "5s"}`),
		Entry("a duration in milliseconds", "connectTimeout: 250ms", `{"connect_timeout": "0.25s"}`),
		Entry("a wrapper as an object", "per_connection_buffer_limit_bytes: {value: 0x10}", `{"per_connection_buffer_limit_bytes": 16}`),
		Entry("an exponent", `{"per_connection_buffer_limit_bytes": 1e3}`, `{"per_connection_buffer_limit_bytes": 1000}`),
		Entry("yes", "respect_dns_ttl: yes", `{"respect_dns_ttl": true}`),
		Entry("a number as text", "alt_stat_name: 1.10", `{"alt_stat_name": "1.10"}`),
		Entry("null", "circuit_breakers:", `{}`),
		Entry("nothing", "", `{}`),
		Entry("anchors under an ignored key", "!ignore a: &n x\nname: *n", `{"name": "x"}`),
		Entry("a surrogate pair", `{"name": "\ud83d\ude00"}`, `{"name": "😀"}`),
		Entry("metadata", "metadata: {filter_metadata: {a: {b: [1, true, '2']}}}", `{"metadata": {"filter_metadata": {"a": {"b": [1, true, "2"]}}}}`),
		Entry("a TypedStruct of a known type",
			"transport_socket: {typed_config: {'@type': a/udpa.type.v1.TypedStruct, type_url: a/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext, value: {sni: x}}}",
			`{"transport_socket": {"typed_config": {"@type": "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext", "sni": "x"}}}`),
	)

	DescribeTable("names the field and the cause", func(text, message string) {
		Expect(envoyproto.Parse([]byte(text), &listenerv3.Listener{}).Err()).To(MatchError(ContainSubstring(message)))
	},
		Entry(nil, "addrss: {}", `addrss: Listener has no such field; did you mean "address"?`),
		Entry(nil, "address: {socket_address: {port_value: -1}}", "address.socket_address.port_value: must be an integer from 0"),
		Entry(nil, "address: {pipe: {}, socket_address: {}}", "address.socket_address: must not be set together with pipe"),
		Entry(nil, "drain_type: defaul", `did you mean "DEFAULT"?`),
		Entry(nil, "listener_filters_timeout: 5", "listener_filters_timeout: must be a duration"),
		Entry(nil, "name: a\nname: b", "name: is set twice"),
		Entry(nil, "name: [a]", "name: must be a single value, not a list"),
		Entry(nil, "filter_chains: [{filters: [{typed_config: {a: b}}]}]", "filter_chains[0].filters[0].typed_config.@type: is required"),
		Entry(nil, "filter_chains: [{filters: [{typed_config: {'@type': "+managerType+"r}}]}]", "HttpConnectionManagerr; did you mean"),
		Entry(nil, "filter_chains: [{filters: [{typed_config: {'@type': a/envoy.config.filter.network.tcp_proxy.v2.TcpProxy}}]}]", "v2 API"),
		Entry(nil, "a: b\n c: d", "is not valid YAML near its line 2"),
		Entry(nil, "a: &a [*a]", "limit"),
		Entry(nil, strings.Repeat("[", 200)+strings.Repeat("]", 200), "limit of 100 levels"),
	)

	It("carries an extension that is not linked as a TypedStruct, and says so", func() {
		const url = "type.googleapis.com/envoy.extensions.filters.network.direct_response.v3.Config"
		var filter listenerv3.Filter
		problems := envoyproto.Parse([]byte("typed_config: {'@type': "+url+", response: {inline_string: hi}}"), &filter)
		Expect(problems).To(ConsistOf(And(HaveField("Warning", true), HaveField("Field", "typed_config.@type"))))
		Expect(problems.Err()).To(Succeed())
		var carried xdstypev3.TypedStruct
		Expect(filter.GetTypedConfig().UnmarshalTo(&carried)).To(Succeed())
		Expect(carried.GetTypeUrl()).To(Equal(url))
		Expect(protojson.Marshal(carried.GetValue())).To(MatchJSON(`{"response": {"inline_string": "hi"}}`))
	})
})

var _ = Describe("Validate", func() {
	It("finds every broken rule, inside an Any too", func() {
		var listener listenerv3.Listener
		Expect(envoyproto.Parse([]byte(`
address: {socket_address: {address: 127.0.0.1, port_value: 70000}}
listener_filters_timeout: -1s
filter_chains:
- filters:
  - name: http
    typed_config:
      "@type": `+managerType+`
      route_config:
        virtual_hosts:
        - name: all
          domains: "*"
          routes: [{match: {safe_regex: {regex: "("}}}]
`), &listener)).To(BeEmpty())
		const manager = "filter_chains[0].filters[0].typed_config."
		Expect(envoyproto.Validate(&listener)).To(ConsistOf(
			MatchError("address.socket_address.port_value: must be less than or equal to 65535"),
			MatchError("listener_filters_timeout: must not be negative"),
			MatchError(manager+"stat_prefix: is required"),
			MatchError(HavePrefix(manager+"route_config.virtual_hosts[0].routes[0]: needs one of route, redirect")),
			MatchError(manager+"route_config.virtual_hosts[0].routes[0].match.safe_regex.regex: is not a regular expression: missing closing )"),
		))
	})

	It("passes a valid message", func() {
		Expect(envoyproto.Validate(&clusterv3.Cluster{Name: "a"})).To(BeEmpty())
	})
})
