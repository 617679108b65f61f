package crosszone_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

func routeOf(service, backend string) string {
	return fmt.Sprintf(`{type: MeshHTTPRoute, mesh: a, name: shift, spec: {to: [{targetRef: {kind: MeshService, name: %s},
		rules: [{matches: [{path: {type: PathPrefix, value: /}}], default: {backendRefs: [%s]}}]}]}}`, service, backend)
}

// balancer spreads connections over ports in turn, and skips one that refuses, as a cloud's load balancer does.
type balancer struct {
	port  int
	mu    sync.Mutex
	ports []int
}

func startBalancer() *balancer {
	listener, port := testbed.Listen()
	b := &balancer{port: port}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go b.serve(client)
		}
	}()
	return b
}

func (b *balancer) add(port int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ports = append(b.ports, port)
}

func (b *balancer) serve(client net.Conn) {
	defer func() { _ = client.Close() }()
	b.mu.Lock()
	b.ports = append(b.ports[1:len(b.ports):len(b.ports)], b.ports[0])
	ports := b.ports
	b.mu.Unlock()
	for _, port := range ports {
		if upstream, err := net.Dial("tcp", testbed.Loopback(port)); err == nil {
			go func() {
				_, _ = io.Copy(upstream, client)
				_ = upstream.Close()
			}()
			_, _ = io.Copy(client, upstream)
			return
		}
	}
}

