package ca

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"time"
)

// Expiry returns when the first certificate of a PEM text expires, or zero if it has none.
func Expiry(text []byte) time.Time {
	var chain [][]byte
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		chain = append(chain, block.Bytes)
	}
	return firstExpiry(chain)
}

// ServedExpiry does the same for the chain that a FileConfig would serve now.
func ServedExpiry(config *tls.Config) time.Time {
	served, err := config.GetCertificate(&tls.ClientHelloInfo{})
	if err != nil {
		return time.Time{}
	}
	return firstExpiry(served.Certificate)
}

func firstExpiry(chain [][]byte) (first time.Time) {
	for _, der := range chain {
		if certificate, err := x509.ParseCertificate(der); err == nil && (first.IsZero() || certificate.NotAfter.Before(first)) {
			first = certificate.NotAfter
		}
	}
	return first
}
