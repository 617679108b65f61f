package mtls_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

const (
	meshWithProvidedCA = `{type: Mesh, name: shop, skipCreatingInitialPolicies: ['*'],
		mtls: {enabledBackend: ca, backends: [{name: ca, type: provided, conf: {cert: {secret: cert}, key: {secret: key}}}]}}`
	spreadOverZones = `{type: MeshLoadBalancingStrategy, mesh: shop, name: spread, spec: {to: [{targetRef: {kind: Mesh}, default: {localityAwareness: {disabled: true}}}]}}`
)

// intermediateCA returns the Secrets of a CA under a new root, whose certificate they hold only if withRoot is set.
func intermediateCA(withRoot bool) (cert, key string) {
	GinkgoHelper()
	var chain []byte
	var parent *x509.Certificate
	var parentKey *ecdsa.PrivateKey
	for _, name := range []string{"root", "intermediate"} {
		own, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		Expect(err).NotTo(HaveOccurred())
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(48 * time.Hour),
			IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		}
		if parent == nil {
			parent, parentKey = template, own
		}
		der, err := x509.CreateCertificate(rand.Reader, template, parent, own.Public(), parentKey)
		Expect(err).NotTo(HaveOccurred())
		if !withRoot {
			chain = nil
		}
		chain = append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), chain...)
		parent, err = x509.ParseCertificate(der)
		Expect(err).NotTo(HaveOccurred())
		parentKey = own
	}
	private, err := x509.MarshalPKCS8PrivateKey(parentKey)
	Expect(err).NotTo(HaveOccurred())
	secret := func(name string, data []byte) string {
		return fmt.Sprintf("{type: Secret, mesh: shop, name: %s, data: %q}", name, base64.StdEncoding.EncodeToString(data))
	}
	return secret("cert", chain), secret("key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
}

var _ = Describe("a service in two zones, of which one has an ingress", func() {
	It("loses no request while mTLS goes on, a provided CA is replaced in place, and mTLS goes off", func() {
		global := bed.Global()
		global.Apply(plainMesh, allowAll, spreadOverZones)
		east, west := bed.JoinedZone(global, "east", brisk()...), bed.JoinedZone(global, "west", brisk()...)
		for _, zone := range []*plane{east, west} {
			zone.Apply(fmt.Sprintf(`{type: Dataplane, mesh: shop, name: server, networking: {address: 127.0.0.1,
				inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: backend}}]}}`, bed.Port(), testbed.StartBackend(zone.Name).Port))
			bed.Envoy(zone, "server", "delta")
		}
		west.Apply(fmt.Sprintf(`{type: ZoneIngress, name: ingress, networking: {address: 127.0.0.1, port: %d, advertisedAddress: 127.0.0.1, advertisedPort: %[1]d}}`, bed.Port()))
		bed.Envoy(west, "ingress", "delta")
		port := bed.Port()
		east.Apply(caller("client", fmt.Sprintf("{port: %d, tags: {kuma.io/service: backend}}", port)))
		bed.Envoy(east, "client", "delta")
		Eventually(answerAt(port)).Should(HaveField("Backend", "east"))
		load := testbed.StartLoad(port, "x-delay: 10ms", "Connection: close")

		cert, key := intermediateCA(true)
		global.Apply(meshWithProvidedCA, cert, key)
		before := awaitDone(global)
		load.AwaitAnswers("west", 4)

		cert, key = intermediateCA(false)
		global.Apply(cert)
		Expect(global.Kdsctl("mtls", "wait", "-m", mesh)).To(And(HaveField("Code", 1), HaveField("Stdout", ContainSubstring("not the private key"))))
		load.AwaitAnswers("west", 4)
		global.Apply(key)
		Expect(awaitDone(global).Issuer).NotTo(Equal(before.Issuer))
		load.AwaitAnswers("west", 4)

		global.Apply(plainMesh)
		awaitDone(global)
		load.AwaitAnswers("east", 20)
		Expect(load.Stop()).To(Succeed())
	})
})