var _ = Describe("a zone's ingress", Ordered, func() {
	var (
		global     *testbed.ControlPlane
		east, west zone
		ingress    *testbed.Envoy
		front      *balancer
		web        caller
		written    string
	)

	BeforeAll(func() {
		global = bed.Global()
		global.Apply(mesh("a", mutualTLS), allowAll("a"), shortConnections, mesh("b", mutualTLS), allowAll("b"), mesh("open"))
		east, west = join(global, "east"), join(global, "west", "--cluster-linger", "3s")
		front = startBalancer()
		port := bed.Port()
		front.add(port)
		written = ingressAt("ingress", port, front.port)
		ingress = west.run("ingress", written)
		Expect(ingress.Stat(`listener_manager.total_listeners_active`)).To(BeEquivalentTo(1), "it starts with no service")

		west.run("api", server("a", "api", instance("v1", "api", "version: v1", "tier: gold"), instance("v2", "api", "version: v2", "tier: gold"), instance("shop-v1", "shop", "version: v1")))
		west.Apply(meshService("a", "first", "kuma.io/service: api, version: v1"))
		web = east.call("a", "web", map[string]string{
			"all": byTag("api"), "v2": byTag("api", "version: v2"), "gold v1": byTag("api", "version: v1", "tier: gold", "kuma.io/zone: west"),
			"first": inZone("first", "west"), "shop": byTag("shop"),
		})
	})

	It("lets another zone reach a service tag, its subsets and a MeshService", func() {
		Eventually(web.tally("all", 10)).Should(And(HaveLen(2), HaveKey("v1"), HaveKey("v2")))
		Eventually(web.tally("v2", 5)).Should(only("v2"))
		Eventually(web.tally("gold v1", 5)).Should(only("v1"))
		Eventually(web.tally("first", 5)).Should(only("v1"))
		answer, err := testbed.Call(web.ports["v2"], "GET /")
		Expect(answer.Header.Get("x-forwarded-client-cert"), err).To(ContainSubstring("spiffe://a/web"), "the TLS runs from end to end")
	})

	It("keeps what the zone has listed when its file is applied again", func() {
		Expect(west.offered("ingress")()).To(ConsistOf("api", "api", "shop"))
		Expect(west.Kdsctl("apply", "-f", testbed.File("ingress.yaml", written)).OK()).To(ContainSubstring("unchanged"))
		Expect(west.offered("ingress")()).To(ConsistOf("api", "api", "shop"))
	})

	It("keeps apart the services of one name in two meshes", func() {
		west.run("api-b", server("b", "api-b", instance("of b", "api")))
		west.Apply(meshService("b", "first", "kuma.io/service: api"))
		other := east.call("b", "web-b", map[string]string{"all": byTag("api"), "first": inZone("first", "west")})
		Eventually(other.tally("all", 10)).Should(only("of b"))
		Eventually(other.tally("first", 10)).Should(only("of b"))
		Expect(web.tally("all", 10)()).NotTo(HaveKey("of b"))
		Expect(web.tally("first", 10)()).To(only("v1"))
	})

	It("serves no mesh without mTLS, whose callers say why", func() {
		west.run("plain", server("open", "plain", instance("plain", "plain")))
		other := east.call("open", "web-open", map[string]string{"plain": byTag("plain")})
		Eventually(east.Proxy("web-open")).Should(hasProblem("traffic between zones needs mTLS"))
		Eventually(other.answer("plain")).Should(Equal("503"))
		Expect(ingress.Page("/config_dump")).To(And(ContainSubstring("api{mesh=a}"), Not(ContainSubstring("mesh=open"))))
	})

	It("fails no request when a route moves to a service in the moment that it is made, and back", func() {
		load := testbed.StartLoad(web.ports["shop"])
		load.AwaitAnswers("shop-v1", 10)
		global.Apply(routeOf("shop", `{kind: MeshServiceSubset, name: shop, tags: {version: v2}}`))
		west.run("shop-2", server("a", "shop-2", instance("shop-v2", "shop", "version: v2"), instance("next", "next")))
		load.AwaitAnswers("shop-v2", 50)

		global.Apply(routeOf("shop", `{kind: MeshService, labels: {kuma.io/display-name: later}, port: 80}`))
		west.Apply(meshService("a", "later", "kuma.io/service: next"))
		load.AwaitAnswers("next", 50)

		By("a new port of a service that is already available")
		global.Apply(routeOf("shop", `{kind: MeshService, labels: {kuma.io/display-name: first}, port: 81}`))
		load.AwaitAnswers("shop-v1", 10)
		west.Apply(strings.Replace(meshService("a", "first", "kuma.io/service: api, version: v1"), "ports: [", "ports: [{port: 81, targetPort: http, appProtocol: http}, ", 1))
		load.AwaitAnswers("v1", 50)
		global.Apply(routeOf("shop", `{kind: MeshService, labels: {kuma.io/display-name: later}, port: 80}`))
		load.AwaitAnswers("next", 20)

		By("a new multi-zone service, which reaches the caller and the ingress at once")
		global.Apply(multiZoneService("a", "first"), routeOf("shop", `{kind: MeshMultiZoneService, name: first, port: 80}`))
		load.AwaitAnswers("v1", 50)

		By("deleting a service while the route still names it")
		global.Apply(routeOf("shop", `{kind: MeshService, labels: {kuma.io/display-name: later}, port: 80}`))
		load.AwaitAnswers("next", 50)
		remove(west.ControlPlane, api.MeshServiceType, "a", "later")
		load.AwaitAnswers("shop-v1", 20)
		Eventually(func() string { return ingress.Page("/config_dump") }).ShouldNot(ContainSubstring(".later.80.a.ms"))
		load.AwaitAnswers("shop-v1", 20)
		web.finish(load)
		remove(global, api.MeshHTTPRouteType, "a", "shift")
	})

	It("publishes nothing that it has not acknowledged, and withdraws even while it is stuck", func() {
		inbound := instance("late", "late")
		west.run("changing", server("a", "changing", instance("early", "early")))
		Eventually(east.offered("ingress")).Should(ContainElement("early"))
		ingress.Signal(syscall.SIGSTOP)
		DeferCleanup(ingress.Signal, syscall.SIGCONT)

		west.Apply(server("a", "changing", inbound))
		Eventually(west.ingressSpec("ingress")).Should(HaveField("ServerNames.Coming", ContainElements("late{mesh=a}", HaveSuffix(".a.ms"))))
		Eventually(east.offered("ingress")).ShouldNot(ContainElement("early"))
		state := func() string {
			for _, r := range west.List(api.MeshServiceType) {
				if r.Name == "late" {
					return r.Spec.(*api.MeshService).State
				}
			}
			return ""
		}
		Expect(west.offered("ingress")()).NotTo(ContainElement("late"))
		Expect(state()).To(Equal(api.ServiceUnavailable))

		ingress.Signal(syscall.SIGCONT)
		Eventually(east.offered("ingress")).Should(ContainElement("late"))
		Eventually(state).Should(Equal(api.ServiceAvailable))
	})

	It("keeps its endpoints in other zones while its zone comes back with a new credential", func() {
		load := testbed.StartLoad(web.ports["v2"])
		load.AwaitAnswers("v2", 10)
		changes := web.Stat(`cluster\.http_service_api.*membership_change`)
		Expect(changes).NotTo(BeZero())
		token, err := os.ReadFile(global.JoinFile("west"))
		Expect(err).NotTo(HaveOccurred())
		Expect(os.WriteFile(west.Args[slices.Index(west.Args, "--join-file")+1], token, 0o600)).To(Succeed())
		Expect(west.Stop()).To(BeZero())
		Eventually(func() rest.Link { return global.Link("west") }).ShouldNot(isSynced())
		load.AwaitAnswers("v2", 20)
		west.Restart()
		Eventually(west.Proxy("ingress")).Should(isSynced())
		west.Settle(global)
		east.Settle(global)
		load.AwaitAnswers("v2", 20)
		web.finish(load)
		Expect(web.Stat(`cluster\.http_service_api.*membership_change`)).To(Equal(changes))
	})

	It("grows from one instance to five behind one address, and gains and loses another address, with no failed request", func() {
		load := testbed.StartLoad(web.ports["v2"])
		used := func(e *testbed.Envoy) {
			GinkgoHelper()
			Eventually(func() float64 { return e.Stat(`tcp.passage.downstream_cx_total`) }).ShouldNot(BeZero())
			load.AwaitAnswers("v2", 20)
		}
		for i := range 4 {
			name, port := fmt.Sprint("ingress-", i), bed.Port()
			front.add(port)
			used(west.run(name, ingressAt(name, port, front.port)))
		}
		apart := west.ingress("apart")
		used(apart)
		remove(west.ControlPlane, api.ZoneIngressType, "", "apart")
		Eventually(func() float64 {
			return apart.Stat(`listener\.127.*\d\.downstream_cx_active`) + web.Stat(`cluster\.http_service_api;version=v2.*membership_total`)
		}).Should(BeEquivalentTo(1))
		apart.Kill()
		load.AwaitAnswers("v2", 50)
		web.finish(load)
	})
})
