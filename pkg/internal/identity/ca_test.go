package identity_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

// newCA is self-signed if the parent is zero. Its Cert holds the parent's too.
func newCA(parent identity.Authority, edits ...func(*x509.Certificate)) identity.Authority {
	GinkgoHelper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Expect(err).NotTo(HaveOccurred())
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	for _, edit := range edits {
		edit(template)
	}
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if parent.Cert != nil {
		signer = pairOf(parent)
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	Expect(err).NotTo(HaveOccurred())
	private, err := x509.MarshalECPrivateKey(key)
	Expect(err).NotTo(HaveOccurred())
	return identity.Authority{
		Cert: append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), parent.Cert...),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private}),
	}
}

func rootCA(edits ...func(*x509.Certificate)) identity.Authority {
	return newCA(identity.Authority{}, edits...)
}

func pairOf(a identity.Authority) tls.Certificate {
	GinkgoHelper()
	pair, err := tls.X509KeyPair(a.Cert, a.Key)
	Expect(err).NotTo(HaveOccurred())
	return pair
}

func secret(name string, data []byte) string {
	return fmt.Sprintf("{type: Secret, name: %s, data: %q}", name, base64.StdEncoding.EncodeToString(data))
}

func meshWith(backend string) string {
	return "{type: Mesh, name: default, mtls: {enabledBackend: ca, backends: [{name: ca, " + backend + "}]}}"
}

func inline(cert, key []byte) string {
	return meshWith(fmt.Sprintf("type: provided, conf: {cert: {inlineString: %q}, key: {inline: %q}}", cert, base64.StdEncoding.EncodeToString(key)))
}

func fromFile(path string) string {
	return meshWith(fmt.Sprintf("type: provided, conf: {cert: {file: %q}, key: {file: %[1]q}}", path))
}

const (
	plainMesh   = "{type: Mesh, name: default}"
	fromSecrets = "{type: Mesh, name: default, mtls: {enabledBackend: ca, backends: [{name: ca, type: provided, conf: {cert: {secret: cert}, key: {secret: key}}}]}}"
)

func apply(w *writes.Writer, documents ...string) ([]writes.Result, error) {
	_, results, err := w.Apply(context.Background(), fixture.Parse(documents...), writes.Options{AllowUnenforced: true})
	if err != nil {
		return nil, err
	}
	return results, nil
}

func secretKey(name string) api.Key {
	return api.Key{Type: api.SecretType, Mesh: api.DefaultMesh, Name: name}
}

