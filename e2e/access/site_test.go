package access_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// site is a process with all its ports open, which trusts nobody on loopback.
type site struct {
	*testbed.ControlPlane
	role     string
	webhooks string
	tls      *tls.Config
	http     *http.Transport
	routes   []route
	// values fill the parameters of paths and the placeholders of requests.
	values map[string]string
}

// lockDown starts a process again with the webhooks, and asking all callers for credentials.
func lockDown(process *testbed.ControlPlane, role, clientCAs string) *site {
	GinkgoHelper()
	s := &site{ControlPlane: process, role: role, webhooks: testbed.Loopback(bed.Port()), tls: &tls.Config{RootCAs: x509.NewCertPool()}}
	authority := process.Kdsctl("ca").OK()
	Expect(s.tls.RootCAs.AppendCertsFromPEM([]byte(authority))).To(BeTrue())
	s.http, s.values = &http.Transport{TLSClientConfig: s.tls.Clone()}, map[string]string{"<ca>": fmt.Sprintf("%q", authority)}
	admin := s.issue(rest.Grant{Name: "root", Role: rest.RoleAdmin}, "1h")

	// The webhooks are served while the API server is down.
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	DeferCleanup(down.Close)
	Expect(s.Stop()).To(BeZero())
	s.Args = append(s.Args, "--require-token", "--pprof", "--log-level", "debug", "--log-format", "json",
		"--kubernetes", "--webhook-addr", s.webhooks, "--webhook-client-ca-file", clientCAs, "--kubeconfig", testbed.File("kubeconfig",
			`{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: "`+down.URL+`"}}]}`))
	if role == "zone" {
		s.Args = append(s.Args, "--proxy-image", "none", "--proxy-xds-server", s.Address)
	}
	s.Restart()
	var err error
	s.Client, err = client.New(s.URL, client.Options{Token: admin.Secret})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(s.Client.Close)
	return s
}

// issue takes a zone's token out of its join string.
func (s *site) issue(grant rest.Grant, validFor string) rest.IssuedToken {
	GinkgoHelper()
	issued, err := s.Client.CreateToken(context.Background(), rest.TokenRequest{Grant: grant, ValidFor: validFor})
	Expect(err).NotTo(HaveOccurred())
	if encoded, isJoin := strings.CutPrefix(issued.Secret, "kdsjoin1_"); isJoin {
		var join struct{ Token string }
		decoded, err := base64.RawURLEncoding.DecodeString(encoded)
		Expect(json.Unmarshal(decoded, &join), err).To(Succeed())
		issued.Secret = join.Token
	}
	return issued
}

func (s *site) token(grant rest.Grant) string { return s.issue(grant, "1h").Secret }

func (s *site) revoke(token rest.IssuedToken) {
	GinkgoHelper()
	Expect(s.Client.RevokeToken(context.Background(), token.ID)).To(Succeed())
}

// stranger is a credential that must not get in, and a pattern for the reason that it is given.
type stranger struct{ name, token, reason string }

// lapsed returns tokens that would have a grant if they were valid.
func (s *site) lapsed(grant rest.Grant) []stranger {
	GinkgoHelper()
	expired, revoked, valid := s.issue(grant, "1ms"), s.issue(grant, "1h"), s.token(grant)
	s.revoke(revoked)
	Eventually(time.Now).Should(BeTemporally(">", expired.Expires))
	return []stranger{
		{"an expired token", expired.Secret, "the token has expired"},
		{"a revoked token", revoked.Secret, "the token is revoked"},
		{"a token without its signature", valid[:strings.LastIndex(valid, ".")+1], "the token is malformed"},
	}
}

func (s *site) fill(text string, more ...string) string {
	for placeholder, value := range s.values {
		more = append(more, placeholder, value)
	}
	return strings.NewReplacer(more...).Replace(text)
}

// send returns "STATUS BODY", or the error.
func send(ctx context.Context, transport *http.Transport, method, url, body, token string) string {
	GinkgoHelper()
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	Expect(err).NotTo(HaveOccurred())
	if request.Header.Set("Content-Type", "application/json"); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Expect(err).NotTo(HaveOccurred())
	return fmt.Sprintf("%d %.1000s", response.StatusCode, text)
}

// clientCertificate returns one that is its own authority, and that as PEM.
func clientCertificate(name string, validFor time.Duration) (tls.Certificate, string) {
	GinkgoHelper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Expect(err).NotTo(HaveOccurred())
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(validFor)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	Expect(err).NotTo(HaveOccurred())
	return tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key}, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))
}
