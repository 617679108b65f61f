package rawconfig_test

import (
	"fmt"
	"strings"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/internal/rawconfig"
)

var _ = Describe("a filter chain", func() {
	const extensions = "type.googleapis.com/envoy.extensions."
	chain := func(host, answer, file string) string {
		return fmt.Sprintf(`{"filter_chain_match": {"server_names": %q},
			"filters": {"name": "http", "typed_config": {"@type": "%sfilters.network.http_connection_manager.v3.HttpConnectionManager", "stat_prefix": "a",
				"http_filters": {"name": "router", "typed_config": {"@type": "%[2]sfilters.http.router.v3.Router"}},
				"route_config": {"name": "local", "virtual_hosts": {"name": "a", "domains": "*", "routes": {"match": {"prefix": "/"}, "direct_response": {"status": %s}}}}}},
			"transport_socket": {"name": "tls", "typed_config": {"@type": "%[2]stransport_sockets.tls.v3.DownstreamTlsContext", "common_tls_context": {
				"tls_certificates": {"private_key": {"filename": %[4]q}}, "validation_context": {"trusted_ca": {"filename": %[4]q}}}}}}`, host, extensions, answer, file)
	}
	compile := func(chains ...string) (*rawconfig.Config, []*listenerv3.FilterChain) {
		GinkgoHelper()
		config, problems := rawconfig.Compile([]byte(`{"listeners": [{"name": "l", "address": {"pipe": {"path": "/l"}}, "filter_chains": [` + strings.Join(chains, ",") + `]}]}`))
		Expect(problems).To(BeEmpty())
		return config, config.Resources[envoyproto.Listener][0].Message.(*listenerv3.Listener).GetFilterChains()
	}

	It("stays as it is, and so does not drain, when its routes, its certificates or its neighbours change", func() {
		_, before := compile(chain("a.test", "200", "/one"))
		_, after := compile(chain("b.test", "200", "/one"), chain("a.test", "404", "/two"))
		Expect(proto.Equal(before[0], after[1])).To(BeTrue())
	})

	It("names its own routes and secrets, whatever their author called them", func() {
		config, chains := compile(chain("a.test", "200", "/one"), chain("b.test", "404", "/two"))
		var served []envoyproto.Reference
		for _, typ := range []envoyproto.Type{envoyproto.Route, envoyproto.Secret} {
			for _, r := range config.Resources[typ] {
				Expect(served).NotTo(ContainElement(envoyproto.Reference{Type: typ, Name: r.Name}))
				served = append(served, envoyproto.Reference{Type: typ, Name: r.Name})
			}
		}
		Expect(append(envoyproto.References(chains[0]), envoyproto.References(chains[1])...)).To(And(HaveLen(6), ConsistOf(served)))
	})
})
