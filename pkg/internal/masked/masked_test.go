package masked_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/masked"
)

func TestMasked(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "masked")
}

func diff(before, after string) (string, error) {
	parse := func(document string) *api.Resource {
		if document == "" {
			return nil
		}
		return fixture.Parse(document)[0]
	}
	return masked.Diff(api.NewTypes(), parse(before), parse(after))
}

func external(key string) string {
	return `{type: MeshExternalService, name: db, spec: {match: {type: HostnameGenerator, port: 80, protocol: tcp}, endpoints: [{address: db.example, port: 443}],
		tls: {enabled: true, verification: {clientCert: {secret: cert}, clientKey: {` + key + `}}}}}`
}

var _ = Describe("Diff", func() {
	It("shows an ordinary change as it is, and nothing for none", func() {
		timeout := func(idle string) string {
			return "{type: MeshTimeout, name: t, spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: " + idle + "}}]}}"
		}
		Expect(diff(timeout("1s"), timeout("2s"))).To(MatchRegexp(`(?s)^--- a/meshtimeout/t\n\+\+\+ b/meshtimeout/t\n.*\n- +idleTimeout: 1s\n\+ +idleTimeout: 2s\n`))
		Expect(diff(timeout("1s"), timeout("1s"))).To(BeEmpty())
		Expect(diff(timeout("1s"), "")).To(ContainSubstring("+++ /dev/null"))
	})

	DescribeTable("shows that a secret has changed, and not what it is",
		func(before, after, shown string) {
			Expect(diff(before, after)).To(And(ContainSubstring(shown), Not(MatchRegexp("b2xk|bmV3|hunter"))))
		},
		Entry("edited", "{type: Secret, name: s, data: b2xk}", "{type: Secret, name: s, data: bmV3}", "-data: '*** (before)'\n+data: '*** (after)'"),
		Entry("created", "", "{type: Secret, name: s, data: bmV3}", "+data: '***'"),
		Entry("beside a new label", "{type: Secret, name: s, data: b2xk}", "{type: Secret, name: s, labels: {a: b}, data: b2xk}", "+  a: b\n data: '***'"),
		Entry("inline", external("inlineString: hunter1"), external("inlineString: hunter2"), "inlineString: '*** (after)'"),
		Entry("moved into a Secret", external("inlineString: hunter1"), external("secret: key"), "inlineString: '***'"),
	)
})

var _ = DescribeTable("Keys", func(text, wanted string) { Expect(string(masked.Keys([]byte(text)))).To(Equal(wanted)) },
	Entry("leaves what is around a key", "a -----BEGIN CERTIFICATE-----\nQQ==\n-----END CERTIFICATE-----\n-----BEGIN EC PRIVATE KEY-----\nQg==\n-----END EC PRIVATE KEY----- z",
		"a -----BEGIN CERTIFICATE-----\nQQ==\n-----END CERTIFICATE-----\n[a PRIVATE KEY, redacted] z"),
	Entry("takes one out of bytes, and leaves other bytes", `[{"inline_bytes": "LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0tClFnPT0KLS0tLS1FTkQgUFJJVkFURSBLRVktLS0tLQ=="}, {"inline_bytes":"QQ=="}]`,
		`[{"inline_bytes": "W2EgUFJJVkFURSBLRVksIHJlZGFjdGVkXQ=="}, {"inline_bytes":"QQ=="}]`),
	Entry("takes one with headers", `-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4\nQg==\n-----END RSA PRIVATE KEY-----`, "[a PRIVATE KEY, redacted]"),
	Entry("keeps JSON whole around one that is cut short", `{"a": "-----BEGIN PRIVATE KEY-----\nQg\"", "b": "c"}`, `{"a": "[a PRIVATE KEY, redacted]\"", "b": "c"}`),
)

var _ = DescribeTable("AdminOutput", func(text, wanted string) {
	Expect(masked.AdminOutput(mux.ConfigDump, []byte(text))).To(MatchJSON(wanted))
},
	Entry("takes out a token", `{"access_token": "a\"b", "token_endpoint": "c"}`, `{"access_token": "[redacted]", "token_endpoint": "c"}`),
	Entry("takes out a header in either order", `[{"key": "Authorization",
		"value": "a"}, {"value": "b", "key": "x-api-key"}, {"key": "x-tenant", "value": "c"}]`,
		`[{"key": "Authorization", "value": "[redacted]"}, {"key": "x-api-key", "value": "[redacted]"}, {"key": "x-tenant", "value": "c"}]`),
	Entry("takes out a source", `{"local_jwks": { "inline_bytes": "QQ=="}}`, `{"local_jwks": {"inline_string": "[redacted]"}}`),
)
