package e2e_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("MeshHTTPRoute in real Envoy", Ordered, ContinueOnFailure, func() {
	var east *site
	BeforeAll(func() {
		global := bed.Global()
		east = startSite(global, "east", "delta")
		toV2 := func(match string) string {
			return "{matches: [" + match + "], default: {backendRefs: [" + version("v2") + "]}},"
		}
		filtered := func(prefix, filter string) string {
			return "{matches: [{path: {type: PathPrefix, value: " + prefix + "}}], default: {filters: [" + filter + "], backendRefs: [" + version("v1") + "]}},"
		}
		below := func(prefix, more string) string {
			return toV2("{path: {type: PathPrefix, value: " + prefix + "}, " + more + "}")
		}
		global.Apply(routeWith("all", toV2("{path: {type: Exact, value: /exact}}")+toV2("{path: {type: PathPrefix, value: /api}}")+
			toV2(`{path: {type: RegularExpression, value: "/id/[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}/.{1,40}"}}`)+
			below("/method", "method: PUT")+
			below("/header", "headers: [{name: a, value: x}, {type: Prefix, name: b, value: p}, {type: RegularExpression, name: c, value: '[0-9]+'}]")+
			below("/presence", "headers: [{type: Present, name: a}, {type: Absent, name: b}]")+
			below("/query", "queryParams: [{type: Exact, name: a, value: x}, {type: RegularExpression, name: b, value: '[0-9]+'}]")+
			filtered("/api/old", "{type: URLRewrite, urlRewrite: {hostname: new.test, path: {type: ReplacePrefixMatch, replacePrefixMatch: /new}}}")+
			filtered("/strip", "{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}}")+
			filtered("/whole", `{type: URLRewrite, urlRewrite: {path: {type: ReplaceFullPath, replaceFullPath: '/one\1'}}}`)+
			filtered("/headers", `{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: a, value: "100% %HOSTNAME%"}], add: [{name: b, value: more}], remove: [c]}},
				{type: ResponseHeaderModifier, responseHeaderModifier: {set: [{name: seen, value: "yes"}], remove: [x-backend]}}`)+
			filtered("/mirror", "{type: RequestMirror, requestMirror: {backendRef: "+version("v2")+"}}")+
			`{matches: [{path: {type: PathPrefix, value: /moved}}], default: {filters: [{type: RequestRedirect, requestRedirect:
				{scheme: https, hostname: new.test, port: 8443, statusCode: 308, path: {type: ReplacePrefixMatch, replacePrefixMatch: /here}}}]}},
			{matches: [{path: {type: Exact, value: /gone}}], default: {filters: [{type: RequestRedirect, requestRedirect: {path: {type: ReplaceFullPath, replaceFullPath: /there}}}]}},
			{matches: [{path: {type: Exact, value: /split}}], default: {backendRefs: [
				{kind: MeshServiceSubset, name: backend, tags: {version: v1}, weight: 9}, {kind: MeshServiceSubset, name: backend, tags: {version: v2}},
				{kind: MeshService, name: unused, weight: 0}]}},
			{matches: [{path: {type: RegularExpression, value: ".*"}}], default: {backendRefs: [`+version("v1")+"]}}"))
		east.Settle(global)
		Eventually(answerAt(east.port, "GET /gone")).Should(HaveField("Status", http.StatusFound))
	})

	DescribeTable("matches",
		func(backend, target string, headers ...string) {
			Expect(call(east.port, target, headers...)).To(from(backend))
		},
		Entry("an exact path", "v2", "GET /exact?any=query"),
		Entry("not more than the exact path", "v1", "GET /exact/more"),
		Entry("a prefix itself", "v2", "GET /api"),
		Entry("what is below a prefix", "v2", "GET /api/users"),
		Entry("only whole segments", "v1", "GET /apiary"),
		Entry("the longer prefix first", "v1", "GET /api/old"),
		Entry("a regular expression", "v2", "GET /id/123e4567-e89b-12d3-a456-426614174000/x"),
		Entry("a method", "v2", "PUT /method"),
		Entry("not another method", "v1", "GET /method"),
		Entry("headers", "v2", "GET /header", "a: x", "b: prefix", "c: 12"),
		Entry("only all of the headers", "v1", "GET /header", "a: x", "b: prefix", "c: 12a"),
		Entry("a present and an absent header", "v2", "GET /presence", "a: any"),
		Entry("not a header that must be absent", "v1", "GET /presence", "a: any", "b: any"),
		Entry("not without a header that must be present", "v1", "GET /presence"),
		Entry("query parameters", "v2", "GET /query?a=x&b=7"),
		Entry("only all of the parameters", "v1", "GET /query?a=x&b=no"),
	)

	DescribeTable("rewrites",
		func(path, rewritten string) { Expect(call(east.port, "GET "+path).URI).To(Equal(rewritten)) },
		Entry("a prefix", "/api/old/x?q=1", "/new/x?q=1"),
		Entry("the prefix alone", "/api/old", "/new"),
		Entry("a prefix to nothing", "/strip/x", "/x"),
		Entry("the prefix alone to the root", "/strip", "/"),
		Entry("the whole path, as text", "/whole/x?q=1", `/one\1?q=1`),
	)

	It("rewrites the host", func() { Expect(call(east.port, "GET /api/old").Host).To(Equal("new.test")) })

	It("edits headers, and leaves their values as text", func() {
		answer := call(east.port, "GET /headers", "a: old", "b: first", "c: secret")
		Expect(answer.Header).To(And(HaveKeyWithValue("A", []string{"100% %HOSTNAME%"}), HaveKeyWithValue("B", []string{"first", "more"}), Not(HaveKey("C"))))
		Expect(answer.Response).To(And(HaveKeyWithValue("Seen", []string{"yes"}), Not(HaveKey("X-Backend"))))
	})

	It("redirects", func() {
		answer := call(east.port, "GET /moved/x?q=1")
		Expect(answer.Status).To(Equal(http.StatusPermanentRedirect))
		Expect(answer.Response.Get("Location")).To(Equal("https://new.test:8443/here/x?q=1"))
		Expect(call(east.port, "GET /gone").Response.Get("Location")).To(HaveSuffix("/there"))
	})

	It("mirrors", func() {
		before := east.backends["v2"].Requests()
		Expect(call(east.port, "GET /mirror")).To(from("v1"))
		Eventually(east.backends["v2"].Requests).Should(Equal(before + 1))
	})

	It("splits by weight", func() {
		answers := map[string]int{}
		for range 500 {
			answers[call(east.port, "GET /split").Backend]++
		}
		// 50 are expected of v2; these bounds are more than six standard deviations away.
		Expect(answers).To(And(HaveLen(2), HaveKeyWithValue("v2", BeNumerically("~", 52, 44))))
	})
})

