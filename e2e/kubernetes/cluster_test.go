//go:build kubernetes

package kubernetes_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// cluster is an API server with RBAC, and its etcd.
type cluster struct {
	apiServer       *testbed.Process
	url, dir, admin string
	podsSoFar       int
}

func startCluster(flags ...string) *cluster {
	GinkgoHelper()
	port, etcd, peer := bed.Port(), "http://"+testbed.Loopback(bed.Port()), "http://"+testbed.Loopback(bed.Port())
	c, token := &cluster{url: "https://" + testbed.Loopback(port), dir: GinkgoT().TempDir()}, rand.Text()
	bed.Start(tools.etcd, nil, "--data-dir", filepath.Join(c.dir, "etcd"), "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer, "--unsafe-no-fsync", "--log-level", "error")
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Expect(err).NotTo(HaveOccurred())
	encoded, err := x509.MarshalECPrivateKey(key)
	Expect(err).NotTo(HaveOccurred())
	keyFile := testbed.File("accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded})))
	c.apiServer = bed.Start(tools.apiServer, nil, append(flags, "--etcd-servers", etcd, "--cert-dir", c.dir, "--bind-address", "127.0.0.1", "--secure-port", fmt.Sprint(port),
		"--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.96.0.0/16", "--authorization-mode", "RBAC",
		"--token-auth-file", testbed.File("tokens.csv", token+",admin,admin,system:masters\n"),
		"--service-account-issuer", c.url, "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile,
		"--audit-policy-file", testbed.File("audit.yaml", auditPolicy), "--audit-log-path", filepath.Join(c.dir, "audit.log"))...)
	c.admin = c.kubeconfig(token)
	c.awaitReady()
	return c
}

const auditPolicy = `---
{apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [ResponseStarted, ResponseComplete],
  rules: [{level: Metadata, users: ["system:serviceaccount:` + system + `:kds"]}]}`

// requests returns those of the control plane so far, like "get /api/v1/namespaces/shop".
func (c *cluster) requests() (made []string) {
	GinkgoHelper()
	log, err := os.ReadFile(filepath.Join(c.dir, "audit.log"))
	Expect(err).NotTo(HaveOccurred())
	for line := range strings.Lines(string(log)) {
		if strings.HasSuffix(line, "\n") {
			event := decode[struct{ Verb, RequestURI string }](line)
			made = append(made, event.Verb+" "+event.RequestURI)
		}
	}
	return made
}

func (c *cluster) awaitReady() {
	GinkgoHelper()
	Eventually(func() testbed.Result { return c.kubectl("get", "--raw", "/readyz") }).WithTimeout(2 * time.Minute).WithPolling(time.Second).Should(testbed.Exit(0))
}

func (c *cluster) kubeconfig(token string) string {
	return testbed.File("kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test,
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}], users: [{name: test, user: {token: %q}}],
contexts: [{name: test, context: {cluster: test, user: test}}]}`, c.url, filepath.Join(c.dir, "apiserver.crt"), strings.TrimSpace(token)))
}

func (c *cluster) feed(input string, args ...string) testbed.Result {
	GinkgoHelper()
	return bed.Run(input, tools.kubectl, append([]string{"--kubeconfig", c.admin, "--cache-dir", filepath.Join(c.dir, "cache")}, args...)...)
}

func (c *cluster) kubectl(args ...string) testbed.Result {
	GinkgoHelper()
	return c.feed("", args...)
}

func (c *cluster) apply(documents ...string) testbed.Result {
	GinkgoHelper()
	return c.feed("---\n"+strings.Join(documents, "\n---\n"), "apply", "-f", "-")
}

// field returns a function, for Eventually, that gives a JSONPath of an object such as meshtimeout/slow.
func (c *cluster) field(namespace, object, path string) func() string {
	return func() string { return c.kubectl("get", object, "-n", namespace, "-o", "jsonpath="+path).Stdout }
}

// condition gives "STATUS REASON: MESSAGE".
func (c *cluster) condition(namespace, object, name string) func() string {
	return c.field(namespace, object, fmt.Sprintf(`{range .status.conditions[?(@.type==%q)]}{.status} {.reason}: {.message}{end}`, name))
}

func (c *cluster) awaitLive(namespace, object string) {
	GinkgoHelper()
	c.kubectl("wait", "--for=condition=Live", "--timeout=45s", "-n", namespace, object).OK()
}

// addNamespace also adds the account that the controller manager would. Pods must meet the restricted standard.
func (c *cluster) addNamespace(name string, labels ...string) {
	GinkgoHelper()
	c.apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted, %s}}}`, name, strings.Join(labels, ", ")),
		fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: %s}}`, name)).OK()
}

func decode[T any](text string) (value T) {
	GinkgoHelper()
	Expect(json.Unmarshal([]byte(text), &value)).To(Succeed())
	return value
}

// custom is a custom resource. Place is NAME or NAMESPACE/NAME.
func custom(kind, place, spec string, metadata ...string) string {
	if namespace, name, found := strings.Cut(place, "/"); found {
		place = name + ", namespace: " + namespace
	}
	return fmt.Sprintf(`{apiVersion: kuma.io/v1alpha1, kind: %s, metadata: {name: %s, %s}, spec: %s}`, kind, place, strings.Join(metadata, ", "), spec)
}
