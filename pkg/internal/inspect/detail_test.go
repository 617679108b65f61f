package inspect_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/inspect"
	"github.com/kds-mesh/kds/store/memory"
)

func TestInspect(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "inspect")
}

func timeout(value string) string {
	return `{type: MeshTimeout, name: t, spec: {rules: [{default: {connectionTimeout: ` + value + `}}]}}`
}

var _ = DescribeTable("Detail looks for a policy's cluster in the dump", func(section, value string, missing int) {
	web := api.Key{Type: api.DataplaneType, Mesh: "default", Name: "web"}
	s := memory.New(api.NewTypes())
	fixture.Put(s, timeout(value), `{type: Dataplane, name: web, networking: {address: 10.0.0.1, inbound: [{port: 80, servicePort: 8080, tags: {kuma.io/service: web}}]}}`)
	running, err := inspect.Render(s.Snapshot(), web)
	Expect(running.Clusters, err).To(HaveLen(1))
	fixture.Put(s, timeout("2s"))

	question := inspect.Question{About: rest.Cause{Key: api.Key{Type: api.MeshTimeoutType, Mesh: "default", Name: "t"}, Zone: "east"}}
	detail := inspect.Detail(s.Snapshot(), web, question, inspect.Evidence{
		Dump:  fmt.Appendf(nil, `{"configs": [{%q: [{"cluster": %s}]}]}`, section, running.Clusters[0]),
		Stats: []byte("cluster_manager.cds.update_rejected: 2\ncluster.by-dns.update_success: 7\n"),
	})
	Expect(detail.Effect).To(And(HaveField("Resources", HaveLen(1)), HaveField("Missing", HaveLen(missing))))
	Expect(detail.Types[0]).To(HaveField("Rejected", uint64(2)))
	Expect(detail.Types[1]).To(HaveField("Succeeded", uint64(0)))
},
	Entry("and finds it", "dynamic_active_clusters", "2s", 0),
	Entry("and takes no older version", "dynamic_active_clusters", "1s", 1),
	Entry("and takes none that is warming", "dynamic_warming_clusters", "2s", 1),
	Entry("and takes no static one", "static_clusters", "2s", 1),
)

var _ = It("Render shows no credential, whether or not kds knows its extension and Envoy marks it", func() {
	s := memory.New(api.NewTypes())
	fixture.Put(s, `{type: Dataplane, name: edge, networking: {address: 10.0.0.1}}`,
		`{type: EnvoyConfig, name: edge, spec: {targetRef: {kind: Dataplane, name: edge}, clusters: [{name: c, type: STATIC,
			health_checks: [{timeout: 1s, interval: 1s, healthy_threshold: 1, unhealthy_threshold: 1,
				http_health_check: {path: /shown, request_headers_to_add: [{header: {key: Authorization, value: sesame}}]}}],
			typed_extension_protocol_options: {a: {"@type": type.googleapis.com/envoy.extensions.filters.http.api_key_auth.v3.ApiKeyAuth,
				credentials: [{key: sesame, client: c}], key_sources: [{header: x-shown}]}}}]}}`)
	rendered, err := inspect.Render(s.Snapshot(), api.Key{Type: api.DataplaneType, Mesh: "default", Name: "edge"})
	Expect(fmt.Sprintf("%s", rendered.Clusters), err).To(And(ContainSubstring("/shown"), ContainSubstring("x-shown"), Not(ContainSubstring("sesame"))))
})