var _ = Describe("a call through two real Envoys", Ordered, ContinueOnFailure, func() {
	var global, east *testbed.ControlPlane
	outbounds, inbounds := map[string]int{}, map[string]int{}
	BeforeAll(func() {
		global = bed.Global()
		east = bed.JoinedZone(global, "east")
		applications := map[string]int{"http": testbed.StartBackend("http").Port, "http2": testbed.StartBackend("http2").Port, "grpc": startGRPC(), "tcp": startTCPEcho()}
		var inboundList, outboundList string
		for protocol, application := range applications {
			inbounds[protocol], outbounds[protocol] = bed.Port(), bed.Port()
			inboundList += fmt.Sprintf("{name: %[1]s, port: %d, servicePort: %d, tags: {kuma.io/service: %[1]s, kuma.io/protocol: %[1]s}},", protocol, inbounds[protocol], application)
			outboundList += fmt.Sprintf("{port: %d, tags: {kuma.io/service: %s}},", outbounds[protocol], protocol)
		}
		east.Apply("{type: Dataplane, name: server, labels: {app: server}, networking: {address: 127.0.0.1, inbound: ["+inboundList+"]}}",
			"{type: Dataplane, name: client, networking: {address: 127.0.0.1, outbound: ["+outboundList+"]}}")
		bed.Envoy(east, "server", "sotw")
		bed.Envoy(east, "client", "delta")
	})
	applyTimeout := func(to *testbed.ControlPlane, name, spec string) {
		to.Apply("{type: MeshTimeout, name: " + name + ", spec: {" + spec + "}}")
		DeferCleanup(func() { to.Kdsctl("delete", "meshtimeout", name).OK() })
	}
	// slowly is a request that takes a second, unless a timeout ends it.
	slowly := func(port int, path string) func() (testbed.Answer, error) {
		return answerAt(port, "GET "+path, "x-delay: 1s")
	}
	timedOut, answered := HaveField("Status", http.StatusGatewayTimeout), HaveField("Status", http.StatusOK)

	It("carries HTTP/1.1", func() { Expect(call(outbounds["http"], "GET /").Proto).To(Equal("HTTP/1.1")) })
	It("carries HTTP/2", func() { Expect(call(outbounds["http2"], "GET /").Proto).To(Equal("HTTP/2.0")) })

	It("carries gRPC", func() {
		conn, err := grpc.NewClient(testbed.Loopback(outbounds["grpc"]), grpc.WithTransportCredentials(insecure.NewCredentials()))
		Expect(err).NotTo(HaveOccurred())
		defer func() { Expect(conn.Close()).To(Succeed()) }()
		Expect(healthv1.NewHealthClient(conn).Check(context.Background(), &healthv1.HealthCheckRequest{})).To(HaveField("Status", healthv1.HealthCheckResponse_SERVING))
	})

	It("carries TCP, and closes a connection that a MeshTimeout finds idle", func() {
		applyTimeout(global, "idle", "to: [{targetRef: {kind: MeshService, name: tcp}, default: {idleTimeout: 1s}}]")
		east.Settle(global)
		conn, err := net.Dial("tcp", testbed.Loopback(outbounds["tcp"]))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(conn.Close)
		Expect(io.WriteString(conn, "hello")).To(Equal(5))
		echoed := make(chan []byte, 1)
		go func() { all, _ := io.ReadAll(conn); echoed <- all }()
		Eventually(echoed).Should(Receive(BeEquivalentTo("hello")))
	})

	It("ends a slow request at the caller, unless the zone's own policy allows more", func() {
		applyTimeout(global, "short", "to: [{targetRef: {kind: MeshService, name: http}, default: {http: {requestTimeout: 100ms}}}]")
		Eventually(slowly(outbounds["http"], "/")).Should(timedOut)
		Expect(slowly(outbounds["http2"], "/")()).To(answered)
		applyTimeout(east, "long", "to: [{targetRef: {kind: Mesh}, default: {http: {requestTimeout: 1m}}}]")
		Eventually(slowly(outbounds["http"], "/")).Should(answered)
	})

	It("ends a slow request at one inbound", func() {
		applyTimeout(global, "inbound", "targetRef: {kind: Dataplane, labels: {app: server}, sectionName: http2}, rules: [{default: {http: {requestTimeout: 100ms}}}]")
		Eventually(slowly(inbounds["http2"], "/")).Should(timedOut)
		Expect(slowly(inbounds["http"], "/")()).To(answered)
	})

	It("ends a slow request on one route", func() {
		global.Apply(`{type: MeshHTTPRoute, name: reports, spec: {to: [{targetRef: {kind: MeshService, name: http},
			rules: [{matches: [{path: {type: PathPrefix, value: /reports}}], default: {}}]}]}}`)
		applyTimeout(global, "route", "to: [{targetRef: {kind: MeshHTTPRoute, name: reports}, default: {http: {requestTimeout: 100ms}}}]")
		Eventually(slowly(outbounds["http"], "/reports")).Should(timedOut)
		Expect(slowly(outbounds["http"], "/other")()).To(answered)
	})
})

func startGRPC() int {
	listener, port := testbed.Listen()
	server := grpc.NewServer()
	healthv1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	DeferCleanup(server.Stop)
	return port
}

func startTCPEcho() int {
	listener, port := testbed.Listen()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				_, _ = io.Copy(conn, conn)
				_ = conn.Close()
			}()
		}
	}()
	return port
}
