package policies_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

func exact(service string) string {
	return "{spiffeID: {type: Exact, value: 'spiffe://shop/" + service + "'}}"
}

const wholeMesh = "{spiffeID: {type: Prefix, value: 'spiffe://shop'}}"

// statusWithServerName calls as a client of the mesh that asks for a name of the spec's choice, which no sidecar does.
func (s *site) statusWithServerName(port int, serverName string) int {
	GinkgoHelper()
	secret := func(part string) []byte {
		r, err := s.Client.Get(context.Background(), api.Key{Type: api.SecretType, Mesh: "shop", Name: "shop.ca-builtin-" + part + "-ca"})
		Expect(err).NotTo(HaveOccurred())
		return r.Spec.(*systempb.Secret).GetData().GetValue()
	}
	ca, err := tls.X509KeyPair(secret("cert"), secret("key"))
	Expect(err).NotTo(HaveOccurred())
	leaf, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		NotBefore: time.Now().Add(-time.Minute), NotAfter: time.Now().Add(time.Hour), URIs: []*url.URL{{Scheme: "spiffe", Host: "shop", Path: "/tool"}},
	}, ca.Leaf, ca.Leaf.PublicKey, ca.PrivateKey)
	Expect(err).NotTo(HaveOccurred())
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{leaf}, PrivateKey: ca.PrivateKey}},
		ServerName:   serverName, NextProtos: []string{"kuma"}, InsecureSkipVerify: true, // the server has no such name
	}}}
	response, err := client.Get("https://" + testbed.Loopback(port))
	Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	return response.StatusCode
}

