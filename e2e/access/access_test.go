// Package access_test is about who gets in: to each route of a global and a zone, and through real Envoys to a service.
package access_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var bed testbed.Testbed

func TestAccess(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "access")
}

var _ = BeforeSuite(bed.Setup)

// ports are where one caller reaches the three services of the server.
type ports struct{ http, tcp, greeter int }

func newPorts() ports { return ports{bed.Port(), bed.Port(), bed.Port()} }

// startGreeter serves a protocol in which the server speaks first.
func startGreeter() int {
	listener, port := testbed.Listen()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			fmt.Fprintln(conn, "hello")
			_ = conn.Close()
		}
	}()
	return port
}

func greeting(port int) string {
	GinkgoHelper()
	session, err := testbed.Connect(port)
	Expect(err).NotTo(HaveOccurred())
	defer func() { _ = session.Close() }()
	Expect(session.SetDeadline(time.Now().Add(20 * time.Second))).To(Succeed())
	text, _ := io.ReadAll(session) // a refusal may be a reset
	return string(text)
}

// admitted says over which protocols a caller gets through.
func (p ports) admitted() string {
	var protocols []string
	if answer, err := testbed.Call(p.http, "GET /"); err == nil && answer.Status == http.StatusOK {
		protocols = append(protocols, "http")
	}
	if answer, _ := testbed.AskTCP(p.tcp); answer == "server" {
		protocols = append(protocols, "tcp")
	}
	return strings.Join(protocols, " ")
}

const everything, nothing = "http tcp", ""

func permission(name, spec string) string {
	return "{type: MeshTrafficPermission, mesh: shop, name: " + name + ", spec: {" + spec + "}}"
}

func from(ref, action string) string {
	return "{targetRef: {" + ref + "}, default: {action: " + action + "}}"
}

func meshTLS(target, settings string) string {
	return "{type: MeshTLS, mesh: shop, name: tls, spec: {targetRef: {" + target + "}, rules: [{default: {" + settings + "}}]}}"
}

