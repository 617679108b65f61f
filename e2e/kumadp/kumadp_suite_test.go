// Package kumadp_test stands in for kuma-dp: it signs tokens as Kuma does, asks for
// a bootstrap and runs Envoy from it. e2e/interop runs the real kuma-dp.
package kumadp_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var (
	bed testbed.Testbed
	// meshKey signs dataplane tokens, and zoneKey zone tokens.
	meshKey, zoneKey *rsa.PrivateKey
)

func TestKumaDP(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "kuma-dp")
}

var _ = BeforeSuite(func() {
	bed.Setup()
	for _, key := range []**rsa.PrivateKey{&meshKey, &zoneKey} {
		var err error
		*key, err = rsa.GenerateKey(rand.Reader, 2048)
		Expect(err).NotTo(HaveOccurred())
	}
})

type tags = map[string][]string

// claims have the names that Kuma gives them.
type claims struct {
	jwt.RegisteredClaims
	Name, Mesh, Type, Workload, Zone string
	Tags                             tags
	Scope                            []string
}

func sign(key *rsa.PrivateKey, keyID string, c claims) string {
	if c.ExpiresAt == nil {
		c.ExpiresAt = jwt.NewNumericDate(time.Now().Add(time.Hour))
	}
	token := jwt.NewWithClaims(jwt.SigningMethodRS256, c)
	token.Header["kid"] = keyID
	signed, err := token.SignedString(key)
	Expect(err).NotTo(HaveOccurred())
	return signed
}

func tokenOf(c claims) string { return sign(meshKey, "7", c) }

func forService(service string) claims {
	return claims{Mesh: "default", Tags: tags{"kuma.io/service": {service}}}
}

func secret(typ api.Type, name string, data []byte) string {
	return fmt.Sprintf("{type: %s, name: %s, data: %s}", typ, name, base64.StdEncoding.EncodeToString(data))
}

func signingKey(id string) string {
	return secret(api.SecretType, "dataplane-token-signing-key-default-"+id,
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(meshKey)}))
}

// startZone starts a zone with mTLS and with both keys.
func startZone(flags ...string) *testbed.ControlPlane {
	GinkgoHelper()
	zone := bed.Zone("east", flags...)
	zone.Apply("{type: Mesh, name: default, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}", signingKey("7"),
		"{type: MeshTrafficPermission, name: all, spec: {from: [{targetRef: {kind: Mesh}, default: {action: Allow}}]}}",
		secret(api.GlobalSecretType, "zone-token-signing-public-key-1",
			pem.EncodeToMemory(&pem.Block{Type: "RSA PUBLIC KEY", Bytes: x509.MarshalPKCS1PublicKey(&zoneKey.PublicKey)})))
	zone.Kdsctl("delete", "meshretry", "mesh-retry-all-default").OK()
	return zone
}

// request is what kuma-dp posts.
type request struct {
	Mesh        string    `json:"mesh"`
	Name        string    `json:"name"`
	ProxyType   string    `json:"proxyType"`
	Token       string    `json:"dataplaneToken"`
	Resource    string    `json:"dataplaneResource"`
	Features    []string  `json:"features"`
	Workdir     string    `json:"workdir"`
	Transparent *struct{} `json:"dataplaneConfig,omitempty"`

	adminPort int
}

// sidecar carries a Dataplane. More goes into its networking.
func sidecar(name, service string, servicePort int, more string) request {
	r := request{Mesh: "default", Name: name, ProxyType: "dataplane", Token: tokenOf(forService(service)), adminPort: bed.Port()}
	r.Resource = fmt.Sprintf(`{type: Dataplane, mesh: default, name: %s, labels: {kuma.io/workload: shop}, networking: {address: 127.0.0.1, admin: {port: %d},
  inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: %s, kuma.io/protocol: http}}], %s}}`, name, r.adminPort, bed.Port(), servicePort, service, more)
	return r
}

func (r request) with(token string) request { r.Token = token; return r }

type reply struct {
	Status int
	Body   string
}

func post(client *http.Client, url, accept string, body []byte) reply {
	GinkgoHelper()
	call, err := http.NewRequest(http.MethodPost, url, bytes.NewReader(body))
	Expect(err).NotTo(HaveOccurred())
	call.Header.Set("Accept", accept)
	call.Header.Set("Content-Type", "application/json")
	call.Close = true
	response, err := client.Do(call)
	Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Expect(err).NotTo(HaveOccurred())
	return reply{response.StatusCode, string(text)}
}

func postBootstrap(zone *testbed.ControlPlane, accept string, body []byte) reply {
	GinkgoHelper()
	ca, err := testbed.Fetch(zone.URL + "/_ca")
	roots := x509.NewCertPool()
	Expect(roots.AppendCertsFromPEM([]byte(ca)), err).To(BeTrue())
	return post(&http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}, "https://"+zone.Address+"/bootstrap", accept, body)
}

func ask(zone *testbed.ControlPlane, r request) reply {
	GinkgoHelper()
	body, err := json.Marshal(r)
	Expect(err).NotTo(HaveOccurred())
	return postBootstrap(zone, "application/json", body)
}

func bootstrapOf(zone *testbed.ControlPlane, r request) string {
	GinkgoHelper()
	answer := ask(zone, r)
	Expect(answer.Status).To(Equal(http.StatusOK), answer.Body)
	var response struct{ Bootstrap []byte }
	Expect(json.Unmarshal([]byte(answer.Body), &response)).To(Succeed())
	return string(response.Bootstrap)
}

func startEnvoy(bootstrap string, adminPort int) *testbed.Envoy {
	GinkgoHelper()
	return &testbed.Envoy{Admin: "http://" + testbed.Loopback(adminPort), Process: bed.Start(bed.EnvoyPath, nil,
		"-c", testbed.File("bootstrap.yaml", bootstrap), "--concurrency", "2", "--disable-hot-restart", "--drain-time-s", "1", "--log-level", "warn")}
}

// socketDir is short enough for the path of a Unix socket.
func socketDir() string {
	dir, err := os.MkdirTemp("", "dp")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(os.RemoveAll, dir)
	return dir
}

// run starts a proxy, and waits until it gets callers.
func run(zone *testbed.ControlPlane, r request) *testbed.Envoy {
	GinkgoHelper()
	if r.Workdir == "" {
		r.Workdir = socketDir()
	}
	envoy := startEnvoy(bootstrapOf(zone, r), r.adminPort)
	Eventually(func() (string, error) { return testbed.Fetch(envoy.Admin + "/ready") }).Should(Equal("LIVE\n"))
	Eventually(labelsOf(zone, r)).ShouldNot(HaveKey(api.PresenceLabel))
	return envoy
}

func labelsOf(zone *testbed.ControlPlane, r request) func() (map[string]string, error) {
	return func() (map[string]string, error) {
		key, _ := api.ProxyKey(r.ProxyType, r.Mesh, r.Name)
		stored, err := zone.Client.Get(context.Background(), key)
		if err != nil {
			return nil, err
		}
		return stored.Labels, nil
	}
}

func renamed(r request, name string) request {
	r.Resource, r.Name = strings.Replace(r.Resource, "name: "+r.Name, "name: "+name, 1), name
	return r
}
