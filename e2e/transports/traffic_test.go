package transports_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

func transports() []string { return []string{"delta", "sotw", "grpc", "grpc-delta", "rest", "file"} }

// site is a zone in which web calls backend over HTTP and db over TCP. Web, v1 and db have Envoys.
type site struct {
	*testbed.ControlPlane
	transport string
	web       *testbed.Envoy
	http, tcp int
}

func (s *site) run(resource string) *testbed.Envoy {
	GinkgoHelper()
	admin := bed.Port()
	process := run(s.ControlPlane, resource, "--transport", s.transport, "--admin-port", strconv.Itoa(admin), "--drain-time", "1s")
	Eventually(process.Log).Should(ContainSubstring("the proxy is ready"))
	return &testbed.Envoy{Process: process, Admin: "http://" + testbed.Loopback(admin)}
}

func (s *site) webWith(more ...int) string {
	var outbounds strings.Builder
	for _, port := range append(more, s.http) {
		fmt.Fprintf(&outbounds, "{port: %d, tags: {kuma.io/service: backend}}, ", port)
	}
	return fmt.Sprintf(`{type: Dataplane, name: web, networking: {address: 127.0.0.1, inbound: [{port: 1, tags: {kuma.io/service: web}}],
		outbound: [%s{port: %d, tags: {kuma.io/service: db}}]}}`, &outbounds, s.tcp)
}

// settle applies documents, and waits until every proxy has acknowledged them.
func (s *site) settle(documents ...string) {
	GinkgoHelper()
	Expect(s.Client.ProxiesBehind(context.Background(), s.Apply(documents...), 30*time.Second)).To(BeEmpty())
}

func (s *site) stat(pattern string) func() float64 {
	return func() float64 { return s.web.Stat(pattern) }
}

func connectTimeout(seconds int) string {
	return fmt.Sprintf("{type: MeshTimeout, name: a-connect, spec: {to: [{targetRef: {kind: Mesh}, default: {connectionTimeout: %ds}}]}}", seconds)
}

// greeting is an EnvoyConfig for web whose route adds a header. Envoy expands what is between percent signs.
func greeting(port int, value string) string {
	return fmt.Sprintf(`{type: EnvoyConfig, name: greeting, spec: {targetRef: {kind: Dataplane, name: web},
		listeners: [{name: greeting, address: {socket_address: {address: 127.0.0.1, port_value: %d}}, filter_chains: [{filters: [{name: http, typed_config: {
			"@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager, stat_prefix: greeting,
			rds: {route_config_name: "../greeting"},
			http_filters: [{name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}]}}]}]}],
		routes: [{name: "../greeting", response_headers_to_add: [{header: {key: x-greeting, value: %q}}],
			virtual_hosts: [{name: all, domains: ["*"], routes: [{match: {prefix: /}, direct_response: {status: 204}}]}]}]}}`, port, value)
}

var _ = Describe("the transport", func() {
	for _, transport := range transports() {
		Context(transport, Ordered, func() { transportSpecs(&site{transport: transport}) })
	}
})