var _ = Describe("a mesh with mTLS", Ordered, func() {
	var (
		zone             *testbed.ControlPlane
		server           *testbed.Envoy
		direct, web, job ports
	)
	apply := func(documents ...string) {
		GinkgoHelper()
		Expect(zone.Client.ProxiesBehind(context.Background(), zone.Apply(documents...), 30*time.Second)).To(BeEmpty())
	}
	BeforeAll(func() {
		zone, direct, web, job = bed.Zone("east"), newPorts(), newPorts(), newPorts()
		caller := func(name, tags string, p ports) string {
			return fmt.Sprintf(`{type: Dataplane, mesh: shop, name: %s, networking: {address: 127.0.0.1,
				inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: %[1]s, %[4]s}}], outbound: [{port: %d, backendRef: {kind: MeshService, name: api, port: %d}},
				{port: %d, tags: {kuma.io/service: db}}, {port: %d, tags: {kuma.io/service: greeter}}]}}`, name, bed.Port(), bed.Port(), tags, p.http, direct.http, p.tcp, p.greeter)
		}
		zone.Apply(`{type: Mesh, name: shop, skipCreatingInitialPolicies: ['*'], meshServices: {mode: Everywhere},
			mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}`,
			fmt.Sprintf(`{type: Dataplane, mesh: shop, name: server, networking: {address: 127.0.0.1, inbound: [
				{name: main, port: %d, servicePort: %d, tags: {kuma.io/service: api, kuma.io/protocol: http}},
				{port: %d, servicePort: %d, tags: {kuma.io/service: db}}, {port: %d, servicePort: %d, tags: {kuma.io/service: greeter}}]}}`,
				direct.http, testbed.StartBackend("server").Port, direct.tcp, testbed.StartTCPBackend("server"), direct.greeter, startGreeter()),
			caller("web", "team: front, tier: one", web), caller("job", "team: back", job))
		server = bed.Envoy(zone, "server", "delta")
		bed.Envoy(zone, "web", "delta")
		bed.Envoy(zone, "job", "sotw")
	})
	AfterEach(func() {
		for _, typ := range []api.Type{api.MeshTrafficPermissionType, api.MeshTLSType, api.MeshProxyPatchType} {
			for _, policy := range zone.List(typ) {
				Expect(zone.Client.Delete(context.Background(), policy.Key)).Error().NotTo(HaveOccurred())
			}
		}
		Eventually(web.admitted).Should(Equal(nothing), "without a permission, nobody gets in")
	})
	allowAll := permission("z-all", "from: ["+from("kind: Mesh", "Allow")+"]")

	It("tells the application who called, and takes no plaintext", func() {
		apply(allowAll)
		Eventually(web.admitted).Should(Equal(everything))
		answer, err := testbed.Call(web.http, "GET /", "x-forwarded-client-cert: URI=spiffe://shop/forged")
		Expect(err).NotTo(HaveOccurred())
		Expect(answer.Header.Get("x-forwarded-client-cert")).To(And(
			ContainSubstring("URI=spiffe://shop/web"), ContainSubstring("URI=kuma://team/front"), Not(ContainSubstring("forged"))))
		Expect(direct.admitted()).To(Equal(nothing))
		Expect(greeting(web.greeter)).To(Equal("hello\n"))
		Expect(greeting(direct.greeter)).To(BeEmpty())
	})

	DescribeTable("lets callers in",
		func(webGets, jobGets string, policies ...string) {
			apply(policies...)
			Eventually(web.admitted).Should(Equal(webGets))
			Eventually(job.admitted).Should(Equal(jobGets))
		},
		Entry("by service", everything, nothing, permission("p", "from: ["+from("kind: MeshService, name: web", "Allow")+"]")),
		Entry("by all of several tags", nothing, everything, permission("p",
			"from: ["+from("kind: MeshSubset, tags: {team: back}", "Allow")+", "+from("kind: MeshSubset, tags: {team: front, tier: two}", "Allow")+"]")),
		Entry("by the later entry", nothing, everything, permission("p", "from: ["+from("kind: Mesh", "Allow")+", "+from("kind: MeshSubset, tags: {tier: one}", "Deny")+"]")),
		Entry("not past a denial whose callers cannot be told", nothing, nothing,
			permission("p", "from: ["+from("kind: Mesh", "Allow")+", "+from("kind: MeshService, labels: {kuma.io/display-name: job}", "Deny")+"]")),
		Entry("by the stronger policy", everything, nothing, allowAll, permission("zz", "targetRef: {kind: Dataplane}, from: ["+from("kind: MeshService, name: job", "Deny")+"]")),
		Entry("to one inbound", "http", "http", permission("p", "targetRef: {kind: Dataplane, sectionName: main}, from: ["+from("kind: Mesh", "Allow")+"]")),
		Entry("by identity, where a denial wins and from is ignored", nothing, everything, allowAll,
			permission("a", "rules: [{default: {allow: [{spiffeID: {type: Prefix, value: 'spiffe://shop'}}]}}]"),
			permission("b", "rules: [{default: {deny: [{spiffeID: {type: Exact, value: 'spiffe://shop/web'}}]}}]")),
		Entry("not by a server name that they do not ask for", everything, nothing, permission("a", `rules: [{default: {
			allow: [{sni: {type: Exact, value: other.test}}, {spiffeID: {type: Exact, value: 'spiffe://shop/web'}}], deny: [{sni: {type: Exact, value: third.test}}]}}]`)),
	)

	DescribeTable("revokes a permission on a proxy that is held",
		func(modification string) {
			apply(allowAll)
			Eventually(job.admitted).Should(Equal(everything))
			zone.Apply(permission("z-all", "from: ["+from("kind: MeshService, name: web", "Allow")+"]"),
				"{type: MeshProxyPatch, mesh: shop, name: broken, spec: {targetRef: {kind: Dataplane, name: server}, default: {appendModifications: ["+modification+"]}}}")
			Eventually(zone.Proxy("server")).Should(HaveField("State", rest.Rejected))
			Eventually(job.admitted).Should(Equal(nothing))
			Expect(web.admitted()).To(Equal(everything))
			Expect(zone.Proxy("server")()).To(HaveField("State", rest.Rejected))
		},
		Entry("by a patch that Envoy rejects", `{cluster: {operation: Add, value: "{name: broken, type: EDS, connect_timeout: 1s}"}}`),
		Entry("by a patch that cannot be built", `{cluster: {operation: Patch, jsonPatches: [{op: add, path: /connectTimeout, value: soon}]}}`),
	)

	It("counts a shadow denial and lets the caller in", func() {
		apply(permission("p", "from: ["+from("kind: MeshService, name: web", "AllowWithShadowDeny")+"]"))
		Eventually(web.admitted).Should(Equal(everything))
		Expect(server.Stat(`^http\..*rbac.shadow_denied`)).To(BeNumerically(">", 0))
		Expect(server.Stat(`^inbound_db.*rbac.shadow_denied`)).To(BeNumerically(">", 0))
	})

	It("also takes plaintext where a MeshTLS is permissive, and still judges the mesh's callers", func() {
		apply(meshTLS("kind: Dataplane, name: server", "mode: Permissive"), permission("p", "from: ["+from("kind: MeshService, name: web", "Allow")+"]"))
		Eventually(direct.admitted).Should(Equal(everything))
		Expect(greeting(direct.greeter)).To(Equal("hello\n"))
		Expect(web.admitted()).To(Equal(everything))
		Expect(job.admitted()).To(Equal(nothing))
	})

	DescribeTable("holds callers to a MeshTLS",
		func(settings, stat string) {
			before := server.Stat(stat)
			apply(allowAll, meshTLS("kind: Mesh", settings))
			Eventually(web.admitted).Should(Equal(everything))
			Eventually(func() float64 { web.admitted(); return server.Stat(stat) }).Should(BeNumerically(">", before))
		},
		Entry("version", "tlsVersion: {max: TLS12}", `^listener\..*ssl.versions.TLSv1.2`),
		Entry("cipher that needs an RSA key", "tlsVersion: {max: TLS12}, tlsCiphers: [ECDHE-RSA-AES256-GCM-SHA384]", `^listener\..*ssl.ciphers.ECDHE-RSA-AES256-GCM-SHA384`),
	)

	It("does not call a server that is not the service", func() {
		apply(allowAll)
		Eventually(web.admitted).Should(Equal(everything))
		// This makes the server's port for db an endpoint of a service that its certificate does not name.
		port := bed.Port()
		apply(fmt.Sprintf("{type: Dataplane, mesh: shop, name: impostor, networking: {address: 127.0.0.1, inbound: [{port: %d, tags: {kuma.io/service: vault}}]}}", direct.tcp),
			fmt.Sprintf("{type: Dataplane, mesh: shop, name: client, networking: {address: 127.0.0.1, outbound: [{port: %d, tags: {kuma.io/service: vault}}]}}", port))
		client := bed.Envoy(zone, "client", "delta")
		Expect(testbed.AskTCP(port)).Error().To(HaveOccurred())
		Eventually(func() float64 { return client.Stat("ssl.fail_verify_san") }).Should(BeNumerically(">", 0))
	})
})
