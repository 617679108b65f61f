package policy

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/internal/meshca"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// systemTrust names the secret with the public roots.
const systemTrust = "external:system-trust"

// origination is the TLS that a proxy opens towards an external service. It is zero for plaintext.
type origination struct {
	tls     *plain.TLS
	secrets []plain.Secret
}

// origination checks all that Envoy would, because its rejection would hold up the proxy's other services too.
func (b *builder) origination(external *api.Resource) (origination, error) {
	spec := external.Spec.(*api.MeshExternalService)
	switch {
	case spec.Extension != nil:
		return origination{}, fmt.Errorf("kds has no extension %q", spec.Extension.Type)
	case len(spec.Endpoints) == 0:
		return origination{}, errors.New("it has no endpoints")
	case spec.TLS == nil || !valueOr(spec.TLS.Enabled, false):
		return origination{}, nil
	}
	verification := cmp.Or(spec.TLS.Verification, &api.PeerVerification{})
	o, prefix := origination{tls: externalTLS(spec, verification)}, "external:"+external.Mesh+"/"+external.Name
	if verification.Mode != "SkipCA" && verification.Mode != "SkipAll" {
		roots, err := b.externalRoots(verification.CACert)
		if err != nil {
			return origination{}, fmt.Errorf("tls.verification.caCert: %w", err)
		}
		if o.tls.Trust = prefix + ":trust"; verification.CACert == nil {
			o.tls.Trust = systemTrust
		}
		o.secrets = append(o.secrets, plain.Secret{Name: o.tls.Trust, Roots: roots})
	}
	if verification.ClientCert != nil && verification.ClientKey != nil {
		secret, err := b.clientCertificate(verification)
		if err != nil {
			return origination{}, fmt.Errorf("tls.verification.%w", err)
		}
		secret.Name = prefix + ":certificate"
		o.tls.Certificate, o.secrets = secret.Name, append(o.secrets, secret)
	}
	return o, nil
}

func externalTLS(spec *api.MeshExternalService, verification *api.PeerVerification) *plain.TLS {
	end := &plain.TLS{MaxVersion: "TLS13", Outside: &plain.Outside{Renegotiation: valueOr(spec.TLS.AllowRenegotiation, false)}}
	if versions := spec.TLS.Version; versions != nil {
		if end.MinVersion = versions.Min; versions.Max != "" && versions.Max != "TLSAuto" {
			end.MaxVersion = versions.Max
		}
		// Envoy's own minimum is 1.2.
		if (end.MaxVersion == "TLS10" || end.MaxVersion == "TLS11") && cmp.Or(end.MinVersion, "TLSAuto") == "TLSAuto" {
			end.MinVersion = end.MaxVersion
		}
	}
	if plain.ProtocolOf(spec.Match.Protocol) == plain.HTTP2 {
		end.ALPN = []string{"h2"}
	}
	var names, hosts []string
	for _, e := range spec.Endpoints {
		if _, err := netip.ParseAddr(e.Address); err != nil {
			hosts = append(hosts, e.Address)
		}
		names = append(names, e.Address)
	}
	switch {
	case verification.ServerName != nil:
		end.SNI, names = *verification.ServerName, []string{*verification.ServerName}
	case len(hosts) == len(names):
		end.Outside.HostAsSNI = true
	case len(hosts) > 0: // an address is no server name
		end.SNI = hosts[0]
	}
	if cmp.Or(verification.Mode, "Secured") != "Secured" {
		return end
	}
	for _, name := range names {
		end.Peers = append(end.Peers, plain.NameMatch{Value: name})
	}
	for _, match := range verification.SubjectAltNames {
		if match.Value != "" {
			end.Peers = append(end.Peers, plain.NameMatch{Value: match.Value, Prefix: match.Type == "Prefix"})
		}
	}
	return end
}

