package writes_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/store/memory"
)

var _ = Describe("the write of an EnvoyConfig", func() {
	const (
		listener = `listeners: [{name: a, address: {socket_address: {address: 0.0.0.0, port_value: 80}}}]`
		cluster  = `clusters: [{name: c, type: STRICT_DNS}]`
		secret   = `secrets: [{name: s, generic_secret: {secret: {secret: token}}}]`
	)
	config := func(name, labels, members string) string {
		return `{type: EnvoyConfig, name: ` + name + `, spec: {targetRef: {kind: Dataplane, labels: {` + labels + `}}, ` + members + `}}`
	}
	var global *writes.Writer
	BeforeEach(func(ctx SpecContext) {
		global = &writes.Writer{Store: memory.New(api.NewTypes())}
		Expect(global.Seed(ctx)).To(Succeed())
	})

	DescribeTable("warns of what only the other resources show", func(ctx SpecContext, other, members, warning string) {
		// The other stands second: the order within a file does not count.
		_, results, err := global.Apply(ctx, fixture.Parse(config("mine", "app: edge, tier: front", members), other), writes.Options{})
		Expect(err).NotTo(HaveOccurred())
		if warning == "" {
			Expect(results[0].Warnings).To(BeEmpty())
		} else {
			Expect(results[0].Warnings.String()).To(ContainSubstring(warning))
		}
	},
		Entry("a port", config("theirs", "app: edge", listener), `listeners: [{name: b, address: {socket_address: {address: 10.0.0.1, port_value: 80}}}]`,
			`spec.listeners[0]: the port is that of the listener "a" of envoyconfig/theirs`),
		Entry("a name", config("theirs", "app: edge", cluster), `clusters: [{name: c, type: LOGICAL_DNS}]`, `envoyconfig/theirs has another cluster called "c"`),
		Entry("a name in one for fewer proxies", config("theirs", "app: edge, tier: front, rack: a", cluster), `clusters: [{name: c, type: LOGICAL_DNS}]`, "has another cluster"),
		Entry("a name in one for the whole mesh", `{type: EnvoyConfig, name: theirs, spec: {targetRef: {kind: Mesh}, `+cluster+`}}`, `clusters: [{name: c, type: LOGICAL_DNS}]`, "has another cluster"),
		Entry("not of a cluster that both spell alike", config("theirs", "app: edge", cluster), cluster, ""),
		Entry("not of other proxies' ports", config("theirs", "app: other", listener), listener, ""),
		Entry("a missing Secret", `{type: Secret, name: other, data: eA==}`, secret, "spec.secrets[0].generic_secret.secret.secret: there is no Secret token"),
		Entry("a Secret without the label", `{type: Secret, name: token, data: eA==}`, secret, "is not meant for proxies"),
		Entry("not of one that has it", `{type: Secret, name: token, labels: {kds/for-envoy-config: "true"}, data: eA==}`, secret, ""),
		Entry("a name that reaches no zone", `{type: Mesh, name: default}`, `clusters: [{name: c, backendRef: {kind: MeshService, name: b, port: 80}}]`, "use labels"),
	)

	It("is not got around by a MeshProxyPatch", func() {
		patch := fixture.Parse(`{type: MeshProxyPatch, name: p, spec: {default: {appendModifications: [{cluster: {operation: Remove}}]}}}`)[0]
		Expect(auth.MayWrite(rest.Grant{Role: rest.RoleWriter}, patch)).To(MatchError(ContainSubstring("lists the type")))
		Expect(auth.MayWrite(rest.Grant{Role: rest.RoleWriter, Types: []api.Type{api.MeshProxyPatchType}}, patch)).To(Succeed())
	})

	DescribeTable("is allowed", func(grant rest.Grant, members string, allowed bool) {
		Expect(auth.MayWrite(grant, fixture.Parse(config("a", "app: edge", members))[0]) == nil).To(Equal(allowed))
	},
		Entry("to an admin", rest.Grant{Role: rest.RoleAdmin}, cluster, true),
		Entry("not to any writer", rest.Grant{Role: rest.RoleWriter}, cluster, false),
		Entry("to a writer of the type", rest.Grant{Role: rest.RoleWriter, Types: []api.Type{api.EnvoyConfigType}}, secret, true),
		Entry("but not with a key inline", rest.Grant{Role: rest.RoleWriter, Types: []api.Type{api.EnvoyConfigType}},
			`secrets: [{name: s, tls_certificate: {private_key: {inline_string: k}}}]`, false),
	)
})
