package policies_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

func tcpRoute(service, backends string) string {
	return fmt.Sprintf("{type: MeshTCPRoute, mesh: shop, name: %s, spec: {to: [{targetRef: {kind: MeshService, name: %[1]s}, rules: [{default: {backendRefs: [%s]}}]}]}}", service, backends)
}

func subset(service, version string, weight int) string {
	return fmt.Sprintf("{kind: MeshServiceSubset, name: %s, tags: {version: %s}, weight: %d},", service, version, weight)
}

var _ = Describe("MeshTCPRoute", Ordered, ContinueOnFailure, func() {
	var s *site
	BeforeAll(func() { s = startSite(plaintextMesh) })

	It("shares connections by weight, and reports a backend that does not resolve", func() {
		port := s.web.calls("db", instances("db", "tcp", testbed.StartTCPBackend("v1"), testbed.StartTCPBackend("v2"), testbed.StartTCPBackend("v3")),
			tcpRoute("db", subset("db", "v1", 4)+subset("db", "v2", 1)+subset("db", "v3", 0)+"{kind: MeshService, name: missing, weight: 100}"))
		counts := tally(200, tcpBackendOf(port))
		Expect(counts).To(only("v1", "v2"))
		Expect(counts["v1"]).To(BeNumerically("~", 160, 35))
		Expect(s.Proxy("web")().Problems).To(ContainElement(ContainSubstring("meshtcproute/db: a backend is left out")))
	})

	It("moves new connections to another service, and leaves open ones alone", func() {
		port := s.web.calls("old", instances("old", "tcp", testbed.StartTCPBackend("old")))
		open, err := testbed.Connect(port)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(open.Close)
		Expect(open.Ask()).To(Equal("old"))

		s.apply(instances("new", "tcp", testbed.StartTCPBackend("new")), tcpRoute("old", "{kind: MeshService, name: new}"))
		Eventually(tcpBackendOf(port)).Should(Equal("new"))
		Eventually(func() string { return s.web.Page("/clusters") }).ShouldNot(ContainSubstring("service:old"))
		Expect(open.Ask()).To(Equal("old"))
	})

	It("shares the requests to an HTTP service, until a MeshHTTPRoute takes over", func() {
		port := s.web.calls("api", instances("api", "http", startApplication("v1").port, startApplication("v2").port))
		s.apply(tcpRoute("api", subset("api", "v2", 1)))
		Eventually(func() map[string]int { return tally(10, backendOf(port, "GET /")) }).Should(only("v2"))

		s.apply(onRoute(api.MeshTimeoutType, "api", "http: {requestTimeout: 20s}"))
		Eventually(backendOf(port, "GET /")).Should(Equal("v1"))
		Expect(s.Proxy("web")().Problems).To(ContainElement(ContainSubstring("meshtcproute/api does not apply")))
		Expect(s.web.Stat("^listener_manager.listener_modified")).To(BeZero())
	})
})
