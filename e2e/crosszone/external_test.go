package crosszone_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// credential is a self-signed certificate, which is its own CA.
type credential struct {
	cert, key []byte
}

func newCredential(names ...string) credential {
	GinkgoHelper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Expect(err).NotTo(HaveOccurred())
	template := &x509.Certificate{DNSNames: names, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = names[0]
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	Expect(err).NotTo(HaveOccurred())
	der, err := x509.MarshalPKCS8PrivateKey(key)
	Expect(err).NotTo(HaveOccurred())
	return credential{pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})}
}

// serveTLS answers with "tls", the server name that was asked for, and the client's name if it gave one.
func serveTLS(own credential) int {
	GinkgoHelper()
	pair, err := tls.X509KeyPair(own.cert, own.key)
	Expect(err).NotTo(HaveOccurred())
	listener, port := testbed.Listen()
	server := &http.Server{
		ErrorLog: log.New(GinkgoWriter, "", 0), TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequestClientCert},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			words := []string{"tls", r.TLS.ServerName}
			for _, client := range r.TLS.PeerCertificates {
				words = append(words, client.Subject.CommonName)
			}
			_ = json.NewEncoder(w).Encode(testbed.Echo{Backend: strings.Join(words, " "), Proto: r.Proto, Host: r.Host, Header: r.Header}) //nolint:errchkjson // the caller has gone
		}),
	}
	go func() { _ = server.ServeTLS(listener, "", "") }()
	DeferCleanup(func() { _ = server.Close() })
	return port
}

func inline(text []byte) string { return `{inline: ` + base64.StdEncoding.EncodeToString(text) + `}` }

func secret(name string, data []byte) string {
	return `{type: Secret, mesh: a, name: ` + name + `, data: ` + base64.StdEncoding.EncodeToString(data) + `}`
}

func external(name, protocol, more string) string {
	return fmt.Sprintf(`{type: MeshExternalService, mesh: a, name: %s, spec: {match: {port: 443, protocol: %s}, %s}}`, name, protocol, more)
}

func endpointAt(port int) string {
	return fmt.Sprintf(`endpoints: [{address: localhost, port: %d}]`, port)
}