func transportSpecs(s *site) {
	BeforeAll(func() {
		s.ControlPlane, s.http, s.tcp = bed.Zone("east", "--cluster-linger", "300ms"), bed.Port(), bed.Port()
		s.Apply(routeTo("v1"), server("v2", "backend", "http", testbed.StartBackend("v2").Port, 0))
		s.run(server("v1", "backend", "http", bed.Port(), testbed.StartBackend("v1").Port))
		s.run(server("db", "db", "tcp", bed.Port(), testbed.StartTCPBackend("db")))
		s.web = s.run(s.webWith())
	})

	It("carries HTTP and TCP, and shows as one proxy", func() {
		Eventually(answerAt(s.http)).Should(from("v1"))
		Eventually(func() (string, error) { return testbed.AskTCP(s.tcp) }).Should(Equal("db"))
		Expect(s.Client.Proxies(context.Background(), "")).To(HaveLen(4))
		Expect(s.Proxy("web")()).To(And(HaveField("State", rest.Synced), HaveField("Transport", s.transport), HaveField("Envoy", Not(HavePrefix("0.")))))
		Expect(s.web.Page("/config_dump")).NotTo(ContainSubstring(jwtStart))
	})

	It("shifts a route, removes the old cluster and edits the others, and fails no request", func() {
		load, tcp := testbed.StartHTTPLoad(s.http, false), testbed.StartTCPLoad(s.tcp)
		for i, version := range []string{"v2", "v1"} {
			s.settle(routeTo(version))
			load.AwaitAnswers(version, 5)
			Eventually(s.stat("^cluster_manager.cluster_removed")).Should(BeEquivalentTo(i + 1))
		}
		s.settle(connectTimeout(7))
		Expect(s.web.Page("/config_dump?resource=dynamic_active_clusters")).To(ContainSubstring(`"connect_timeout": "7s"`))
		Expect(s.web.Stat("^cluster_manager.warming_clusters")).To(BeZero())
		load.AwaitAnswers("v1", 5)
		tcp.AwaitAnswers("kept", 5)
		Expect([]error{load.Stop(), tcp.Stop()}).To(HaveEach(Succeed()))
		Expect(s.web.Stat("upstream_rq_retry|update_rejected|^listener_manager.listener_modified")).To(BeZero())
	})

	It("reports a rejected listener or route, keeps what works, and takes the correction", func() {
		load, port := testbed.StartHTTPLoad(s.http, false), bed.Port()
		greets := func() (string, error) {
			answer, err := testbed.Call(port, "GET /")
			return answer.Response.Get("x-greeting"), err
		}
		// REST can tell a rejection from a lost answer only by trying again.
		isRejected := func(service, reason, counter string) {
			GinkgoHelper()
			tries := 1
			if s.transport == "rest" {
				tries, reason = 2, "REST gives no reason"
			}
			Eventually(s.Proxy("web")).Should(And(HaveField("State", rest.Rejected), HaveField("Rejection", MatchRegexp("(?s)^%s: .*%s", service, reason))))
			Expect(s.web.Stat(counter + ".update_rejected")).To(BeEquivalentTo(tries))
		}
		_, taken := testbed.Listen()
		s.Apply(s.webWith(taken))
		isRejected("LDS", "Address already in use", "lds")
		s.Apply(s.webWith(), greeting(port, "hello"))
		Eventually(greets).Should(Equal("hello"))
		Eventually(s.Proxy("web")).Should(HaveField("State", rest.Synced))

		s.Apply(greeting(port, "%NO_SUCH_THING%"))
		isRejected("RDS", "NO_SUCH_THING", "greeting")
		Expect(greets()).To(Equal("hello"))
		s.Apply(greeting(port, "again"))
		Eventually(greets).Should(Equal("again"))
		Eventually(s.Proxy("web")).Should(HaveField("State", rest.Synced))

		By("giving up the routes of a listener that has gone")
		s.Kdsctl("delete", "envoyconfig", "greeting").OK()
		Eventually(func() error { _, err := greets(); return err }).Should(MatchError(syscall.ECONNREFUSED))
		Expect(load.Stop()).To(Succeed())
	})

	It("goes on through a crash of the zone in mid-change", func() {
		load, tcp := testbed.StartHTTPLoad(s.http, false), testbed.StartTCPLoad(s.tcp)
		s.Apply(routeTo("v2"))
		s.Kill()
		s.Restart()
		load.AwaitAnswers("v2", 5)
		s.Apply(routeTo("v1"))
		load.AwaitAnswers("v1", 5)
		for _, name := range []string{"web", "v1", "db"} {
			Eventually(s.Proxy(name)).Should(HaveField("State", rest.Synced))
		}
		Expect([]error{load.Stop(), tcp.Stop()}).To(HaveEach(Succeed()))
	})

	It("turns on mTLS and fails no request", func() {
		load := testbed.StartHTTPLoad(s.http, false)
		s.Apply("{type: Mesh, name: default, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}",
			"{type: MeshTrafficPermission, name: all, spec: {from: [{targetRef: {kind: Mesh}, default: {action: Allow}}]}}")
		Eventually(s.stat(`^cluster\.http.*ssl.handshake`)).Should(BeNumerically(">", 0))
		Eventually(func(g Gomega) {
			g.Expect(testbed.AskTCP(s.tcp)).To(Equal("db"))
			g.Expect(s.web.Stat(`^cluster\.tcp.*ssl.handshake`)).To(BeNumerically(">", 0))
		}).Should(Succeed())
		load.AwaitAnswers("v1", 5)
		Expect(load.Stop()).To(Succeed())
	})

	It("is offline once its Envoy has stopped", func() {
		Expect(s.web.Stop()).To(BeZero())
		Eventually(s.Proxy("web")).Should(BeZero())
		Expect(s.Names(api.DataplaneType)()).NotTo(ContainElement("web"))
	})
}

var _ = Describe("a printed bootstrap", Ordered, ContinueOnFailure, func() {
	var zone *testbed.ControlPlane
	BeforeAll(func() {
		zone = bed.Zone("east", "--insecure")
		zone.Apply(server("v1", "backend", "http", testbed.StartBackend("v1").Port, 0))
	})

	for _, transport := range []string{"grpc", "rest"} {
		It("works over "+transport+" in plaintext, by host name, and again when Envoy restarts", func() {
			port, name := bed.Port(), "web-"+transport
			zone.Apply(caller(name, port, "backend"))
			envoy := bed.Envoy(zone, name, transport, "--xds-server", strings.Replace(zone.Address, "127.0.0.1", "localhost", 1))
			Eventually(answerAt(port)).Should(from("v1"))
			envoy.Kill()
			envoy.Start()
			Eventually(answerAt(port)).Should(from("v1"))
			Eventually(zone.Proxy(name)).Should(HaveField("State", rest.Synced))
		})
	}

	It("comes with a copy of the files, which only their owner can read", func() {
		port, dir := bed.Port(), filepath.Join(GinkgoT().TempDir(), "xds")
		zone.Apply(caller("filed", port, "backend"))
		bed.Envoy(zone, "filed", "file", "--dir", dir)
		Eventually(answerAt(port)).Should(from("v1"))
		files, err := filepath.Glob(filepath.Join(dir, "*"))
		Expect(files, err).To(ContainElement(ContainSubstring("eds-")))
		for _, file := range files {
			Expect(os.Stat(file)).To(HaveField("Mode()", os.FileMode(0o600)))
		}
	})
})
