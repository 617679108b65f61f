package observe_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// namesIn parses a scrape as Prometheus does.
func namesIn(text string) []string {
	GinkgoHelper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	Expect(err).NotTo(HaveOccurred())
	var names []string
	for name := range families {
		names = append(names, name)
	}
	return names
}

func metricSpecs(m *mesh) {
	var port int
	BeforeEach(func() { port = bed.Port() })
	expose := func(settings string) {
		GinkgoHelper()
		m.apply(api.MeshMetricType, "web", on("web")+fmt.Sprintf(`default: {backends: [{type: Prometheus, prometheus: {port: %d}}], %s}`, port, settings))
	}
	scrape := func(target string) ([]string, error) {
		text, err := testbed.Fetch("http://" + testbed.Loopback(port) + target)
		return namesIn(text), err
	}

	It("shows the basic metrics that have been used, and no other page of the admin port", func() {
		expose("")
		call(m.toBackend, "GET /")
		Eventually(scrape).WithArguments("/metrics").Should(ContainElements("envoy_cluster_upstream_rq_total", "envoy_server_live"))
		Expect(scrape("/metrics?filter=nothing&format=json")).To(And(ContainElement("envoy_server_live"),
			Not(ContainElement("envoy_listener_manager_listener_added")), Not(ContainElement("envoy_cluster_upstream_rq_retry"))))
		for _, target := range []string{"GET /", "GET /config_dump", "GET /stats/prometheus", "GET /metrics/../config_dump", "GET /metrics/", "POST /metrics"} {
			Expect(call(port, target).Status).To(Equal(http.StatusNotFound), target)
		}
	})

	It("filters by the names that Prometheus sees, without a drain", func() {
		expose(`sidecar: {includeUnused: true, profiles: {appendProfiles: [{name: All}]}}`)
		Eventually(scrape).WithArguments("/metrics").Should(ConsistOf(namesIn(m.web.Page("/stats/prometheus"))))
		Expect(scrape("/metrics")).NotTo(ContainElement(MatchRegexp(`^envoy_cluster_\d`)), "no address is part of a name")
		edits := m.listenerEdits()
		expose(`sidecar: {includeUnused: true, profiles: {appendProfiles: [{name: All}], exclude: [{type: Contains, match: _}],
			include: [{type: Exact, match: envoy_server_live}, {type: Exact, match: envoy_server}, {type: Prefix, match: envoy_server_upt},
				{type: Regex, match: '(?i)^ENVOY_cluster_upstream_rq_(retry|t[a-z]{4})$'}, {type: Regex, match: 'server_.*currency\b'}]}}`)
		Eventually(scrape).WithArguments("/metrics").Should(ConsistOf("envoy_server_live", "envoy_server_uptime", "envoy_server_concurrency",
			"envoy_cluster_upstream_rq_retry", "envoy_cluster_upstream_rq_total"))
		Expect(m.listenerEdits()).To(Equal(edits))
	})

	It("adds the metrics of the applications that answer", func() {
		application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, "# TYPE orders counter\norders{path=\""+r.URL.Path+"\"} 3")
		}))
		DeferCleanup(application.Close)
		expose(fmt.Sprintf(`sidecar: {profiles: {appendProfiles: [{name: None}]}}, applications: [{port: %d}, {port: %d, path: /own}]`,
			bed.Port(), application.Listener.Addr().(*net.TCPAddr).Port))
		Eventually(scrape).WithArguments("/metrics").Should(ConsistOf("orders"))
		Expect(testbed.Fetch("http://" + testbed.Loopback(port) + "/metrics")).To(And(ContainSubstring(`orders{path="/own"} 3`), ContainSubstring("answered 503")))
	})

	It("opens a port on only one of the proxies that share an address", func() {
		m.apply(api.MeshMetricType, "web", fmt.Sprintf(`default: {backends: [{type: Prometheus, prometheus: {port: %d}}]}`, port))
		Eventually(scrape).WithArguments("/metrics").Should(ContainElement("envoy_server_live"))
		Expect(append(m.zone.Proxy("web")().Problems, m.zone.Proxy("backend")().Problems...)).To(ContainElement(ContainSubstring("has the same address")))
		Expect(call(m.toBackend, "GET /").Status).To(Equal(http.StatusOK))
	})

	It("never serves in plaintext what is to have TLS", func() {
		closed := bed.Port()
		m.apply(api.MeshMetricType, "web", on("web")+fmt.Sprintf(`default: {backends: [
			{type: Prometheus, prometheus: {port: %d, tls: {mode: ActiveMTLSBackend}}}, {type: Prometheus, prometheus: {port: %d, tls: {mode: ProvidedTLS}}}]}`, port, closed))
		var names []string
		Eventually(func() []string {
			_, _ = tls.Dial("tcp", testbed.Loopback(port), &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
				names = []string{state.PeerCertificates[0].URIs[0].String()}
				return nil
			}})
			return names
		}).Should(ConsistOf("spiffe://shop/web"))
		Eventually(m.web.Stat).WithArguments(`ssl.fail_verify_no_cert`).Should(BeNumerically(">", 0))
		Expect(scrape("/metrics")).Error().To(HaveOccurred())
		Expect(testbed.Call(closed, "GET /metrics")).Error().To(MatchError(ContainSubstring("refused")))
		Expect(m.zone.Proxy("web")().Problems).To(ContainElement(ContainSubstring("stays closed")))
	})
}
