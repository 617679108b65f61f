package kumadp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

func refused(status int, text string) OmegaMatcher {
	return And(HaveField("Status", status), HaveField("Body", ContainSubstring(text)))
}

var _ = Describe("a zone that kuma-dp dials", Ordered, ContinueOnFailure, func() {
	var (
		zone          *testbed.ControlPlane
		web, payments request
	)
	BeforeAll(func() {
		zone = startZone()
		web, payments = sidecar("web", "web", bed.Port(), ""), sidecar("payments", "payments", bed.Port(), "")
		zone.Apply(payments.Resource, "{type: Mesh, name: other}", secret(api.SecretType, "dataplane-token-revocations-default", []byte("a,stolen\n")))
	})

	It("answers with JSON or the bare bootstrap, and writes nothing", func() {
		revision := zone.Revision()
		Expect(ask(zone, web).Body).To(ContainSubstring(`"kumaSidecarConfiguration":{"networking":{"address":"127.0.0.1"}}`))
		body, err := json.Marshal(web)
		Expect(err).NotTo(HaveOccurred())
		Expect(postBootstrap(zone, "*/*", body).Body).To(MatchJSON(bootstrapOf(zone, web)))
		Expect(zone.Revision()).To(Equal(revision))
	})

	It("has the status codes that kuma-dp acts on", func() {
		Expect(postBootstrap(zone, "", []byte("{"))).To(refused(http.StatusBadRequest, "JSON"))
		Expect(ask(zone, web.with(""))).To(refused(http.StatusUnprocessableEntity, "a token is needed"))
		Expect(ask(zone, request{Mesh: "default", Name: "web", Token: web.Token})).To(Equal(reply{Status: http.StatusNotFound}))
		Expect(ask(zone, request{Name: "web", ProxyType: "gateway", Token: web.Token})).To(refused(http.StatusUnprocessableEntity, "proxyType"))
		Expect(ask(zone, sidecar("web", "web", 70000, ""))).To(refused(http.StatusUnprocessableEntity, "servicePort"))
		other := web
		other.Name = "another"
		Expect(ask(zone, other)).To(refused(http.StatusUnprocessableEntity, "must be dataplane/another"))
	})

	It("refuses transparent proxying, by field or by flag", func() {
		field, flag := sidecar("web", "web", bed.Port(), "transparentProxying: {redirectPortInbound: 15006, redirectPortOutbound: 15001}"), web
		flag.Transparent = &struct{}{}
		Expect([]reply{ask(zone, field), ask(zone, flag)}).To(HaveEach(refused(http.StatusUnprocessableEntity, "do not proxy transparently")))
	})

	DescribeTable("takes a token", func(c claims) {
		Expect(ask(zone, web.with(tokenOf(c)))).To(HaveField("Status", http.StatusOK))
	},
		Entry("of the mesh", claims{Mesh: "default"}),
		Entry("with every claim", claims{Mesh: "default", Name: "web", Type: "dataplane", Workload: "shop", Tags: tags{"kuma.io/service": {"api", "web"}}}),
	)

	DescribeTable("refuses a token", func(c claims, reason string) {
		token := tokenOf(c)
		Expect(ask(zone, web.with(token))).To(And(refused(http.StatusUnauthorized, reason), HaveField("Body", Not(ContainSubstring(token)))))
	},
		Entry("of another name", claims{Mesh: "default", Name: "api"}, `name "api"`),
		Entry("of another mesh", claims{Mesh: "other"}, `mesh "other"`),
		Entry("of another type", claims{Mesh: "default", Type: "ingress"}, `type "ingress"`),
		Entry("of another workload", claims{Mesh: "default", Workload: "bank"}, "kuma.io/workload: bank"),
		Entry("of another service", forService("api"), "only with the values"),
		Entry("of a tag that the proxy lacks", claims{Mesh: "default", Tags: tags{"team": {"a"}}}, "requires the tag team"),
		Entry("that is revoked", claims{RegisteredClaims: jwt.RegisteredClaims{ID: "stolen"}}, "revoked"),
		Entry("that has expired", claims{RegisteredClaims: jwt.RegisteredClaims{ExpiresAt: jwt.NewNumericDate(time.Unix(1e9, 0))}}, "expired"),
	)

	It("refuses a token that the mesh's key has not signed", func() {
		unsigned, err := jwt.NewWithClaims(jwt.SigningMethodNone, forService("web")).SignedString(jwt.UnsafeAllowNoneSignatureType)
		Expect(ask(zone, web.with(unsigned)), err).To(refused(http.StatusUnauthorized, "malformed"))
		Expect(ask(zone, web.with(sign(zoneKey, "7", forService("web"))))).To(refused(http.StatusUnauthorized, "signature"))
		Expect(ask(zone, web.with(sign(meshKey, "8", forService("web"))))).To(refused(http.StatusUnauthorized, "dataplane-token-signing-key-default-8"))
		Expect(ask(zone, request{Mesh: "other", Name: "web", Token: tokenOf(claims{})})).To(refused(http.StatusUnauthorized, "signing-key-other-7"))
	})

	It("takes a token of kds only for a proxy that is already there", func() {
		own := payments.with(zone.Kdsctl("token", "create", "proxy", "payments").OK())
		Expect(ask(zone, own)).To(refused(http.StatusUnauthorized, "may not write its proxy"))
		own.Resource = ""
		Expect(ask(zone, own)).To(HaveField("Status", http.StatusOK))
	})

	It("runs an ingress with a zone token of its zone and scope", func() {
		door := request{Name: "door", ProxyType: "ingress", adminPort: bed.Port()}
		door.Resource = fmt.Sprintf("{type: ZoneIngress, name: door, networking: {address: 127.0.0.1, port: %d, admin: {port: %d}}}", bed.Port(), door.adminPort)
		Expect(ask(zone, door.with(sign(zoneKey, "1", claims{Zone: "west", Scope: []string{"ingress"}})))).To(refused(http.StatusUnauthorized, `zone "west"`))
		Expect(ask(zone, door.with(sign(zoneKey, "1", claims{Scope: []string{"egress"}})))).To(refused(http.StatusUnauthorized, "lacks ingress"))
		Expect(ask(zone, door.with(tokenOf(claims{Scope: []string{"ingress"}})))).To(refused(http.StatusUnauthorized, "key is not in this zone"))
		run(zone, door.with(sign(zoneKey, "1", claims{Zone: "east", Scope: []string{"ingress"}})))
	})

	It("issues tokens as Kuma's API does, with the newest key", func() {
		issue := func(kind, body string) reply {
			return post(http.DefaultClient, zone.URL+"/tokens/"+kind, "*/*", []byte(body))
		}
		token := issue("dataplane", `{"mesh": "default", "name": "", "tags": {"kuma.io/service": ["web"]}, "type": "", "workload": "", "validFor": "1h"}`).Body
		Expect(jwt.Parse(token, func(*jwt.Token) (any, error) { return &meshKey.PublicKey, nil })).To(HaveField("Header", HaveKeyWithValue("kid", "7")))
		Expect(ask(zone, web.with(token))).To(HaveField("Status", http.StatusOK))
		Expect(ask(zone, payments.with(token))).To(HaveField("Status", http.StatusUnauthorized))
		Expect(issue("dataplane", `{"mesh": "none"}`)).To(refused(http.StatusNotFound, "no mesh"))
		Expect(issue("dataplane", `{"mesh": "default", "validFor": "-1h"}`)).To(refused(http.StatusBadRequest, "validFor"))
		Expect(issue("zone", `{"scope": ["cp"]}`)).To(refused(http.StatusBadRequest, "scope"))
	})

	DescribeTable("gives a token of one service nothing of another on the stream either", func(carries bool) {
		own := sidecar("intruder", "web", bed.Port(), "")
		if !carries {
			zone.Apply(own.Resource)
			own.Resource = ""
		}
		Expect(ask(zone, renamed(own, "payments"))).To(refused(http.StatusUnauthorized, "only with the values"))
		envoy := startEnvoy(strings.ReplaceAll(bootstrapOf(zone, own), "intruder", "payments"), own.adminPort)
		Eventually(envoy.Log).Should(ContainSubstring("only with the values"))
		Expect(envoy.Page("/config_dump")).NotTo(MatchRegexp(`"dynamic_(listeners|\w+_(clusters|secrets))"`))
		Expect(zone.Proxy("payments")()).To(And(HaveField("State", rest.Offline), HaveField("Services", ConsistOf("payments"))))
	},
		Entry("when it carries a Dataplane of that name", true), Entry("when it only claims the name", false),
	)

	It("gives no EnvoyConfig to a proxy that chose its own labels", func() {
		zone.Apply(`{type: EnvoyConfig, name: edge, spec: {targetRef: {kind: Dataplane, labels: {kuma.io/workload: shop}},
  clusters: [{name: private-backend, load_assignment: {cluster_name: private-backend}}]}}`)
		DeferCleanup(func() { zone.Kdsctl("delete", "envoyconfig", "edge").OK() })
		Expect(run(zone, sidecar("chooser", "web", bed.Port(), "")).Page("/config_dump")).NotTo(ContainSubstring("private-backend"))
		Expect(zone.Proxy("chooser")().Problems).To(ContainElement(ContainSubstring("envoyconfig/edge is left out")))
		applied := sidecar("chosen", "web", bed.Port(), "")
		zone.Apply(applied.Resource)
		applied.Resource = ""
		Expect(run(zone, applied).Page("/config_dump")).To(ContainSubstring("private-backend"))
	})

	It("ends a stream when its token stops holding", func() {
		start := func(name, keyID string, c claims) (request, *testbed.Envoy) {
			r := sidecar(name, "web", bed.Port(), "")
			c.ID = name
			return r, run(zone, r.with(sign(meshKey, keyID, c)))
		}
		zone.Apply(signingKey("2"))
		_, revoked := start("revoked", "7", claims{})
		_, rotated := start("rotated", "2", claims{})
		edited, retagged := start("retagged", "7", forService("web"))

		zone.Apply(secret(api.SecretType, "dataplane-token-revocations-default", []byte("stolen,revoked")))
		Eventually(revoked.Log).Should(ContainSubstring("the token is revoked"))
		zone.Kdsctl("delete", "secret", "dataplane-token-signing-key-default-2").OK()
		Eventually(rotated.Log).Should(ContainSubstring("key is not in this zone"))
		Expect(zone.Proxy("retagged")()).NotTo(HaveField("State", rest.Offline))
		zone.Apply(strings.Replace(edited.Resource, "service: web", "service: payments", 1))
		Eventually(retagged.Log).Should(ContainSubstring("only with the values"))
		Expect(retagged.Page("/certs")).To(And(ContainSubstring("spiffe://default/web"), Not(ContainSubstring("payments"))))

		_, expired := start("expired", "7", claims{RegisteredClaims: jwt.RegisteredClaims{ExpiresAt: jwt.NewNumericDate(time.Now().Add(10 * time.Second))}})
		Eventually(expired.Log).Should(ContainSubstring("the token has expired"))
		Expect(zone.Log() + expired.Page("/config_dump")).NotTo(ContainSubstring("eyJhbGciOi"))
	})

	It("answers kuma-dp on its sockets", func() {
		r := sidecar("asked", "web", bed.Port(), "")
		r.Workdir = socketDir()
		run(zone, r)
		get := func(socket, path, etag string) (*http.Response, error) {
			call, err := http.NewRequest(http.MethodGet, "http://localhost"+path, nil)
			Expect(err).NotTo(HaveOccurred())
			if etag != "" {
				call.Header.Set("If-None-Match", etag)
			}
			response, err := (&http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
				return net.Dial("unix", filepath.Join(r.Workdir, socket))
			}}).RoundTrip(call)
			Expect(err).NotTo(HaveOccurred())
			return response, response.Body.Close()
		}
		const settings = "kuma-mesh-metric-config.sock"
		Expect(get("kuma-envoy-admin.sock", "/ready", "")).To(HaveHTTPStatus(http.StatusOK))
		Expect(get(settings, "/meshmetric", "")).To(HaveHTTPStatus(http.StatusNotFound))
		Expect(get(settings, "/dns", "")).To(And(HaveHTTPStatus(http.StatusOK), HaveHTTPHeaderWithValue("ETag", `"empty"`)))
		Expect(get(settings, "/dns", `"empty"`)).To(HaveHTTPStatus(http.StatusNotModified))
	})
})
