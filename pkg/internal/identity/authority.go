package identity

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"net/url"
	"strings"
	"time"
)

const (
	rsaBits = 2048
	// clockSkew is how far the clock that signs may be ahead of those that verify.
	clockSkew = 24 * time.Hour
)

// Authority is a chain of certificates, and the key of the first, as PEM.
type Authority struct {
	Cert, Key []byte
}

// String is a fingerprint, so that printing an Authority shows no key.
func (a Authority) String() string {
	block, _ := pem.Decode(a.Cert)
	if block == nil {
		return ""
	}
	sum := sha256.Sum256(block.Bytes)
	return hex.EncodeToString(sum[:6])
}

func (a Authority) equal(other Authority) bool {
	return bytes.Equal(a.Cert, other.Cert) && bytes.Equal(a.Key, other.Key)
}

// LeafRequest asks for a proxy's certificate.
type LeafRequest struct {
	URIs []string
	// RSA asks for an RSA key, which is slow to make. The default is ECDSA P-256.
	RSA      bool
	Now      time.Time
	Lifetime time.Duration
}

// Issue makes a key, and returns it with its certificate and the issuer's
// intermediates. A zero issuer gives a self-signed placeholder.
func Issue(issuer Authority, request LeafRequest) (Authority, error) {
	template := &x509.Certificate{
		NotBefore: request.Now.Add(-clockSkew), NotAfter: request.Now.Add(request.Lifetime), BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, uri := range request.URIs {
		// Peers compare the text, so it must not be parsed and escaped anew.
		scheme, rest, _ := strings.Cut(uri, ":")
		template.URIs = append(template.URIs, &url.URL{Scheme: scheme, Opaque: rest})
	}
	var key crypto.Signer
	var err error
	if request.RSA {
		template.KeyUsage |= x509.KeyUsageKeyEncipherment
		key, err = rsa.GenerateKey(rand.Reader, rsaBits)
	} else {
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	}
	if err != nil {
		return Authority{}, fmt.Errorf("make a key: %w", err)
	}
	if len(issuer.Cert) == 0 {
		template.Subject = pkix.Name{CommonName: "placeholder"}
		return sign(template, key, template, key)
	}
	pair, err := tls.X509KeyPair(issuer.Cert, issuer.Key)
	if err != nil {
		return Authority{}, fmt.Errorf("read the CA: %w", err)
	}
	leaf, err := sign(template, key, pair.Leaf, pair.PrivateKey)
	for _, der := range pair.Certificate {
		if link, err := x509.ParseCertificate(der); err == nil && !bytes.Equal(link.RawIssuer, link.RawSubject) {
			leaf.Cert = append(leaf.Cert, encodeCertificate(der)...)
		}
	}
	return leaf, err
}

func sign(template *x509.Certificate, key crypto.Signer, parent *x509.Certificate, parentKey crypto.PrivateKey) (Authority, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	if err != nil {
		return Authority{}, fmt.Errorf("sign a certificate: %w", err)
	}
	encoded, err := encodeKey(key)
	return Authority{Cert: encodeCertificate(der), Key: encoded}, err
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// encodeKey writes an RSA key as PKCS #1, the only form in which Kuma reads a signing key.
func encodeKey(key crypto.Signer) ([]byte, error) {
	if key, ok := key.(*rsa.PrivateKey); ok {
		return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), nil
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}