var _ = Describe("external services", Ordered, func() {
	var (
		global  *testbed.ControlPlane
		east    zone
		web     caller
		egress  *testbed.Envoy
		client  credential
		answers map[string]string
		plain   int
	)

	BeforeAll(func() {
		own, public, stranger := newCredential("localhost", "api.test"), newCredential("localhost"), newCredential("stranger.test")
		client, plain = newCredential("client.test"), testbed.StartBackend("plain").Port
		port, strangerPort := serveTLS(own), serveTLS(stranger)
		secured := func(port int, verification string) string {
			return endpointAt(port) + `, tls: {enabled: true, verification: {` + verification + `}}`
		}
		trusting := func(c credential) string { return "caCert: " + inline(c.cert) }
		cases := []struct{ name, protocol, spec, answer string }{
			{"plain", "http", endpointAt(plain), "plain"},
			{"secured", "http", secured(port, trusting(own)), "tls localhost"},
			{"http2", "http2", secured(port, trusting(own)), "tls localhost"},
			{"tcp", "tcp", secured(port, trusting(own)), "tls localhost"},
			{"public", "http", secured(serveTLS(public), ""), "tls localhost"},
			{"named", "http", secured(port, trusting(own)+", serverName: api.test"), "tls api.test"},
			{"wrong-name", "http", secured(strangerPort, trusting(stranger)), "503"},
			{"other-name", "http", secured(strangerPort, trusting(stranger)+", subjectAltNames: [{type: Prefix, value: stranger.}]"), "tls localhost"},
			{"wrong-ca", "http", secured(port, trusting(stranger)), "503"},
			{"not-public", "http", secured(port, ""), "503"},
			{"skip-san", "http", secured(strangerPort, trusting(stranger)+", mode: SkipSAN"), "tls localhost"},
			{"skip-san-wrong-ca", "http", secured(strangerPort, trusting(own)+", mode: SkipSAN"), "503"},
			{"skip-ca", "http", secured(port, "mode: SkipCA"), "tls localhost"},
			{"skip-all", "http", secured(strangerPort, "mode: SkipAll"), "tls localhost"},
			{"too-old", "http", endpointAt(port) + `, tls: {enabled: true, version: {max: TLS11}, verification: {mode: SkipAll}}`, "503"},
			{"mutual", "http", secured(port, trusting(own)+", clientCert: {secret: client-cert}, clientKey: {secret: client-key}"), "tls localhost client.test"},
			{"broken", "http", secured(port, "caCert: {secret: missing}"), "503"},
			{"fallback", "http", fmt.Sprintf(`endpoints: [{address: 127.0.0.1, port: %d}, {address: 127.0.0.1, port: %d, priority: 3}, {address: 127.0.0.1, port: %d, priority: 7}]`,
				bed.Port(), testbed.StartBackend("second").Port, plain), "second"},
		}
		global = bed.Global()
		documents, outbounds := []string{mesh("a", mutualTLS), secret("client-cert", client.cert), secret("client-key", client.key)}, map[string]string{}
		answers = map[string]string{}
		for _, c := range cases {
			documents, answers[c.name] = append(documents, external(c.name, c.protocol, c.spec)), c.answer
			outbounds[c.name] = `backendRef: {kind: MeshExternalService, name: ` + c.name + `}`
		}
		global.Apply(documents...)
		GinkgoT().Setenv("SSL_CERT_FILE", testbed.File("roots.pem", string(public.cert)))
		east = join(global, "east", "--cluster-linger", "1s")
		web = east.call("a", "web", outbounds)
	})

	answerAsWritten := func() {
		GinkgoHelper()
		for name, answer := range answers {
			Eventually(web.tally(name, 3)).Should(only(answer), name)
		}
		seen, err := testbed.Call(web.ports["http2"], "GET /")
		Expect(seen.Echo, err).To(And(HaveField("Proto", "HTTP/2.0"), HaveField("Host", "localhost"), HaveField("Header", Not(HaveKey("X-Forwarded-Client-Cert")))))
		Expect(east.Proxy("web")()).To(And(hasProblem(`MeshExternalService broken gets no traffic: tls.verification.caCert: there is no Secret "missing"`), Not(HaveField("State", rest.Rejected))))
	}
	holdsClientKey := func(e *testbed.Envoy) func() bool {
		return func() bool {
			return strings.Contains(e.Page("/config_dump?resource=dynamic_active_secrets"), ":certificate")
		}
	}
	obeyPermissions := func(denied string) {
		GinkgoHelper()
		permit := func(caller string) string {
			return `{type: MeshTrafficPermission, mesh: a, name: out, spec: {targetRef: {kind: MeshService, name: plain},
				from: [{targetRef: {kind: MeshService, name: ` + caller + `}, default: {action: Allow}}]}}`
		}
		global.Apply(mesh("a", mutualTLS, "routing: {defaultForbidMeshExternalServiceAccess: true}"), allowAll("a"))
		Eventually(web.tally("plain", 3)).Should(only(denied))
		Eventually(web.tally("tcp", 3)).Should(only("error"))
		Expect(east.Proxy("web")()).To(hasProblem("MeshExternalService plain is closed to this proxy"))
		global.Apply(permit("web"))
		Eventually(web.tally("plain", 3)).Should(only("plain"))
		Expect(web.answer("secured")()).To(Equal(denied))

		global.Apply(mesh("a", mutualTLS), permit("someone-else"))
		Eventually(web.tally("plain", 3)).Should(only(denied))
		Eventually(web.tally("secured", 3)).Should(only(answers["secured"]))
		remove(global, api.MeshTrafficPermissionType, "a", "out")
		Eventually(web.tally("plain", 3)).Should(only("plain"))
	}

	It("are dialed by the caller where there is no egress, each by its own TLS settings, and a broken one says why", func() {
		answerAsWritten()
		Expect(holdsClientKey(web.Envoy)()).To(BeTrue())
	})

	It("are closed there to callers without permission", func() { obeyPermissions("503") })

	Context("once an egress starts under load", func() {
		var load *testbed.Load
		BeforeAll(func() {
			load = testbed.StartHTTPLoad(web.ports["mutual"], false)
			load.AwaitAnswers(answers["mutual"], 5)
			egress = east.egress()
		})

		It("move to it with no failed request, and the caller gives up their keys", func() {
			Eventually(func() float64 { return egress.Stat(`http.external_a_mutual.downstream_rq_2xx`) }).Should(BeNumerically(">", 20))
			Eventually(holdsClientKey(web.Envoy)).Should(BeFalse())
			load.AwaitAnswers(answers["mutual"], 5)
			web.finish(load)
			answerAsWritten()
			Expect(east.Proxy("egress")()).To(And(isSynced(), hasProblem(`MeshExternalService broken of mesh a is not served`)))
		})

		It("are closed by the egress to callers without permission", func() { obeyPermissions("403") })

		It("take a route in the moment that they are made, and give it up in the moment that they are deleted", func() {
			load = testbed.StartLoad(web.ports["plain"])
			load.AwaitAnswers("plain", 10)
			global.Apply(external("new", "http", endpointAt(testbed.StartBackend("new").Port)),
				strings.Replace(routeOf("plain", "{kind: MeshExternalService, name: new}"), "kind: MeshService", "kind: MeshExternalService", 1))
			load.AwaitAnswers("new", 20)
			remove(global, api.MeshExternalServiceType, "a", "new")
			load.AwaitAnswers("plain", 20)
			Eventually(func() string { return egress.Page("/config_dump") }).ShouldNot(ContainSubstring(".new.443.a.mes"))
			web.finish(load)
		})

		It("leave the egress when mTLS goes off and return when it comes on, with no failed request", func() {
			load = testbed.StartHTTPLoad(web.ports["secured"], false)
			relayed := func() float64 {
				before := egress.Stat(`http.external_a_secured.downstream_rq_total`)
				load.AwaitAnswers(answers["secured"], 10)
				return egress.Stat(`http.external_a_secured.downstream_rq_total`) - before
			}
			global.Apply(mesh("a"))
			Eventually(func() string { return egress.Page("/config_dump") }).ShouldNot(ContainSubstring(".secured.443.a.mes"))
			Expect(relayed()).To(BeZero())
			global.Apply(mesh("a", mutualTLS))
			Eventually(relayed).Should(BeNumerically(">", 0))
			web.finish(load)
		})

		It("get no key of the mesh into a proxy", func() {
			var ca credential
			for _, r := range global.List(api.SecretType) {
				switch data := r.Spec.(*systempb.Secret).GetData().GetValue(); r.Name {
				case "a.ca-builtin-cert-ca":
					ca.cert = data
				case "a.ca-builtin-key-ca":
					ca.key = data
				}
			}
			presenting := func(key string) string {
				return external("mutual", "http", endpointAt(plain)+`, tls: {enabled: true, verification: {mode: SkipAll, clientCert: `+inline(ca.cert)+`, clientKey: {secret: `+key+`}}}`)
			}
			for _, key := range []string{"a.ca-builtin-key-ca", "dataplane-token-signing-key-a-1"} {
				Expect(global.Kdsctl("apply", "-f", testbed.File("service.yaml", presenting(key))).Stderr).To(ContainSubstring("is a key of the mesh itself"))
			}
			global.Apply(secret("copy", ca.key), presenting("copy"), external("secured", "http", endpointAt(plain)+`, tls: {enabled: true, verification: {caCert: {secret: a.ca-builtin-key-ca}}}`))
			Eventually(east.Proxy("egress")).Should(And(hasProblem("clientKey: is a key of the mesh itself"), hasProblem("caCert: holds no PEM certificate")))
			Eventually(holdsClientKey(egress)).Should(BeFalse())
		})
	})
})
