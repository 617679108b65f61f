package api_test

import (
	"encoding/base64"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
)

var _ = Describe("secrets in a spec", func() {
	const key = `"-----BEGIN PRIVATE KEY-----\nc2VzYW1l\n-----END PRIVATE KEY-----\n"`
	authority := func(conf string) string {
		return `mtls: {skipValidation: true, backends: [{name: ca, type: provided, conf: {` + conf + `}}]}`
	}
	client := func(cert, key string) string {
		return `match: {port: 1}, tls: {verification: {clientCert: {` + cert + `}, clientKey: {` + key + `}}}`
	}
	issuer := func(key string) string {
		return `provider: {type: Bundled, bundled: {ca: {certificate: {type: InsecureInline, insecureInline: {value: c}}, privateKey: {` + key + `}}}}`
	}
	patch := func(value string) string {
		return `default: {appendModifications: [{cluster: {operation: Add, value: '` + value + `'}}]}`
	}

	DescribeTable("HoldsSecret", func(typ api.Type, spec string, want bool) {
		Expect(resourceOf(typ, spec).HoldsSecret()).To(Equal(want))
	},
		Entry("a Secret", api.SecretType, `data: eA==`, true),
		Entry("a GlobalSecret", api.GlobalSecretType, `data: eA==`, true),
		Entry("a CA's inline key", api.MeshType, authority(`key: {inline: eA==}`), true),
		Entry("a key in a CA's certificate", api.MeshType, authority(`cert: {inline: `+base64.StdEncoding.EncodeToString([]byte(key))+`}`), true),
		Entry("a CA's key in a Secret", api.MeshType, authority(`cert: {inlineString: c}, key: {secret: k}`), false),
		Entry("an inline client key", api.MeshExternalServiceType, client(`secret: c`, `inlineString: k`), true),
		Entry("a client key in a Secret", api.MeshExternalServiceType, client(`inline: eA==`, `secret: k`), false),
		Entry("an issuer's inline key", api.MeshIdentityType, issuer(`type: InsecureInline, insecureInline: {value: k}`), true),
		Entry("an issuer's key in a variable", api.MeshIdentityType, issuer(`type: EnvVar, envVar: {name: K}`), false),
		Entry("a key in a patch", api.MeshProxyPatchType, patch(`metadata: {filter_metadata: {tls: {private_key: {inline_bytes: eA==}}}}`), true),
		Entry("an API key in a patch", api.MeshProxyPatchType, patch(`metadata: {filter_metadata: {auth: {credentials: [{key: k, client: c}]}}}`), true),
		Entry("an API key in a JSON patch", api.MeshProxyPatchType,
			`default: {appendModifications: [{httpFilter: {operation: Patch, match: {name: auth}, jsonPatches: [{op: add, path: /credentials/0/key, value: k}]}}]}`, true),
		Entry("a plain patch", api.MeshProxyPatchType, patch(`name: a`), false),
		Entry("a type without room for one", api.WorkloadType, ``, false),
	)

	DescribeTable("no refusal quotes them", func(typ api.Type, spec string) {
		reader := read(typ, spec)
		Expect(reader.ErrorCount()).To(BeNumerically(">", 0))
		for _, diagnostic := range reader.Diagnostics() {
			Expect(diagnostic.Annotated()).NotTo(ContainSubstring("c2VzYW1l"))
		}
	},
		Entry("a key that is not base64", api.MeshExternalServiceType, client(`secret: c`, `inline: "c2VzYW1l!"`)),
		Entry("a key in the place of its source", api.MeshIdentityType, issuer(`type: InsecureInline, insecureInline: `+key)),
		Entry("a key as a root", api.MeshTrustType, `trustDomain: a, caBundles: [{type: Pem, pem: {value: `+key+`}}]`),
		Entry("a malformed patch", api.MeshProxyPatchType, patch(`inline_string: [c2VzYW1l`)),
		Entry("an API key in a malformed patch", api.MeshProxyPatchType, patch(`credentials: [{key: c2VzYW1l`)),
		Entry("a password in a URL", api.MeshTraceType, `default: {backends: [{type: Datadog, datadog: {url: "http://u:c2VzYW1l@a:1"}}]}`),
	)
})
