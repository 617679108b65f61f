package mtls_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
	"github.com/kds-mesh/kds/internal/faultproxy"
)

var _ = It("proxies that were given up while mTLS came on get callers again only once they take TLS", func() {
	east := newSite(bed.Zone("east", brisk("--proxy-grace", "500ms")...))
	east.Apply(plainMesh, allowAll)
	east.start()
	road, err := faultproxy.Start(east.Address)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(road.Close)
	away := []string{"delta", "sotw", "grpc", "rest"}
	for _, transport := range away {
		east.Apply(fmt.Sprintf(`{type: Dataplane, mesh: shop, name: %s, networking: {address: 127.0.0.1, inbound: [
			{port: %d, servicePort: %d, tags: {kuma.io/service: east-http, kuma.io/protocol: http}},
			{port: %d, servicePort: %[3]d, tags: {kuma.io/service: east-tcp}}]}}`, transport, bed.Port(), testbed.StartBackend(transport).Port, bed.Port()))
		bed.Envoy(east.plane, transport, transport, "--xds-server", road.Address())
	}
	var loads []*testbed.Load
	for _, port := range east.outbounds["east"] {
		Eventually(answerAt(port)).Should(HaveField("Status", 200))
		loads = append(loads, testbed.StartLoad(port, "x-delay: 10ms", "Connection: close"))
	}

	road.Redirect("")
	east.Apply(meshWithCA("first", "STRICT"))
	Eventually(statusAt(east.plane)).WithTimeout(patience).Should(HaveField("InEffect.Mode", "strict"))
	Expect(east.client.Stat(`^cluster\..*east-.*membership_total`)).To(BeEquivalentTo(2))

	road.Redirect(east.Address)
	for _, load := range loads {
		for _, transport := range away {
			load.AwaitAnswers(transport, 4)
		}
		Expect(load.Stop()).To(Succeed())
	}
})
