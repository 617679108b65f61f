// Package ca gives a process its TLS identity: from an authority that it makes
// for itself, or from the user's files.
package ca

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/kds-mesh/kds/store"
)

const (
	recordName = "ca"

	authorityYears = 20
	leafLifetime   = 7 * 24 * time.Hour
	// clockSkew is how far a client's clock may be behind.
	clockSkew = 24 * time.Hour
)

// Authority is the CA of one process. It lives in a record of the store, so it never syncs.
type Authority struct {
	root    tls.Certificate
	leafKey *ecdsa.PrivateKey
}

// Open loads the authority, or makes one at the first start.
func Open(ctx context.Context, s store.Store) (*Authority, error) {
	var stored []byte
	_, err := s.Update(ctx, func(tx store.Tx) (err error) {
		if stored = tx.Record(recordName); stored == nil {
			stored, err = newRoot()
			tx.SetRecord(recordName, stored)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("make the CA: %w", err)
	}
	authority := &Authority{}
	if authority.root, err = tls.X509KeyPair(stored, stored); err != nil {
		return nil, fmt.Errorf("read the CA: %w", err)
	}
	authority.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return authority, err
}

func newRoot() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "kds CA " + rand.Text()[:8]},
		NotBefore: time.Now().Add(-clockSkew), NotAfter: time.Now().AddDate(authorityYears, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return append(encodeCertificate(certificate), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), err
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// PEM is the authority's certificate.
func (a *Authority) PEM() []byte { return encodeCertificate(a.root.Certificate[0]) }

// Pin identifies the authority's key.
func (a *Authority) Pin() string { return pin(a.root.Leaf) }

func pin(certificate *x509.Certificate) string {
	hash := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	return base64.RawURLEncoding.EncodeToString(hash[:])
}

// ServerConfig signs a certificate in each handshake, for the name that was asked
// for, the address that was dialled and the given hosts. So nobody has to list
// the server's names, and no certificate needs renewing.
func (a *Authority) ServerConfig(hosts ...string) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		template := &x509.Certificate{
			Subject:   pkix.Name{CommonName: "kds"},
			NotBefore: time.Now().Add(-clockSkew), NotAfter: time.Now().Add(leafLifetime),
			KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}
		dialled, _, _ := net.SplitHostPort(hello.Conn.LocalAddr().String())
		for _, host := range append([]string{hello.ServerName, dialled}, hosts...) {
			if ip := net.ParseIP(host); ip != nil {
				template.IPAddresses = append(template.IPAddresses, ip)
			} else if host != "" {
				template.DNSNames = append(template.DNSNames, host)
			}
		}
		leaf, err := x509.CreateCertificate(rand.Reader, template, a.root.Leaf, a.leafKey.Public(), a.root.PrivateKey)
		return &tls.Certificate{Certificate: [][]byte{leaf, a.root.Certificate[0]}, PrivateKey: a.leafKey}, err
	}}
}

// PinnedConfig trusts the one server whose authority has the pin, under any name.
func PinnedConfig(wanted string) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: true, // VerifyConnection checks the chain against the pin
		VerifyConnection: func(state tls.ConnectionState) error {
			i := slices.IndexFunc(state.PeerCertificates, func(c *x509.Certificate) bool { return pin(c) == wanted })
			// The pinned key must have signed the leaf, not merely be shown beside it.
			if i < 1 {
				return errors.New("the server's CA is not the one that the join string pins; if the global was set up anew, create a new join string there")
			}
			roots := x509.NewCertPool()
			roots.AddCert(state.PeerCertificates[i])
			_, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: roots})
			return err
		},
	}
}