var _ = Describe("an inbound with mTLS", Ordered, ContinueOnFailure, func() {
	var s *site
	var server, webhook, both *sidecar
	BeforeAll(func() {
		s = startSite(mtlsMesh, allowAll)
		server, webhook, both = s.startSidecar("server", "team: back"), s.startSidecar("webhook", "team: front, version: v2"), s.startSidecar("both", "team: back")
		both.serves("reports", "tcp", bed.Port())
	})
	// callers returns the ports at which web, webhook and both reach a new service.
	callers := func(service string, policies ...string) (int, int, int) {
		server.serves(service, "http", startApplication("a").port, policies...)
		return s.web.calls(service), webhook.calls(service), both.calls(service)
	}
	limit := func(match, settings string) string {
		return fmt.Sprintf("{matches: [%s], default: {local: {http: {%s}}}},", match, settings)
	}

	It("counts the requests of each match apart, and lays the narrower rule over the wider", func() {
		fromWeb, fromWebhook, fromBoth := callers("limited", on(api.MeshRateLimitType, "limited", "rules: ["+
			limit(exact("web"), "requestRate: "+perHour(4))+limit(exact("reports"), "disabled: true")+
			limit(wholeMesh, "onRateLimit: {status: 423}")+limit("", "requestRate: "+perHour(2))+"]"))
		Expect(tally(6, statusOf(fromWebhook))).To(Equal(map[int]int{200: 2, 423: 4}))
		Expect(tally(6, statusOf(fromWeb))).To(Equal(map[int]int{200: 4, 423: 2}))
		Expect(tally(6, statusOf(fromBoth))).To(only(200))
	})

	It("keeps one count for all whom no limit names, though a fault tells them apart", func() {
		fromWeb, fromWebhook, _ := callers("shared", on(api.MeshRateLimitType, "shared", "rules: ["+limit("", "requestRate: "+perHour(2))+"]"),
			on(api.MeshFaultInjectionType, "shared", "rules: [{matches: ["+exact("web")+"], default: {http: ["+abort(500)+"]}}]"))
		Expect([]int{statusOf(fromWeb)(), statusOf(fromWebhook)(), statusOf(fromWeb)(), statusOf(fromWebhook)()}).To(Equal([]int{500, 200, 429, 429}))
	})

	It("gives a client the faults of the strongest entry under from that it matches", func() {
		fromWeb, fromWebhook, fromBoth := callers("tagged", on(api.MeshFaultInjectionType, "tagged", `from: [
			{targetRef: {kind: Mesh}, default: {http: [`+abort(500)+`]}},
			{targetRef: {kind: MeshSubset, tags: {team: front}}, default: {http: [`+abort(501)+`]}},
			{targetRef: {kind: MeshSubset, tags: {team: front, version: v2}}, default: {http: []}}]`))
		Expect([]int{statusOf(fromWeb)(), statusOf(fromWebhook)(), statusOf(fromBoth)()}).To(Equal([]int{501, 200, 500}))
	})

	It("adds up the faults of the rules that a client matches", func() {
		fromWeb, fromWebhook, _ := callers("stacked", on(api.MeshFaultInjectionType, "stacked", "rules: [{matches: ["+wholeMesh+"], default: {http: ["+abort(500)+"]}},"+
			"{matches: ["+exact("web")+"], default: {http: [{abort: {httpStatus: 501, percentage: 50}}]}}]"))
		Expect(tally(40, statusOf(fromWeb))).To(only(500, 501))
		Expect(tally(40, statusOf(fromWebhook))).To(only(500))
	})

	It("has timeouts by client, beside a limit for another of the client's names", func() {
		fromWeb, _, fromBoth := callers("timed", on(api.MeshTimeoutType, "timed", "rules: [{matches: ["+exact("both")+"], default: {http: {requestTimeout: 100ms}}}]"),
			on(api.MeshRateLimitType, "timed", "rules: ["+limit(exact("reports"), "requestRate: "+perHour(1))+"]"))
		Expect(statusOf(fromBoth, "x-script: hang")()).To(Equal(http.StatusGatewayTimeout))
		Expect(statusOf(fromBoth)()).To(Equal(429))
		Expect(call(fromWeb, "GET /").Header.Get("x-envoy-expected-rq-timeout-ms")).NotTo(Equal("100"))
	})

	It("matches the server name that a client asked for", func() {
		port := server.serves("named", "http", startApplication("a").port,
			on(api.MeshFaultInjectionType, "named", "rules: [{matches: [{sni: {type: Exact, value: one.test}}], default: {http: ["+abort(500)+"]}}]"))
		Expect(s.statusWithServerName(port, "one.test")).To(Equal(500))
		Expect(s.statusWithServerName(port, "two.test")).To(Equal(200))
		Expect(s.statusWithServerName(port, "")).To(Equal(200))
	})

	It("takes no identity from a header that the caller sent", func() {
		port := server.serves("open", "http", startApplication("a").port, on(api.MeshTLSType, "open", "rules: [{default: {mode: Permissive}}]"),
			on(api.MeshFaultInjectionType, "open", "rules: [{matches: ["+exact("web")+"], default: {http: ["+abort(500)+"]}}]"))
		const header = "x-forwarded-client-cert: By=x;URI=spiffe://shop/web"
		Expect([]int{statusOf(port, header)(), statusOf(webhook.calls("open"), header)(), statusOf(s.web.calls("open"))()}).To(Equal([]int{200, 200, 500}))
	})

	It("counts connections with and without TLS together, but not those that it refuses", func() {
		limited := func(service string) string {
			return on(api.MeshRateLimitType, service, "rules: [{default: {local: {tcp: {connectionRate: "+perHour(2)+"}}}}]")
		}
		direct := server.serves("permissive", "tcp", testbed.StartTCPBackend("a"), limited("permissive"), on(api.MeshTLSType, "permissive", "rules: [{default: {mode: Permissive}}]"))
		meshed := s.web.calls("permissive")
		Expect([]string{tcpBackendOf(direct)(), tcpBackendOf(meshed)(), tcpBackendOf(direct)(), tcpBackendOf(meshed)()}).To(Equal([]string{"a", "a", "", ""}))

		direct = server.serves("strict", "tcp", testbed.StartTCPBackend("a"), limited("strict"))
		Expect(tally(3, tcpBackendOf(direct))).To(only(""))
		Expect(tally(3, tcpBackendOf(s.web.calls("strict")))).To(Equal(map[string]int{"a": 2, "": 1}))
	})
})