var _ = Describe("a mesh's CA", func() {
	var w *writes.Writer
	BeforeEach(func(ctx SpecContext) {
		w = &writes.Writer{Store: memory.New(api.NewTypes())}
		Expect(w.Seed(ctx)).To(Succeed())
	})
	terms := func() identity.Terms { return identity.InEffect(w.Store.Snapshot(), api.DefaultMesh) }
	data := func(name string) []byte {
		return w.Store.Snapshot().Get(secretKey(name)).Spec.(*systempb.Secret).GetData().GetValue()
	}

	It("is made once, under Kuma's names, as conf.caCert says", func() {
		mesh := meshWith("type: builtin, conf: {caCert: {RSAbits: 1024, expiration: 2d}}, dpCert: {rotation: {expiration: 1w}}")
		Expect(apply(w, mesh)).To(ContainElement(HaveField("Warnings", ContainElement(HaveField("Reason", ContainSubstring("no MeshTrafficPermission"))))))
		made := identity.Authority{Cert: data("default.ca-builtin-cert-ca"), Key: data("default.ca-builtin-key-ca")}
		Expect(terms()).To(And(HaveField("Issuer", made), HaveField("Stage", identity.Enforced), HaveField("Lifetime", 7*24*time.Hour)))
		Expect(pairOf(made).PrivateKey.(*rsa.PrivateKey).N.BitLen()).To(Equal(1024))
		Expect(pairOf(made).Leaf.NotAfter).To(BeTemporally("~", time.Now().Add(48*time.Hour), time.Hour))
		Expect(apply(w, mesh)).To(ConsistOf(And(HaveField("Outcome", store.Unchanged), HaveField("Warnings", BeEmpty()))))
	})

	It("is the builtin one that the same file brings", func() {
		ca := rootCA()
		Expect(apply(w, meshWith("type: builtin"), secret("default.ca-builtin-cert-ca", ca.Cert), secret("default.ca-builtin-key-ca", ca.Key))).To(HaveLen(3))
		Expect(terms().Issuer).To(Equal(ca))
	})

	It("is not made over half of an imported one", func() {
		Expect(apply(w, meshWith("type: builtin"), secret("default.ca-builtin-cert-ca", rootCA().Cert))).Error().To(MatchError(ContainSubstring(`no Secret "default.ca-builtin-key-ca"`)))
	})

	It("signs leaves that verify against the root alone, with their URIs as given", func() {
		root := rootCA()
		intermediate := newCA(root)
		Expect(apply(w, fromSecrets, secret("cert", intermediate.Cert), secret("key", intermediate.Key))).Error().NotTo(HaveOccurred())
		for _, isRSA := range []bool{false, true} {
			leaf, err := identity.Issue(terms().Issuer, identity.LeafRequest{
				URIs: []string{"spiffe://default/web", "kuma://kuma.io/service/web_a:80"}, RSA: isRSA, Now: time.Now(), Lifetime: time.Minute})
			Expect(err).NotTo(HaveOccurred())
			pair, options := pairOf(leaf), x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
			options.Roots.AppendCertsFromPEM(root.Cert)
			options.Intermediates.AppendCertsFromPEM(leaf.Cert)
			Expect(pair.Leaf.Verify(options)).To(ConsistOf(HaveLen(3)))
			Expect(pair.Certificate).To(HaveLen(2))
			Expect(fmt.Sprint(pair.Leaf.URIs)).To(Equal("[spiffe://default/web kuma://kuma.io/service/web_a:80]"))
			Expect(pair.Leaf.PublicKeyAlgorithm).To(Equal(map[bool]x509.PublicKeyAlgorithm{true: x509.RSA, false: x509.ECDSA}[isRSA]))
		}
	})

	It("may share a file with its key, which then stays out of what proxies trust", func() {
		ca, path := rootCA(), filepath.Join(GinkgoT().TempDir(), "ca.pem")
		Expect(os.WriteFile(path, append(ca.Key, ca.Cert...), 0o600)).To(Succeed())
		Expect(apply(w, fromFile(path))).Error().NotTo(HaveOccurred())
		Expect(terms().Roots).To(Equal(ca.Cert))
	})

	It("is read from a file only for one who may write secrets", func(ctx SpecContext) {
		noSecrets := writes.Options{Authorize: func(r *api.Resource) error {
			return map[bool]error{true: errors.New("it takes an admin")}[r.HoldsSecret()]
		}}
		_, _, err := w.Apply(ctx, fixture.Parse(fromFile(filepath.Join(GinkgoT().TempDir(), "absent"))), noSecrets)
		Expect(err).To(MatchError(HaveSuffix("it takes an admin")))
	})

	DescribeTable("is refused", func(mesh func() string, reason string) {
		_, err := apply(w, mesh())
		Expect(err).To(MatchError(And(MatchRegexp(`^mesh/default: mtls.backends\[0\].conf.`+reason), Not(ContainSubstring("opensesame")))))
		Expect(terms().Stage).To(Equal(identity.Off))
	},
		Entry("without its Secret", func() string { return fromSecrets }, `cert: there is no Secret "cert"`),
		Entry("if it is not PEM", func() string { return inline([]byte("opensesame"), rootCA().Key) }, "cert: holds no PEM"),
		Entry("with another's key", func() string { return inline(rootCA().Cert, rootCA().Key) }, "key: is not the private key"),
		Entry("with no key", func() string { return inline(rootCA().Cert, []byte("opensesame")) }, "key: is not the private key"),
		Entry("if it is no CA", func() string { return inline(rootCA(func(c *x509.Certificate) { c.IsCA = false }).Cert, []byte("k")) }, "cert: .*CA:TRUE"),
		Entry("if it may not sign", func() string { return inline(rootCA(func(c *x509.Certificate) { c.KeyUsage = 0 }).Cert, []byte("k")) }, "cert: .*keyCertSign"),
		Entry("once expired", func() string {
			return inline(rootCA(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }).Cert, []byte("k"))
		}, "cert: .*expired"),
		Entry("from a folder", func() string { return fromFile(GinkgoT().TempDir()) }, "cert: .*regular file"),
		Entry("from a relative path", func() string { return fromFile("ca.pem") }, "cert: .*absolute"),
	)

	It("keeps its Secrets from being deleted, and warns while they do not match", func(ctx SpecContext) {
		ca := rootCA()
		Expect(apply(w, fromSecrets, secret("cert", ca.Cert), secret("key", ca.Key))).Error().NotTo(HaveOccurred())
		Expect(w.Delete(ctx, secretKey("key"), writes.Options{})).Error().To(MatchError(ContainSubstring("holds the CA")))
		Expect(apply(w, secret("cert", rootCA().Cert))).To(ConsistOf(HaveField("Warnings", ConsistOf(HaveField("Reason", ContainSubstring("keeps its present CA"))))))
	})

	It("comes with a key for Kuma's dataplane tokens, which the first mesh gets on demand", func(ctx SpecContext) {
		const name = "dataplane-token-signing-key-default-1"
		Expect(w.Store.Snapshot().Get(secretKey(name))).To(BeNil())
		Expect(w.AddSigningKey(ctx, api.DefaultMesh)).To(Succeed())
		first := data(name)
		block, _ := pem.Decode(first)
		Expect(x509.ParsePKCS1PrivateKey(block.Bytes)).Error().NotTo(HaveOccurred())
		Expect(w.AddSigningKey(ctx, api.DefaultMesh)).To(Succeed())
		Expect(data(name)).To(Equal(first))
	})
})
