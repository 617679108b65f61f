package envoyproto_test

import (
	"fmt"

	udpa "github.com/cncf/xds/go/udpa/annotations"
	_ "github.com/envoyproxy/go-control-plane/envoy/config/grpc_credential/v3" // these have sensitive fields, and kds does not link them
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/common/aws/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/api_key_auth/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/redis_proxy/v3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/kds-mesh/kds/internal/envoyproto"
)

func sampleOf(field protoreflect.FieldDescriptor) string {
	switch {
	case field.IsMap():
		return "{a: " + sampleOf(field.MapValue()) + "}"
	case field.Message() == nil:
		return "x"
	case field.Message().Name() == "DataSource":
		return "{inline_string: x}"
	default:
		first := field.Message().Fields().Get(0)
		return fmt.Sprintf("{%s: %s}", first.Name(), sampleOf(first))
	}
}

var _ = Describe("HoldsCredential", func() {
	It("finds each field that Envoy marks as sensitive, in both spellings", func() {
		found := 0
		protoregistry.GlobalTypes.RangeMessages(func(message protoreflect.MessageType) bool {
			fields, pointer := message.Descriptor().Fields(), ""
			if message.Descriptor().Name() == "PrivateKeyProvider" { // its field is a plain typed_config
				pointer = "/private_key_provider"
			}
			for i := range fields.Len() {
				field := fields.Get(i)
				if sensitive, _ := proto.GetExtension(field.Options(), udpa.E_Sensitive).(bool); sensitive {
					found++
					for _, name := range []string{field.TextName(), field.JSONName()} {
						Expect(envoyproto.HoldsCredential(pointer, []byte(name+": "+sampleOf(field)))).To(BeTrue(), "%s", field.FullName())
					}
				}
			}
			return true
		})
		Expect(found).To(BeNumerically(">", 25))
	})

	DescribeTable("finds those that it does not mark, and takes no reference for one", func(pointer, text string, want bool) {
		Expect(envoyproto.HoldsCredential(pointer, []byte(text))).To(Equal(want))
	},
		Entry(nil, "", "call_credentials: [{access_token: x}]", true),
		Entry(nil, "", "service_account_jwt_access: {jsonKey: x}", true),
		Entry(nil, "", "initial_metadata: [{key: Authorization, value: Bearer x}]", true),
		Entry(nil, "", "credentials: [{key: 1234}]", true),
		Entry(nil, "", "certificate_chain: {inline_bytes: LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0t}", true),
		Entry(nil, "/typedConfig/credentials/0/key", `"x"`, true),
		Entry(nil, "/typedConfig/credentials/-", `{"key": "x"}`, true),
		Entry(nil, "", "a: [", true),
		Entry(nil, "/connectTimeout", `"1s"`, false),
		Entry(nil, "", "initial_metadata: [{key: x-tenant, value: a}]", false),
		Entry(nil, "", "credentials: {client_id: a, token_secret: {name: b}, cookie_names: {bearer_token: c}}", false),
		Entry(nil, "", "password: {secret: name}\nprivate_key: {filename: /k}", false),
		Entry(nil, "", "token_bucket: {max_tokens: 1}\nsubset_selectors: [{keys: [version]}]", false),
	)
})
