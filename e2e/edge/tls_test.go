package edge_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// pair is a certificate that signs itself, and its key, as PEM.
type pair struct{ cert, key []byte }

func newPair(name string) pair {
	GinkgoHelper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Expect(err).NotTo(HaveOccurred())
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	Expect(err).NotTo(HaveOccurred())
	private, err := x509.MarshalPKCS8PrivateKey(key)
	Expect(err).NotTo(HaveOccurred())
	return pair{pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})}
}

func secret(name string, data []byte, forProxies bool) string {
	return fmt.Sprintf(`{type: Secret, name: %s, labels: {kds/for-envoy-config: "%t"}, data: %s}`, name, forProxies, base64.StdEncoding.EncodeToString(data))
}

func (p pair) secrets(stem string) []string {
	return []string{secret(stem+"-cert", p.cert, true), secret(stem+"-key", p.key, true)}
}

// dial succeeds only if the server presents this certificate.
func (p pair) dial(port int) (net.Conn, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(p.cert)
	connection, err := tls.Dial("tcp", testbed.Loopback(port), &tls.Config{RootCAs: roots})
	if err == nil {
		DeferCleanup(func() { _ = connection.Close() })
	}
	return connection, err
}

func (p pair) awaitAt(port int) (connection net.Conn) {
	GinkgoHelper()
	Eventually(func() (err error) { connection, err = p.dial(port); return err }).Should(Succeed())
	Expect(backendOver(connection)).To(Equal("shop"))
	return connection
}

func tlsSocket(context, common string) string {
	return `transport_socket: {name: tls, typed_config: {"@type": ` + extensions + `transport_sockets.tls.v3.` + context + `, common_tls_context: {` + common + `}}}`
}

var _ = Describe("TLS at the edge", Ordered, func() {
	var (
		edge     site
		clusters string
	)
	https := func(name string, port int, common string, more ...string) string {
		return envoyConfig(name, append(more, clusters, list("listeners", listener(name, port, httpTo("shop"), tlsSocket("DownstreamTlsContext", common))))...)
	}
	fromSecrets := func(stem string) string {
		return `{certificate_chain: {secret: ` + stem + `-cert}, private_key: {secret: ` + stem + `-key}}`
	}
	BeforeAll(func() {
		edge, clusters = startSite(bed.Zone("east"), "delta"), list("clusters", staticCluster("shop", testbed.StartBackend("shop").Port))
	})

	// renews serves a first certificate and then a second, and keeps a connection of the first.
	renews := func(port int, config string, install func(pair)) {
		GinkgoHelper()
		first, second := newPair("first"), newPair("second")
		install(first)
		edge.serve(config)
		open := first.awaitAt(port)
		install(second)
		second.awaitAt(port)
		Expect(backendOver(open)).To(Equal("shop"))
		Expect(edge.envoy.Stat(drains)).To(BeZero())
		Expect(edge.Proxy("edge")()).To(HaveField("State", rest.Synced))
	}

	It("renews from Secrets that the listener names", func() {
		port := bed.Port()
		renews(port, https("in-place", port, list("tls_certificates", fromSecrets("a"))), func(p pair) { edge.Apply(p.secrets("a")...) })
	})

	It("renews from Secrets under secrets", func() {
		port := bed.Port()
		config := https("by-name", port, `tls_certificate_sds_secret_configs: [{name: shop}]`, list("secrets", `{name: shop, tls_certificate: `+fromSecrets("b")+`}`))
		renews(port, config, func(p pair) { edge.Apply(p.secrets("b")...) })
	})

	DescribeTable("renews from files", func(name, watch string, put func(path string, data []byte) error) {
		port, dir := bed.Port(), filepath.Join(edge.DataDir, name) // which lasts as long as the Envoy
		Expect(os.Mkdir(dir, 0o700)).To(Succeed())
		certificate := fmt.Sprintf(`{certificate_chain: {filename: %s/tls.crt}, private_key: {filename: %[1]s/tls.key}`+watch+`}`, dir)
		renews(port, https(name, port, list("tls_certificates", certificate)), func(p pair) {
			Expect(put(filepath.Join(dir, "tls.crt"), p.cert)).To(Succeed())
			Expect(put(filepath.Join(dir, "tls.key"), p.key)).To(Succeed())
		})
	},
		Entry("that are renamed into place", "renamed", "", func(path string, data []byte) error {
			Expect(os.WriteFile(path+".new", data, 0o600)).To(Succeed())
			return os.Rename(path+".new", path)
		}),
		Entry("that are written in place", "written", `, watched_directory: {path: %[1]s, watch_modify: true}`,
			func(path string, data []byte) error { return os.WriteFile(path, data, 0o600) }),
	)

	It("verifies an upstream against roots from a Secret", func() {
		server, port, upstream := newPair("upstream"), bed.Port(), bed.Port()
		cluster := `{name: secure, load_assignment: ` + assignment("secure", upstream) + `, ` + tlsSocket("UpstreamTlsContext", `validation_context: {trusted_ca: {secret: roots}}`) + `}`
		edge.serve(append(server.secrets("c"), secret("roots", newPair("stranger").cert, true), https("upstream", upstream, list("tls_certificates", fromSecrets("c"))),
			envoyConfig("client", list("listeners", listener("client", port, httpTo("secure"))), list("clusters", cluster)))...)
		server.awaitAt(upstream)
		Eventually(answerAt(port)).Should(HaveField("Status", 503))
		edge.serve(secret("roots", server.cert, true))
		Eventually(answerAt(port)).Should(from("shop"))
	})

	It("gives out no Secret without the label, and renews the others meanwhile", func() {
		private, renewed, port, other := newPair("private"), newPair("renewed"), bed.Port(), bed.Port()
		edge.serve(append(newPair("first").secrets("d"), https("other", other, list("tls_certificates", fromSecrets("d"))))...)
		edge.Apply(secret("e-cert", private.cert, true), secret("e-key", private.key, false), https("private", port, list("tls_certificates", fromSecrets("e"))))
		Eventually(edge.Proxy("edge")).Should(rejectedWith("envoyconfig/private: the Secret e-key is not meant for proxies"))
		edge.Apply(renewed.secrets("d")...)
		renewed.awaitAt(other)
		Expect(edge.envoy.Page("/config_dump")).NotTo(ContainSubstring("kds:listener:private"))

		edge.serve(private.secrets("e")...)
		private.awaitAt(port)
	})

	It("keeps the old certificate if a key does not fit, and shows no key", func() {
		good, bad, port := newPair("good"), newPair("bad"), bed.Port()
		edge.serve(append(good.secrets("f"), https("mismatch", port, list("tls_certificates", fromSecrets("f"))))...)
		edge.Apply(secret("f-key", bad.key, true))
		Eventually(edge.Proxy("edge")).Should(rejectedWith("KEY_VALUES_MISMATCH"))
		good.awaitAt(port)
		Expect([]string{edge.Log(), edge.Kdsctl("proxy", "list").Stdout, edge.Kdsctl("proxy", "config", "edge").OK()}).NotTo(ContainElement(Or(
			ContainSubstring("PRIVATE KEY"), ContainSubstring(base64.StdEncoding.EncodeToString(good.key)))))

		edge.serve(bad.secrets("f")...)
		bad.awaitAt(port)
	})
})
