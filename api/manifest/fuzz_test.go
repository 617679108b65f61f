package manifest_test

import (
	"bytes"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
)

// FuzzReader holds that whatever is read as valid reads the same from what kds prints of it.
func FuzzReader(f *testing.F) {
	for _, seed := range []string{
		"\ufefftype: MeshTimeout\r\nname: slow # why\r\nspec:\r\n  to:\r\n    - &a {targetRef: {kind: Mesh}, default: {idleTimeout: 1s}}\r\n    - *a\r\n---\r\n",
		`{"apiVersion": "kuma.io/v1alpha1", "kind": "MeshService", "metadata": {"name": "a", "namespace": "b"}, "spec": {"ports": [{"port": 80, "targetPort": "http"}]}}`,
		`{type: Dataplane, name: web, networking: {address: "::1", inbound: [{port: 1, servicePort: 2, tags: {kuma.io/service: web}}], outbound: [{port: 3, backendRef: {kind: MeshService, name: a, port: 80}}]}}`,
		`{type: Mesh, name: a, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin, dpCert: {rotation: {expiration: 1d}}, conf: {caCert: {RSAbits: 2048}}}]}}`,
		`{type: MeshHTTPRoute, name: r, spec: {targetRef: {kind: Dataplane, labels: {a: b}}, to: [{targetRef: {kind: MeshService, name: a}, rules: [{matches: [{path: {type: RegularExpression, value: "/.*"}}], default: {backendRefs: [{kind: MeshService, name: a, weight: 1}]}}]}]}}`,
		`{type: EnvoyConfig, name: e, spec: {clusters: [{name: c, connect_timeout: 1s}]}}`,
		`{apiVersion: v1, kind: Secret, type: system.kuma.io/secret, metadata: {name: s}, data: {value: eA==}}`,
	} {
		f.Add([]byte(seed))
	}
	types := api.NewTypes()
	f.Fuzz(func(t *testing.T, input []byte) {
		g := NewWithT(t)
		first := manifest.NewReader(types, manifest.Options{})
		g.Expect(first.Read("input", bytes.NewReader(input))).To(Succeed())
		for _, diagnostic := range first.Diagnostics() {
			g.Expect(diagnostic.Annotated()).NotTo(ContainSubstring("\x1b"), "a terminal would obey it")
		}
		for _, document := range first.Documents() {
			printed, err := types.Get(document.Resource.Type).Marshal(document.Resource)
			g.Expect(err).NotTo(HaveOccurred())
			second := manifest.NewReader(types, manifest.Options{})
			g.Expect(second.Read("printed", bytes.NewReader(printed))).To(Succeed())
			g.Expect(second.Documents()).To(HaveLen(1), "%s: %v", printed, second.Diagnostics())
			g.Expect(second.Documents()[0].Resource.SameContent(document.Resource)).To(BeTrue(), "%s", printed)
		}
	})
}