func (b *builder) externalRoots(source *api.DataSource) ([]byte, error) {
	if source != nil {
		return b.certificates(source)
	}
	// The zone's own go to the proxy: where its host keeps them is not known, and a wrong path is a rejection.
	for _, path := range []string{os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"} {
		if len(b.systemRoots) == 0 {
			text, _ := os.ReadFile(path) // most of these are not there
			b.systemRoots = onlyCertificates(text)
		}
	}
	if len(b.systemRoots) == 0 {
		return nil, errors.New("is not set, and the zone's host has no CA bundle; SSL_CERT_FILE names one")
	}
	return b.systemRoots, nil
}

// certificates drops all else, since the text may hold a key as well.
func (b *builder) certificates(source *api.DataSource) ([]byte, error) {
	text, err := b.read(source)
	if text = onlyCertificates(text); err == nil && len(text) == 0 {
		err = errors.New("holds no PEM certificate")
	}
	return text, err
}

func onlyCertificates(text []byte) []byte {
	var kept []byte
	for _, certificate := range parseCertificates(text) {
		kept = append(kept, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return kept
}

func parseCertificates(text []byte) []*x509.Certificate {
	var certificates []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, certificate)
		}
	}
	return certificates
}

func (b *builder) read(source *api.DataSource) ([]byte, error) {
	if source.Secret == "" {
		return append(slices.Clip(source.Inline), source.InlineString...), nil
	}
	secret := b.get(api.Key{Type: api.SecretType, Mesh: b.proxy.Mesh, Name: source.Secret})
	if secret == nil {
		return nil, fmt.Errorf("there is no Secret %q in mesh %s", source.Secret, b.proxy.Mesh)
	}
	return secret.Spec.(*systempb.Secret).GetData().GetValue(), nil
}

// clientCertificate returns an error that starts with the field.
func (b *builder) clientCertificate(verification *api.PeerVerification) (plain.Secret, error) {
	chain, err := b.certificates(verification.ClientCert)
	if err != nil {
		return plain.Secret{}, fmt.Errorf("clientCert: %w", err)
	}
	errMeshKey := errors.New("clientKey: is a key of the mesh itself, which no proxy may hold")
	if b.holdsMeshKey(verification.ClientKey.Secret) {
		return plain.Secret{}, errMeshKey
	}
	text, err := b.read(verification.ClientKey)
	if err != nil {
		return plain.Secret{}, fmt.Errorf("clientKey: %w", err)
	}
	pair, err := tls.X509KeyPair(chain, text)
	if err != nil {
		return plain.Secret{}, errors.New("clientKey: is not the private key of clientCert, as unencrypted PEM")
	}
	// A CA that is being rotated out, or a copy under another name, is known by its public key.
	terms := b.tlsTerms(b.proxy.Mesh)
	for _, ca := range parseCertificates(slices.Concat(terms.Roots, terms.Issuer.Cert)) {
		if public, ok := ca.PublicKey.(interface {
			Equal(other crypto.PublicKey) bool
		}); ok && public.Equal(pair.Leaf.PublicKey) {
			return plain.Secret{}, errMeshKey
		}
	}
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil || !suitsEnvoy(pair.Leaf.PublicKey) {
		return plain.Secret{}, errors.New("clientKey: must be RSA of at least 2048 bits, or ECDSA on P-256, P-384 or P-521")
	}
	return plain.Secret{Cert: chain, Key: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})}, nil
}

func suitsEnvoy(key crypto.PublicKey) bool {
	switch key := key.(type) {
	case *rsa.PublicKey:
		return key.N.BitLen() >= 2048
	case *ecdsa.PublicKey:
		return key.Params().BitSize >= 256
	default:
		return false
	}
}

// holdsMeshKey is true of a Secret with the key of a CA of the mesh, or with one that signs its tokens.
func (b *builder) holdsMeshKey(secret string) bool {
	mesh := b.get(api.Key{Type: api.MeshType, Name: b.proxy.Mesh})
	return secret != "" && (meshca.IsKeySecret(secret) || mesh != nil && slices.ContainsFunc(mesh.Spec.(*meshpb.Mesh).GetMtls().GetBackends(),
		func(backend *meshpb.CertificateAuthority) bool {
			return meshca.ProvidedSource(backend.GetConf(), "key").Secret == secret || meshca.ProvidedSource(backend.GetConf(), "cert").Secret == secret
		}))
}
