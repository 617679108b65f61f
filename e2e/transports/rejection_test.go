package transports_test

import (
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("the text of a rejection", Ordered, ContinueOnFailure, func() {
	var zone *testbed.ControlPlane
	BeforeAll(func() { zone = bed.Zone("east") })
	start := func(transport string) {
		admin := strconv.Itoa(bed.Port())
		web := run(zone, caller("web", bed.Port(), "backend"), "--transport", transport, "--admin-port", admin, "--drain-time", "1s")
		Eventually(web.Log).Should(ContainSubstring("the proxy is ready"))
		DeferCleanup(func() {
			zone.Kdsctl("delete", "envoyconfig", "greeting").OK()
			web.Stop()
		})
	}
	rejectedFor := func(reason string) OmegaMatcher {
		return And(HaveField("State", rest.Rejected), HaveField("Rejection", And(ContainSubstring(reason), Not(ContainSubstring("hunter2")))))
	}
	// kds does not link this filter, so only Envoy finds what is wrong with it.
	signing := func(port int, fault string) string {
		return strings.Replace(greeting(port, "hello"), "http_filters: [", `http_filters: [{name: signing, typed_config: {
			"@type": type.googleapis.com/envoy.extensions.filters.http.aws_request_signing.v3.AwsRequestSigning, `+fault+`,
			credential_provider: {inline_credential: {access_key_id: a, secret_access_key: hunter2}}}}, `, 1)
	}

	DescribeTable("has Envoy's reason, and no secret that Envoy quotes", func(transport string) {
		start(transport)
		port := bed.Port()
		zone.Apply(signing(port, "service_name: ''"))
		Eventually(zone.Proxy("web")).Should(rejectedFor("ServiceName: value length must be at least 1"))
		zone.Apply(signing(port, "service_name: {a: 1}"))
		Eventually(zone.Proxy("web")).Should(rejectedFor("Unable to parse JSON"))
		Expect(zone.Log()).NotTo(ContainSubstring("hunter2"))
	}, Entry(nil, "delta"), Entry(nil, "file"))

	DescribeTable("arrives although Envoy has cut it within a character", func(transport string) {
		start(transport)
		port := bed.Port()
		for _, shift := range []string{"a", "ab"} {
			zone.Apply(greeting(port, "%"+shift+strings.Repeat("é", 3000)))
			Eventually(zone.Proxy("web")).Should(rejectedFor("%" + shift + "é"))
		}
	}, Entry(nil, "delta"), Entry(nil, "grpc"))
})
