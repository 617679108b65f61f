package policy_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/store/memory"
)

var _ = DescribeTable("Provenance says which policy set each field", func(documents []string, wanted ...string) {
	s, index := memory.New(api.NewTypes()), policy.NewIndex()
	fixture.Put(s, append(documents, backend("v1", "10.0.1.1", ""), `{type: Mesh, name: default, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}`,
		`{type: Dataplane, name: web, networking: {address: 10.0.0.1, inbound: [{port: 80, servicePort: 8080, tags: {kuma.io/service: web, kuma.io/protocol: http}}],
			outbound: [{port: 1, tags: {kuma.io/service: backend}}]}}`)...)
	index.Update(s.Snapshot())
	var lines []string
	for _, setting := range index.Provenance(api.Key{Type: api.DataplaneType, Mesh: "default", Name: "web"}).Settings {
		line := setting.Scope + ": " + setting.Field + "=" + setting.Value + " by " + setting.Policy.Name
		for _, weaker := range setting.Overridden {
			line += " over " + weaker.Policy.Name
		}
		lines = append(lines, line)
	}
	Expect(lines).To(ConsistOf(wanted))
},
	Entry("field by field", []string{
		timeout("a", "", "kind: Mesh", "kind: Mesh", 1), timeout("b", "", "kind: Mesh", "kind: Mesh", 2),
		`{type: MeshTimeout, name: c, spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 9s, http: {requestTimeout: 3s}}}]}}`,
	}, "to backend: http.requestTimeout=1s by a over b over c", "to backend: idleTimeout=9s by c"),
	Entry("by route, and rule by rule", []string{
		httpRoute("a", "", `{matches: [{method: GET}], default: {backendRefs: [{kind: MeshService, name: backend}]}}`),
		httpRoute("b", "", `{matches: [{method: GET}], default: {backendRefs: [{kind: MeshService, name: web}]}}`),
		timeout("t", "", "kind: Mesh", "kind: MeshHTTPRoute, name: a", 4),
	}, `to backend: rules[{"method":"GET"}].backendRefs=[{"kind":"MeshService","name":"backend","weight":1}] by a over b`, "to backend by meshhttproute/a: http.requestTimeout=4s by t"),
	Entry("where a stronger permission covers more clients", []string{
		`{type: MeshTrafficPermission, name: a, spec: {from: [{targetRef: {kind: Mesh}, default: {action: Deny}}]}}`,
		`{type: MeshTrafficPermission, name: b, spec: {from: [{targetRef: {kind: MeshService, name: backend}, default: {action: Allow}}]}}`,
	}, "inbound 80: action=Deny by a over b"),
	Entry("where entries add up", []string{
		`{type: MeshTrafficPermission, name: a, spec: {rules: [{default: {allow: [{spiffeID: {type: Exact, value: "spiffe://default/a"}}]}}]}}`,
		`{type: MeshTrafficPermission, name: b, spec: {rules: [{default: {allow: [{spiffeID: {type: Exact, value: "spiffe://default/b"}}]}}]}}`,
	}, `inbound 80: allow=[{"spiffeID":{"type":"Exact","value":"spiffe://default/a"}}] by a`, `inbound 80: allow=[{"spiffeID":{"type":"Exact","value":"spiffe://default/b"}}] by b`),
)
