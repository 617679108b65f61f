package api_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/kdspb"
)

func wireSpec(r *api.Resource) *anypb.Any {
	GinkgoHelper()
	wire, err := r.ToWire()
	Expect(err).NotTo(HaveOccurred())
	return wire.GetSpec()
}

var _ = Describe("the wire form", func() {
	DescribeTable("of a protobuf type has Kuma's name and bytes", func(typ api.Type, spec, message, bytes string) {
		packed := wireSpec(resourceOf(typ, spec))
		Expect(packed.GetTypeUrl()).To(Equal("type.googleapis.com/kuma." + message))
		Expect(packed.GetValue()).To(Equal([]byte(bytes)))
	},
		Entry(nil, api.MeshType, `meshServices: {mode: Exclusive}`, "mesh.v1alpha1.Mesh", "\x4a\x02\x08\x03"),
		Entry(nil, api.ZoneIngressType, `zone: z, networking: {port: 7}`, "mesh.v1alpha1.ZoneIngress", "\x0a\x01z\x12\x02\x18\x07"),
		Entry(nil, api.ZoneEgressType, `networking: {port: 7}`, "mesh.v1alpha1.ZoneEgress", "\x12\x02\x10\x07"),
		Entry(nil, api.GlobalSecretType, `data: eA==`, "system.v1alpha1.Secret", "\x0a\x03\x0a\x01x"),
		Entry(nil, api.ConfigType, `config: c`, "system.v1alpha1.Config", "\x0a\x01c"),
	)

	DescribeTable("of a JSON type is bare JSON", func(typ api.Type, spec, want string) {
		packed := wireSpec(resourceOf(typ, spec))
		Expect(packed.GetTypeUrl()).To(BeEmpty())
		Expect(packed.GetValue()).To(MatchJSON(want))
	},
		Entry("with Kuma's defaults", api.MeshTraceType, `default: {backends: [{type: Zipkin, zipkin: {url: z}}]}`,
			`{"default":{"backends":[{"type":"Zipkin","zipkin":{"url":"z","traceId128bit":false,"apiVersion":"httpJson","sharedSpanContext":true}}]}}`),
		Entry("with an empty list, which overrides in a merge", api.MeshTraceType, `default: {backends: []}`, `{"default":{"backends":[]}}`),
		Entry("with free-form values whole", api.MeshIdentityType, `provider: {type: Extension, extension: {name: e, config: {a: [1, null], b: null}}}`,
			`{"provider":{"type":"Extension","extension":{"name":"e","config":{"a":[1,null],"b":null}}}}`),
	)

	for _, d := range api.NewTypes().All() {
		It("keeps the unknown fields of a "+string(d.Type), func() {
			sent := wireSpec(&api.Resource{Spec: d.NewSpec()})
			sent.Value = []byte(`{"fromTheFuture":{"a":1}}`)
			if d.IsProtobuf() {
				sent.Value = protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1)
			}
			received, err := d.FromWire(&kdspb.KumaResource{Spec: sent})
			Expect(err).NotTo(HaveOccurred())
			Expect(wireSpec(received.Clone()).GetValue()).To(Equal(sent.GetValue()))
		})
	}
})
